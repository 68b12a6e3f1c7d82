// Puts the panels in their slots, and is all that a host talks to.
//
//   side | head
//        | alerts
//        | stage (tabs)   | inspector (tabs)
//        | foot
//
// `side` is there when the host offers runs, and `empty` stands in for the other slots when no run is open.

const PANELS = [];

/**
 * Registers `{slot, order, title?, when?(state), mount(app) -> element}`. A tab needs a title.
 * Panels outside `side` are mounted afresh for each replay, and a tab only while it is shown.
 */
function panel(definition) {
  PANELS.push(definition);
  PANELS.sort((a, b) => a.order - b.order);
}

/**
 * `host` may have `request(message)`, to ask for other data, and `moved(state)`, to hear of the selection.
 * Returns `{show({replay, step, library, source, notice}), destroy()}`, where all but `replay` are optional.
 */
function mountViewer(parent, host = {}) {
  const store = createStore({ replay: null, step: null, playing: false, busy: false, theme: null });
  const life = new AbortController();
  const main = h("main.main");
  const side = h("aside.side");
  const root = h(".viewer", host.request && side, main);

  /** What a panel is given. Whatever it watches or listens to ends with `signal`. */
  function appFor(signal) {
    return {
      signal,
      state: store.state,
      set: store.set,
      watch: (keys, run) => store.watch(keys, run, signal),
      select: (step) => store.set({ step, playing: false }),
      request(message) {
        store.set({ busy: message.kind !== "refresh" });
        host.request(message);
      },
    };
  }

  const panelsIn = (slot) => PANELS.filter((one) => one.slot === slot && (one.when?.(store.state) ?? true));
  const stack = (slot, signal) => panelsIn(slot).map((one) => one.mount(appFor(signal)));

  /** Calls `draw` with a new signal on each change of `keys`, and ends the last one first. */
  function remount(keys, outer, draw) {
    let inner;
    const again = () => {
      inner?.abort();
      inner = new AbortController();
      draw(AbortSignal.any([outer, inner.signal]));
    };
    store.watch(keys, again, outer);
  }

  /** The chosen tab's title is kept in the state under the slot's name, so any panel can open a tab. */
  function tabs(slot, outer) {
    const all = panelsIn(slot);
    const element = h(`section.${slot}`);
    remount([slot], outer, (signal) => {
      const shown = all.find((one) => one.title === store.state[slot]) ?? all[0];
      const tab = (one) => {
        const onclick = () => store.set({ [slot]: one.title });
        return h("button.tab", { role: "tab", "aria-selected": `${one === shown}`, onclick }, one.title);
      };
      fill(element, h(".tabs", { role: "tablist" }, all.map(tab)), shown.mount(appFor(signal)));
    });
    return element;
  }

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
    watch(["source", "step"], (state) => host.moved?.(state));
    watch(["busy"], ({ busy }) => root.setAttribute("aria-busy", busy));
    watch(["theme"], ({ theme }) => (root.style.colorScheme = theme ?? ""));
    parent.append(root);
  }

  return {
    show({ replay, step, ...rest }) {
      const chosen = replay?.steps[step] ? step : (replay?.opening ?? null);
      const playing = store.state.playing && replay === store.state.replay;
      store.set({ ...rest, replay, step: chosen, playing, busy: false });
      if (!root.parentNode) start();
    },
    state: store.state,
    destroy() {
      life.abort();
      root.remove();
    },
  };
}
