// The run's name, how it ended, and its size.

panel({
  slot: "head",
  order: 10,
  mount(app) {
    const { run, waves, steps } = app.state.replay;
    const facts = [
      count(waves.length, "wave"),
      count(steps.length, "step"),
      run.duration,
      clock(run.start_ms),
    ];
    const switchTheme = () => {
      const dark = app.state.theme
        ? app.state.theme === "dark"
        : matchMedia("(prefers-color-scheme: dark)").matches;
      app.set({ theme: dark ? "light" : "dark" });
    };
    return h(
      "header.head",
      h("h1.clip", { title: run.name }, run.name),
      h("span.pill", { "data-status": run.status }, h("span.dot"), run.status),
      h("span.head-facts.clip", facts.filter(Boolean).join("  ·  ")),
      h(
        "code.head-id.clip",
        { title: "The run's id" },
        app.state.source?.upload ?? app.state.source?.file ?? run.id,
      ),
      iconButton("theme", "Switch between light and dark", switchTheme),
    );
  },
});
