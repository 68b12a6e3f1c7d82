// Puts the panels in their slots, and gives the host the object through which it shows runs.
//
//   side | head
//        | alerts
//        | stage (tabs)   | inspector (tabs)
//        | foot
//
// `side` is there when the host offers runs, and `empty` stands in for the other slots when no run is open.

/** @import { App, Host, Message, Panel, Reply, Slot, State } from "../app.js" */
/** @import { Replay, Step } from "../types.js" */

import { fill, h } from "./dom.js";
import { redrawInPlace } from "./redraw.js";
import { createStore } from "./store.js";

/**
 * The step to select while following a run: its latest, or once the run has ended, its opening step.
 * @param {Replay} replay
 */
function newest(replay) {
  return replay.run.status === "running" && replay.run.steps ? replay.run.steps - 1 : replay.opening;
}

/**
 * Finds a step again in a later replay of its run. Inner and unfinished steps get new indexes as a run grows.
 * @param {Replay} earlier @param {number} index @param {Replay} later
 */
function sameStep(earlier, index, later) {
  /** @type {(replay: Pick<Replay, "steps">, step: Step) => string} */
  const identity = ({ steps }, step) =>
    JSON.stringify([step.node, step.wave, step.item, steps[step.parent] && identity({ steps }, steps[step.parent])]);
  const was = earlier.steps[index];
  if (!was) return later.opening;
  const wanted = identity(earlier, was);
  const same = (/** @type {Step} */ step) => step?.wave === was.wave && identity(later, step) === wanted;
  const found = same(later.steps[index]) ? index : later.steps.findIndex(same);
  return found < 0 ? later.opening : found;
}

/**
 * Builds the viewer from `panels`. The page is dimmed while a request to `host` is under way, unless it is `quiet`.
 * @param {ParentNode} parent @param {Host} host @param {Panel[]} panels
 */
export function mountShell(parent, host, panels) {
  const store = createStore({ replay: null, step: null, playing: false, busy: false, theme: null });
  const life = new AbortController();
  const main = h("main.main");
  const side = h("aside.side");
  const root = h(".viewer", host.request && side, main);
  let waiting = 0;
  let pressed = false;
  // The step that the viewer chose by itself. Any other is the user's choice.
  let placed = /** @type {number | null} */ (null);

  /**
   * What a panel is given. Whatever it watches or listens to ends with `signal`.
   * @param {AbortSignal} signal
   * @returns {App}
   */
  function appFor(signal) {
    return {
      signal,
      state: store.state,
      set: store.set,
      watch: (keys, run) => store.watch(keys, run, signal),
      select: (step) => store.set({ step, playing: false }),
      /** @template {Message} Sent @param {Sent} message */
      async request(message) {
        const send = () => /** @type {Promise<Reply<Sent["kind"]>>} */ (host.request(message));
        if (message.quiet) return send();
        store.set({ busy: ++waiting > 0 });
        const answer = await send();
        store.set({ busy: --waiting > 0 });
        return answer;
      },
    };
  }

  const panelsIn = (/** @type {Slot} */ slot) =>
    panels.filter((one) => one.slot === slot && (one.when?.(store.state) ?? true));
  const stack = (/** @type {Slot} */ slot, /** @type {AbortSignal} */ signal) =>
    panelsIn(slot).map((one) => one.mount(appFor(signal)));

  /**
   * Calls `draw` with a new signal on each change of `keys`, and ends the last one first.
   * @param {(keyof State)[]} keys @param {AbortSignal} outer @param {(signal: AbortSignal) => unknown} draw
   */
  function remount(keys, outer, draw) {
    /** @type {AbortController} */
    let inner;
    const again = () => {
      inner?.abort();
      inner = new AbortController();
      draw(AbortSignal.any([outer, inner.signal]));
    };
    store.watch(keys, again, outer);
  }

  /**
   * The chosen tab's title is kept in the state under the slot's name, so any panel can open a tab.
   * @param {"stage" | "inspector"} slot @param {AbortSignal} outer
   */
  function tabs(slot, outer) {
    const all = panelsIn(slot);
    const element = h(`section.${slot}`);
    remount([slot], outer, (signal) => {
      const shown = all.find((one) => one.title === store.state[slot]) ?? all[0];
      const tab = (/** @type {Panel} */ one) => {
        const onclick = () => store.set({ [slot]: one.title });
        return h("button.tab", { role: "tab", "aria-selected": `${one === shown}`, onclick }, one.title);
      };
      fill(element, h(".tabs", { role: "tablist" }, all.map(tab)), shown.mount(appFor(signal)));
    });
    return element;
  }

  /** @param {AbortSignal} signal */
  function drawMain(signal) {
    const alerts = h(".alerts", stack("alerts", signal));
    if (!store.state.replay) return fill(main, alerts, stack("empty", signal));
    const work = h(".work", tabs("stage", signal), tabs("inspector", signal));
    return fill(main, stack("head", signal), alerts, work, h("footer.foot", stack("foot", signal)));
  }

  function start() {
    const { watch } = appFor(life.signal);
    if (host.request) fill(side, stack("side", life.signal));
    remount(["replay"], life.signal, drawMain);
    watch(["step"], ({ step }) => step === placed || store.set({ following: false }));
    watch(["source", "step", "compare", "following", "replay", "stage"], (state) => host.moved?.(state));
    for (const type of /** @type {const} */ (["pointerdown", "pointerup", "pointercancel", "pointermove"]))
      addEventListener(type, (event) => (pressed = event.buttons > 0), { signal: life.signal, capture: true });
    watch(["following"], ({ following, replay }) => {
      if (!following) return;
      placed = newest(replay);
      store.set({ step: placed });
    });
    watch(["busy"], ({ busy }) => root.setAttribute("aria-busy", `${busy}`));
    watch(["theme"], ({ theme }) => (root.style.colorScheme = theme ?? ""));
    parent.append(root);
  }

  return {
    /** @param {Partial<State>} partial */
    show({ replay, step, ...rest }) {
      const chosen = replay?.steps[step] ? step : (replay?.opening ?? null);
      const playing = store.state.playing && replay === store.state.replay;
      const following = replay?.run.status === "running" && chosen !== step;
      placed = following ? newest(replay) : chosen;
      store.set({ ...rest, replay, step: placed, playing, following });
      if (!root.parentNode) start();
    },
    /**
     * Shows a later replay of the open run, and keeps the user's place in it. Returns false, having done
     * nothing, in the middle of something that a redraw would break: a drag, a click, playing or a menu.
     * @param {Replay} replay
     */
    update(replay) {
      const { following, playing, step, replay: earlier } = store.state;
      if (pressed || playing || main.querySelector(":popover-open, select:focus")) return false;
      placed = following ? newest(replay) : sameStep(earlier, step, replay);
      redrawInPlace(main, () => store.set({ replay, step: placed }), { scroll: !following });
      return true;
    },
    set: store.set,
    state: store.state,
    destroy() {
      life.abort();
      root.remove();
    },
  };
}
