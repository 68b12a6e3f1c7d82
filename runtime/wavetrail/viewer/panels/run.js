// The run as a whole: the state it ended with, the state it began with, and its ids.

function fields(pairs, none) {
  const row = ([name, text]) =>
    h(".field", h("code.field-name", name), h("code.field-value", longText(text, 6, 400)));
  return pairs.length ? folded(pairs, row, 30) : h("p.muted", none);
}

panel({
  slot: "inspector",
  order: 90,
  title: "Run",
  mount(app) {
    const { run } = app.state.replay;
    return h(
      ".sheet",
      section(run.status === "completed" ? "Result" : "Last state", fields(run.state, "The state is empty.")),
      section("Input", fields(run.input, "The input was empty.")),
      run.tags.length > 0 && section("Tags", fields(run.tags)),
      section(
        "Ids",
        fields([
          ["run", run.id],
          ["trace", run.trace_id],
        ]),
      ),
    );
  },
});
