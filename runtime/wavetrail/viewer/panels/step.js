// What the selected step did: its errors, its changes to the state, and where it sent the run.

function errorBlock(error, title) {
  return h(
    ".error",
    h("p.error-title", title),
    h("p.error-message", h("b", `${error.type}: `), longText(error.message)),
    error.traceback ? h("pre.code.traceback", longText(error.traceback, 30, 3000)) : null,
  );
}

function side(kind, sign, text) {
  return text != null && h(`.value.${kind}`, h("span.sign", sign), h("span.text", longText(text)));
}

function changeCard(change) {
  const brief = [change.old, change.new].every(
    (text) => text == null || (text.length <= 18 && !text.includes("\n")),
  );
  const name = h("code.change-path", change.path);
  if (!brief) {
    const head = h(".change-head", name, h("span.change-kind", change.kind));
    return h(".change", head, side("old", "−", change.old), side("new", "+", change.new));
  }
  const [before, after] = [
    change.old != null && h("del", change.old),
    change.new != null && h("ins", change.new),
  ];
  const kind = before && after ? null : h("span.change-kind", change.kind);
  return h(".change", h(".change-head", name, kind, h("span.brief", before, before && after && "→", after)));
}

function nextRow(edge, taken) {
  return h(
    ".next",
    { "data-taken": `${taken}`, title: taken ? "Taken" : "Not taken" },
    icon(taken ? "check" : "cross"),
    h("code.next-target", edge.target ?? "END"),
    h("code.next-condition", edge.condition),
  );
}

const chips = (fields) =>
  h(
    ".chips",
    folded(fields, (field) => h("code.chip", field), 16),
  );

/** In a wave of several steps, moves between them. */
function siblings(app, indices) {
  const at = indices.indexOf(app.state.step);
  const move = (by) => () => app.select(indices.at((at + by) % indices.length));
  return h(
    "span.siblings",
    iconButton("back", "Previous step in this wave", move(-1)),
    `${at + 1} of ${indices.length}`,
    iconButton("forward", "Next step in this wave", move(1)),
  );
}

function describe(app, step) {
  const { diagram, waves } = app.state.replay;
  const together = waves[step.column].steps;
  const facts = [`wave ${step.wave}`, step.lap && `lap ${step.lap}`, `step ${app.state.step}`, step.duration];
  const errors = step.errors ?? [];
  const attempt = (index) =>
    step.attempts > 1 ? `Attempt ${index + 1} of ${step.attempts} failed` : "Failed here";
  const leaving = diagram.edges.filter((edge) => edge.source === step.node && edge.kind !== "exit_to");
  const unchanged = step.status === "ok" ? "The state did not change." : "Nothing was written to the state.";
  return [
    h(
      ".step-head",
      h("h2.clip", { title: step.node }, step.node),
      step.status !== "ok" && h("span.pill", { "data-status": step.status }, step.status),
      together.length > 1 && siblings(app, together),
      h("p.step-facts", facts.filter(Boolean).join(" · ")),
    ),
    errors.map((error, index) => errorBlock(error, attempt(index))).reverse(),
    section("Changes", step.changes ? folded(step.changes, changeCard, 20) : h("p.muted", unchanged)),
    step.rewrote && section("Written again, unchanged", chips(step.rewrote)),
    step.status === "ok" &&
      leaving.length > 0 &&
      section(
        "Next",
        folded(leaving, (edge) => nextRow(edge, step.edges?.includes(edge.index) ?? false), 8),
      ),
    step.reads && section("Read", chips(step.reads)),
  ];
}

panel({
  slot: "inspector",
  order: 10,
  title: "Step",
  mount(app) {
    const element = h(".sheet.step");
    app.watch(["step"], ({ replay, step }) => {
      fill(element, step === null ? h("p.muted", "No node has run.") : describe(app, replay.steps[step]));
      element.scrollTop = 0;
    });
    return element;
  },
});
