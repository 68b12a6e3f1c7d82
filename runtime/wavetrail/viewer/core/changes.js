// Draws one change to the state: old and new, a text with its edits marked, or messages.

/** @import { App } from "../app.js" */
/** @import { Change, TextEdit } from "../types.js" */

import { count, fill, h } from "./dom.js";
import { folded, longText } from "./lists.js";
import { rawSwitch, stateMessageView } from "./state-messages.js";
import { fieldLink } from "./values.js";

const CONTEXT = 90;

/** @param {string} kind @param {string} sign @param {string} text */
function side(kind, sign, text) {
  return text != null && h(`.value.${kind}`, h("span.sign", sign), h("span.text", longText(text)));
}

/**
 * Text that stayed, with all but the ends that touch an edit folded away.
 * @param {string} text @param {boolean} afterEdit @param {boolean} beforeEdit
 */
function unchanged(text, afterEdit, beforeEdit) {
  const [head, tail] = [afterEdit ? CONTEXT : 0, beforeEdit ? CONTEXT : 0];
  if (text.length < head + tail + 2 * CONTEXT) return text;
  const letters = [...text];
  const hidden = letters.length - head - tail;
  const open = () => fill(element, text);
  const gap = h("button.gap", { onclick: open }, `⋯ ${count(hidden, "character")} ⋯`);
  const element = h("span", letters.slice(0, head).join(""), gap, letters.slice(head + hidden).join(""));
  return element;
}

/**
 * One text, with what was taken out and put in marked in place.
 * @param {TextEdit[]} edits
 */
function revision(edits) {
  const marked = (/** @type {string} */ tag, /** @type {string} */ text) => text !== "" && h(tag, longText(text));
  const edit = (/** @type {[number, TextEdit]} */ [at, [same, old, fresh]]) =>
    h("span", unchanged(same, at > 0, old + fresh !== ""), marked("del", old), marked("ins", fresh));
  return h(".value.revised", h("span.text", folded([...edits.entries()], edit, 40)));
}

/**
 * One side of a change, as messages if it is some.
 * @param {App} app @param {Change} change @param {"old" | "new"} which
 */
function messagesSide({ state: { replay } }, change, which) {
  const [sign, items] = [which === "old" ? "−" : "+", change.messages[which]];
  if (!items) return side(which, sign, change[which]);
  const draw = (/** @type {number | string} */ item) =>
    typeof item === "string" ? h("pre.code", longText(item)) : stateMessageView(replay, item, { lines: 10 });
  return h(`.value.said.${which}`, h("span.sign", sign), h(".messages", folded(items, draw, 8)));
}

/** @param {App} app @param {Change} change @returns {HTMLElement} */
export function changeCard(app, change) {
  const name = fieldLink(app, change.field ?? change.path, ".change-path", change.path);
  const kind = h("span.change-kind", change.kind);
  if (change.messages) {
    const raw = rawSwitch(
      () =>
        change.parts?.map((part) => changeCard(app, part)) ?? [
          side("old", "−", change.old),
          side("new", "+", change.new),
        ],
    );
    const sides = [messagesSide(app, change, "old"), messagesSide(app, change, "new")];
    return h(".change", h(".change-head", name, kind, raw.button), raw.element, sides);
  }
  if (change.edits) return h(".change", h(".change-head", name, kind), revision(change.edits));
  if ([change.old, change.new].some((text) => text?.length > 18 || text?.includes("\n"))) {
    return h(".change", h(".change-head", name, kind), side("old", "−", change.old), side("new", "+", change.new));
  }
  const [before, after] = [change.old != null && h("del", change.old), change.new != null && h("ins", change.new)];
  const both = before && after;
  return h(".change", h(".change-head", name, !both && kind, h("span.brief", before, both && "→", after)));
}
