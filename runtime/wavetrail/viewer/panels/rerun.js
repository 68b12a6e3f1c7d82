// The dialog that resumes the open run, or forks it from a step, with edits. `app.set({ rerun: { step } })` opens
// it, and with no step it resumes. It is in the side slot so that a run's updates leave what is typed alone.

/** @import { Action, App, Panel } from "../app.js" */
/** @import { NamedText } from "../types.js" */

import { actionForm, VALUE_HINT } from "../core/actions.js";
import { fill, h, icon, iconButton, section } from "../core/dom.js";
import { stepTitle } from "../core/values.js";

/** @param {Map<string, string>} values @param {() => void} changed */
function editRow(values, changed) {
  const name = h("input.input", { list: "fields", placeholder: "Field", "aria-label": "Field", required: true });
  const value = h("textarea.input", { rows: 1, placeholder: "Value", "aria-label": "Value", required: true });
  let offered = "";
  // The recorded value is offered to start from, but never in place of what the user has typed.
  name.addEventListener("input", () => {
    if (value.value === offered) value.value = offered = values.get(name.value) ?? "";
  });
  const remove = iconButton("cross", "Do not edit this field", () => {
    element.remove();
    changed();
  });
  const element = h(".edit", name, value, remove);
  return { element, name, value };
}

/** @param {App} app @param {number} step @param {Map<string, string>} values @param {() => void} close */
function rerunForm(app, step, values, close) {
  const { replay } = app.state;
  const forking = step != null;
  const [form, rows] = [h("form.rerun-form"), h(".edits")];
  const editors = /** @type {ReturnType<typeof editRow>[]} */ ([]);
  const shown = () => editors.filter(({ element }) => element.parentNode);
  /** @type {() => NamedText[]} */
  const pairs = () => shown().map(({ name, value }) => [name.value, value.value]);
  /** @type {() => Action} */
  const read = () => ({ verb: forking ? "fork" : "resume", step, edit: pairs().filter(([name]) => name) });
  const label = forking ? "Re-run" : "Resume";
  const { button, outcome, refresh } = actionForm(app, form, { label, read, done: close });

  function add(field = "") {
    const { element, name, value } = editRow(values, refresh);
    editors.push({ element, name, value });
    rows.append(element);
    name.value = field;
    name.dispatchEvent(new Event("input", { bubbles: true }));
    (field ? value : name).focus();
  }
  const edit = (/** @type {string} */ field) => {
    const row = shown().find(({ name }) => name.value === field);
    return row ? row.value.focus() : add(field);
  };
  const chip = (/** @type {string} */ field) =>
    h("button.chip", { type: "button", onclick: () => edit(field) }, h("code", field));
  const other = h("button.link", { type: "button", onclick: () => add() }, icon("plus"), "Another field");
  const about = forking
    ? `A new run starts with step ${step}, from the state before it. This run is left as it is.`
    : "The run goes on from where it stopped. Steps that finished do not run again.";
  return fill(
    form,
    h("h2.clip", forking ? ["Re-run from ", h("code", stepTitle(replay.steps[step]))] : "Resume this run"),
    h("p.muted", about),
    section("Edit the state first", h(".chips", [...values.keys()].map(chip), other), rows, h("p.faint", VALUE_HINT)),
    h(
      "datalist",
      { id: "fields" },
      [...values.keys()].map((value) => h("option", { value })),
    ),
    outcome,
    h(".rerun-buttons", h("button.button", { type: "button", onclick: close }, button ? "Cancel" : "Close"), button),
  );
}

/** @type {Panel} */
export const rerunPanel = {
  slot: "side",
  mount(app) {
    const close = () => app.set({ rerun: null });
    // Keys that are pressed in here must not move the replay behind it.
    const dialog = h("dialog.rerun", { onclose: close, onkeydown: (event) => event.stopPropagation() });
    app.watch(["rerun"], async ({ rerun, source }) => {
      if (!rerun) return dialog.close();
      const values = await app.request({ kind: "values", step: rerun.step });
      if (!values || app.state.rerun !== rerun || app.state.source !== source) return;
      fill(dialog, rerunForm(app, rerun.step, new Map(values), close)).showModal();
    });
    return dialog;
  },
};
