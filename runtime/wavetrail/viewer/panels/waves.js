// The run from left to right: a column for each wave, under a bracket for each lap.

const ROWS = 3;

function stepChip(app, index) {
  const { node, status } = app.state.replay.steps[index];
  const attributes = {
    "aria-current": index === app.state.step && "step",
    "data-status": status,
    title: node,
  };
  return h("button.wave-step.clip", { ...attributes, onclick: () => app.select(index) }, node);
}

/** A wide wave shows the steps from the selected one on, and counts the others. */
function chipsOf(app, { steps }) {
  if (steps.length <= ROWS) return steps.map((index) => stepChip(app, index));
  const from = clamp(steps.indexOf(app.state.step), 0, steps.length - ROWS + 1);
  const shown = steps.slice(from, from + ROWS - 1);
  const onclick = () => app.select(steps[(from + shown.length) % steps.length]);
  return [
    shown.map((index) => stepChip(app, index)),
    h("button.more", { onclick }, `+${steps.length - shown.length} more`),
  ];
}

function column(app, index) {
  const { waves, steps } = app.state.replay;
  const wave = waves[index];
  const now = steps[app.state.step].column;
  const { lap } = wave;
  return h(
    ".wave",
    { "data-when": index === now ? "now" : index < now ? "past" : "later" },
    h(
      ".wave-head",
      { "data-tone": lap?.tone, "data-lap-starts": lap?.starts, title: lap && `The loop at ${lap.head}` },
      h("span", wave.number),
      lap?.starts && h("span.wave-lap", `lap ${lap.number}`),
    ),
    chipsOf(app, wave),
  );
}

panel({
  slot: "foot",
  order: 20,
  when: ({ replay }) => replay.steps.length > 0,
  mount(app) {
    const { waves, steps, diagram } = app.state.replay;
    const longest = diagram.nodes.reduce((most, node) => Math.max(most, node.box.width), 0);
    const rows = waves.reduce((most, wave) => clamp(wave.steps.length, most, ROWS), 1);
    const heading = 56 + 14 * `${waves.at(-1).number}`.length; // Room for a wave's number beside its lap's.
    const size = clamp(Math.round(longest * 0.86), heading, 150);
    const strip = windowed({
      length: waves.length,
      size,
      horizontal: true,
      render: (index) => column(app, index),
    });
    strip.element.style.height = `${42 + rows * 25}px`;
    app.watch(["step"], ({ step }) => {
      strip.reveal(steps[step].column);
      strip.redraw();
    });
    return h(".waves", strip.element);
  },
});
