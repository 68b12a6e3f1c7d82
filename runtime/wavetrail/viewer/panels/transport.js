// Play, the scrubber and the keys. All of it happens in the browser.

const PACE_MS = 800;

panel({
  slot: "foot",
  order: 10,
  when: ({ replay }) => replay.steps.length > 0,
  mount(app) {
    const { state, signal } = app;
    const { steps, waves } = state.replay;
    const last = waves.length - 1;
    const column = () => steps[state.step].column;
    const toWave = (index) => app.select(waves[clamp(index, 0, last)].steps[0]);
    const byWave = (by) => () => waves[column() + by] && toWave(column() + by);
    const byStep = (by) => () => app.select(clamp(state.step + by, 0, steps.length - 1));
    const toggle = () => {
      const rewind = !state.playing && column() === last;
      app.set({ playing: !state.playing && last > 0, step: rewind ? waves[0].steps[0] : state.step });
    };

    const play = h("button.play", { onclick: toggle });
    let timer;
    app.watch(["playing"], ({ playing }) => {
      fill(play, icon(playing ? "pause" : "play")).setAttribute("aria-label", playing ? "Pause" : "Play");
      clearInterval(timer);
      const advance = () => app.set({ step: waves[column() + 1].steps[0], playing: column() + 1 < last });
      if (playing) timer = setInterval(advance, PACE_MS);
    });
    signal.addEventListener("abort", () => clearInterval(timer));

    const oninput = () => toWave(scrubber.valueAsNumber);
    const scrubber = h("input.scrubber", { type: "range", min: 0, max: last, "aria-label": "Wave", oninput });
    const total = waves[last].number.toLocaleString("en");
    const position = h("span.position", { style: { minWidth: `${total.length * 2 + 9}ch` } });
    app.watch(["step"], () => {
      scrubber.value = column();
      scrubber.style.setProperty("--done", `${(100 * column()) / (last || 1)}%`);
      fill(position, "Wave ", h("b", waves[column()].number.toLocaleString("en")), ` of ${total}`);
    });

    const keys = {
      ArrowLeft: byWave(-1),
      ArrowRight: byWave(1),
      ArrowUp: byStep(-1),
      ArrowDown: byStep(1),
      Home: () => toWave(0),
      End: () => toWave(last),
      " ": toggle,
    };
    const onKey = (event) => {
      const [target] = event.composedPath();
      const typing = target.matches?.("input:not([type=range]), select, textarea");
      const pressing = event.key === " " && target.matches?.("button");
      if (typing || pressing || event.altKey || event.ctrlKey || event.metaKey || !keys[event.key]) return;
      event.preventDefault();
      keys[event.key]();
    };
    addEventListener("keydown", onKey, { signal });

    const hint = (names, text) =>
      h(
        "span",
        names.map((name) => h("kbd", name)),
        text,
      );
    return h(
      ".transport",
      h(
        ".buttons",
        iconButton("back", "Previous wave", byWave(-1)),
        play,
        iconButton("forward", "Next wave", byWave(1)),
      ),
      position,
      scrubber,
      h(".hints", hint(["←", "→"], "waves"), hint(["↑", "↓"], "steps")),
    );
  },
});
