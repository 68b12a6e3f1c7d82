// Play, the scrubber and the keys. All of it happens in the browser. Inside a subgraph they move through its
// own waves, and go on with the graph around it at either end.

/** @import { Panel, State } from "../app.js" */

import { fill, h, icon, iconButton } from "../core/dom.js";
import { stepOrder } from "../core/order.js";

const PACE_MS = 800;
const SPEEDS = [1, 4, 16];

/**
 * The ways to move from the selected step. Each gives a step, or undefined if there is none that way.
 * @param {State} state
 */
function movesFrom(state) {
  const { steps } = state.replay;
  const order = stepOrder(state.replay);
  /** @param {number} by */
  function byWave(by, step = state.step) {
    const { waves, column } = order.placeOf(step);
    const { parent } = steps[step];
    if (waves[column + by]) return waves[column + by].steps[0];
    if (parent == null || by < 0) return parent;
    return byWave(by, parent);
  }
  return {
    byWave,
    byStep: (/** @type {number} */ by) => order.all[order.rank[state.step] + by],
    toWave: (/** @type {number} */ column) => order.placeOf(state.step).waves.at(column).steps[0],
    into: () => order.wavesIn(state.step)?.[0].steps[0],
    out: () => steps[state.step].parent,
  };
}

/** @param {Record<string, () => void>} keys @param {AbortSignal} signal */
function listenForKeys(keys, signal) {
  const onKey = (/** @type {KeyboardEvent} */ event) => {
    const [target] = /** @type {Element[]} */ (event.composedPath());
    const typing = target.matches?.("input:not([type=range]), select, textarea");
    const pressing = event.key === " " && target.matches?.("button, summary");
    const action = keys[(event.shiftKey ? "Shift+" : "") + event.key];
    if (typing || pressing || event.altKey || event.ctrlKey || event.metaKey || !action) return;
    event.preventDefault();
    action();
  };
  addEventListener("keydown", onKey, { signal });
}

/** @param {string[]} names @param {string} text */
function hint(names, text) {
  const keys = names.map((name) => h("kbd", name));
  return h("span", keys, text);
}

/** @type {Panel} */
export const transportPanel = {
  slot: "foot",
  when: ({ replay }) => replay.steps.length > 0,
  mount(app) {
    const { state, signal } = app;
    const order = stepOrder(state.replay);
    const { byWave, byStep, toWave, into, out } = movesFrom(state);
    const go =
      (/** @type {(by: number) => number | undefined} */ move, by = 0) =>
      () =>
        app.select(move(by) ?? state.step);

    function toggle() {
      if (state.playing) return app.set({ playing: false });
      if (byWave(1) == null) app.select(order.all[0]);
      app.set({ playing: byWave(1) != null });
    }
    function advance() {
      const step = byWave(1) ?? state.step;
      app.set({ step, playing: byWave(1, step) != null });
    }
    const play = h("button.play", { onclick: toggle });
    const faster = () => app.set({ speed: SPEEDS[(SPEEDS.indexOf(state.speed ?? 1) + 1) % SPEEDS.length] });
    const pace = h("button.pace", { onclick: faster, title: "Speed", "aria-label": "Speed" });
    let timer = 0;
    app.watch(["playing", "speed"], ({ playing, speed = 1 }) => {
      fill(play, icon(playing ? "pause" : "play")).setAttribute("aria-label", playing ? "Pause" : "Play");
      fill(pace, `${speed}×`);
      clearInterval(timer);
      if (playing) timer = setInterval(advance, PACE_MS / speed);
    });
    signal.addEventListener("abort", () => clearInterval(timer));

    const oninput = () => app.select(toWave(scrubber.valueAsNumber));
    const scrubber = h("input.scrubber", { type: "range", min: 0, "aria-label": "Wave", oninput });
    const [position, crumbs] = [h("span.position"), h("nav.crumbs", { "aria-label": "Subgraphs around this step" })];
    const crumb = (/** @type {number} */ step) => {
      const { node } = state.replay.steps[step];
      return [
        h("button.clip", { title: `Step out to ${node}`, onclick: () => app.select(step) }, node),
        icon("forward"),
      ];
    };
    app.watch(["step"], ({ step }) => {
      const { waves, column } = order.placeOf(step);
      const total = waves.at(-1).number.toLocaleString("en");
      Object.assign(scrubber, { max: waves.length - 1, value: column });
      scrubber.style.setProperty("--done", `${(100 * column) / (waves.length - 1 || 1)}%`);
      position.style.minWidth = `${total.length * 2 + 9}ch`;
      fill(position, "Wave ", h("b", waves[column].number.toLocaleString("en")), ` of ${total}`);
      fill(crumbs, order.lineage(step).slice(0, -1).map(crumb));
    });

    const keys = {
      ArrowLeft: go(byWave, -1),
      ArrowRight: go(byWave, 1),
      ArrowUp: go(byStep, -1),
      ArrowDown: go(byStep, 1),
      "Shift+ArrowUp": go(out),
      "Shift+ArrowDown": go(into),
      Home: go(toWave, 0),
      End: go(toWave, -1),
      " ": toggle,
    };
    listenForKeys(keys, signal);

    const nested = state.replay.waves.some((wave) => wave.inside);
    return h(
      ".transport",
      h(
        ".buttons",
        iconButton("back", "Previous wave", keys.ArrowLeft),
        play,
        iconButton("forward", "Next wave", keys.ArrowRight),
        pace,
      ),
      crumbs,
      position,
      scrubber,
      h(".hints", hint(["←", "→"], "waves"), hint(["↑", "↓"], "steps"), nested && hint(["⇧", "↑"], "out")),
    );
  },
};
