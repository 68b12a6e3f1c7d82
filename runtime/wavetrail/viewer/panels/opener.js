// The ways to open a snapshot from elsewhere: choose it, drop it on the page, or type its path.

function upload(app, file) {
  if (!file) return;
  const limit = app.state.library.upload_limit;
  if (file.size <= limit) app.request({ kind: "upload", file });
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
  order: 20,
  mount(app) {
    const { signal } = app;
    const onDrop = (event) => {
      if (!event.dataTransfer.files.length) return;
      event.preventDefault();
      upload(app, event.dataTransfer.files[0]);
    };
    addEventListener("dragover", (event) => event.preventDefault(), { signal });
    addEventListener("drop", onDrop, { signal });
    return opener(app);
  },
});
