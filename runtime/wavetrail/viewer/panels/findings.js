// What went wrong, at the top: a request that failed, the run's error, and each finding with its fix.

/** A finding's sentence, with what it has in backticks set as code. */
function prose(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));
}

function alertRow(app, { tone, label, message, fix, step }) {
  const target = app.state.replay?.steps[step];
  const link = target && [h("span.clip", target.node), ` · wave ${target.wave}`, icon("forward")];
  return h(
    ".alert",
    { "data-tone": tone },
    h("span.alert-label", icon(tone), label),
    h(
      ".alert-text",
      fix ? [h("p", prose(message)), h("p.alert-fix", prose(fix))] : longText(message, 3, 400),
    ),
    link && h("button.link", { onclick: () => app.select(step) }, link),
  );
}

panel({
  slot: "alerts",
  order: 10,
  mount(app) {
    const element = h(".notice", { role: "alert" });
    app.watch(["notice"], ({ notice }) => {
      const row = notice ? alertRow(app, { tone: "error", label: "Cannot open", message: notice }) : null;
      row?.append(iconButton("cross", "Dismiss", () => app.set({ notice: null })));
      fill(element, row);
    });
    return element;
  },
});

panel({
  slot: "alerts",
  order: 20,
  when: ({ replay }) => replay !== null,
  mount: (app) =>
    h(
      ".findings",
      folded(app.state.replay.alerts, (one) => alertRow(app, one), 3),
    ),
});
