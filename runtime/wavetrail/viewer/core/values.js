// What the panels share to show steps, fields and values: titles, links between them, and changes.

/** @import { App } from "../app.js" */
/** @import { Change, NamedText, Replay, Step } from "../types.js" */

import { h } from "./dom.js";
import { folded, longText } from "./lists.js";

/**
 * `search[3]` for an item's step.
 * @param {Step} step
 */
export function stepTitle(step) {
  return step.item == null ? step.node : `${step.node}[${step.item}]`;
}

/**
 * "wave 7 · lap 2 · step 8".
 * @param {Replay} replay @param {number} index
 */
export function stepPlace(replay, index) {
  const step = replay.steps[index];
  return [`wave ${step.wave}`, step.lap && `lap ${step.lap}`, `step ${step.name ?? index}`].filter(Boolean).join(" · ");
}

/** @param {App} app @param {number} index */
export function stepLink(app, index) {
  const { replay } = app.state;
  const onclick = (/** @type {Event} */ event) => {
    event.stopPropagation();
    app.select(index);
  };
  return h("button.step-link", { onclick, title: stepPlace(replay, index) }, stepTitle(replay.steps[index]));
}

/**
 * A field's name, or a path in it, that opens the field's history.
 * @param {App} app @param {string} field
 */
export function fieldLink(app, field, selector = "", label = field) {
  const onclick = (/** @type {Event} */ event) => {
    event.preventDefault(); // It may stand in a <summary>.
    app.set({ field, query: "", stage: "Fields" });
  };
  return h(`button.field-link${selector}`, { onclick, title: `Who wrote ${field}?` }, label);
}

/**
 * A change's whole `old` or `new` text, if it has one.
 * @param {Change} change @param {"old" | "new"} side
 */
export function sideOf(change, side) {
  return change.edits?.map(([same, old, fresh]) => same + (side === "old" ? old : fresh)).join("") ?? change[side];
}

/**
 * Rows of names and texts.
 * @param {NamedText[]} pairs
 */
export function pairRows(pairs) {
  const row = (/** @type {NamedText} */ [name, text]) =>
    h(".field", h("code.field-name", name), h("code.field-value", longText(text, 6, 400)));
  return folded(pairs, row, 30);
}
