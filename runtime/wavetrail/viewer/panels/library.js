// The runs in the store, and the ways to open a snapshot from elsewhere.

const ROW = 50;

function runRow(app, run) {
  const current = app.state.source?.run === run.id;
  const onclick = () => app.request({ kind: "run", id: run.id });
  const title = run.reason ?? `${run.id} · ${count(run.steps, "step")}`;
  return h(
    "button.run",
    { "aria-current": current && "true", "data-status": run.status, title, onclick },
    h("span.dot"),
    h("span.run-name.clip", run.name),
    h("span.run-meta.clip", h("span.run-status", run.status), ` · ${run.reason ?? clock(run.start_ms)}`),
  );
}

function upload(app, file) {
  if (!file) return;
  // The bytes go as they are: the server knows how to read a file with a BOM or in UTF-16.
  const reader = new FileReader();
  reader.onload = () => {
    app.request({ kind: "upload", name: file.name, base64: reader.result.split(",")[1] ?? "" });
  };
  reader.onerror = () => app.set({ notice: `Cannot read ${file.name}. Choose a snapshot's JSON file.` });
  const limit = app.state.library.upload_limit;
  if (file.size <= limit) reader.readAsDataURL(file);
  else
    app.set({ notice: `${file.name} is over ${limit / 1e6} MB, too large to upload. Open it by its path.` });
}

function opener(app) {
  const onchange = () => {
    upload(app, file.files[0]);
    file.value = "";
  };
  const file = h("input", { type: "file", accept: ".json,application/json", hidden: true, onchange });
  const path = h("input.input", { placeholder: "or type its path", "aria-label": "Path of a snapshot" });
  const onsubmit = (event) => {
    event.preventDefault();
    if (path.value.trim()) app.request({ kind: "file", path: path.value.trim() });
    path.blur();
  };
  const choose = h(
    "button.button",
    { type: "button", onclick: () => file.click() },
    icon("upload"),
    "Open a snapshot",
  );
  return h("form.opener", { onsubmit }, file, choose, path);
}

panel({
  slot: "side",
  order: 10,
  mount(app) {
    const { signal, state } = app;
    const refresh = () => app.request({ kind: "refresh" });
    const list = windowed({
      length: 0,
      size: ROW,
      render: (index) => runRow(app, state.library.runs[index]),
    });
    const total = h("span.faint");
    app.watch(["library", "source"], ({ library }) => {
      fill(total, library.runs.length.toLocaleString("en"));
      total.title = library.location;
      list.redraw(library.runs.length);
    });
    list.reveal(
      Math.max(
        0,
        state.library.runs.findIndex((run) => run.id === state.source?.run),
      ),
    );

    const onDrop = (event) => {
      if (!event.dataTransfer.files.length) return;
      event.preventDefault();
      upload(app, event.dataTransfer.files[0]);
    };
    addEventListener("dragover", (event) => event.preventDefault(), { signal });
    addEventListener("drop", onDrop, { signal });
    return h(
      ".library",
      h(".brand", h("span.logo", icon("logo")), "Wavetrail"),
      h(".library-head", h("h3", "Runs"), total, iconButton("refresh", "Look for new runs", refresh)),
      list.element,
      opener(app),
    );
  },
});
