// The ways to open a snapshot or a trace: choose it, drop it on the page, or type its path or its id in Jaeger.

/** @import { App, Panel } from "../app.js" */

import { h, icon } from "../core/dom.js";

/** @param {App} app @param {File} file */
function upload(app, file) {
  if (!file) return;
  const limit = app.state.library.upload_limit;
  if (file.size <= limit) app.request({ kind: "upload", file });
  else app.set({ notice: `${file.name} is over ${limit / 1e6} MB, too large to upload. Open it by its path.` });
}

/** @param {App} app */
function opener(app) {
  const onchange = () => {
    upload(app, file.files[0]);
    file.value = "";
  };
  const file = h("input", { type: "file", accept: ".json,.jsonl,application/json", hidden: true, onchange });
  const path = h("input.input", {
    placeholder: "or a path, or a trace id",
    "aria-label": "Path of a snapshot, or a trace id",
  });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    const text = path.value.trim();
    const id = /^(?:https?:\S+\/trace\/)?([0-9a-f]{16,32})(?:[?#].*)?$/i.exec(text)?.[1];
    if (text) app.request(id ? { kind: "trace", id } : { kind: "file", path: text });
    path.blur();
  };
  const choose = h("button.button", { type: "button", onclick: () => file.click() }, icon("upload"), "Open a file");
  return h("form.opener", { onsubmit }, file, choose, path);
}

/** @type {Panel} */
export const openerPanel = {
  slot: "side",
  mount(app) {
    const { signal } = app;
    const onDrop = (/** @type {DragEvent} */ event) => {
      if (!event.dataTransfer.files.length) return;
      event.preventDefault();
      upload(app, event.dataTransfer.files[0]);
    };
    addEventListener("dragover", (event) => event.preventDefault(), { signal });
    addEventListener("drop", onDrop, { signal });
    return opener(app);
  },
};
