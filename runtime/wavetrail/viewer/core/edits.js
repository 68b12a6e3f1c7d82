// Draws the word diff of a revised text.

/** @import { TextEdit } from "../types.js" */

import { count, fill, h } from "./dom.js";
import { folded, longText } from "./lists.js";

const CONTEXT = 90;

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
export function revisedText(edits) {
  const marked = (/** @type {string} */ tag, /** @type {string} */ text) => text !== "" && h(tag, longText(text));
  const edit = (/** @type {[number, TextEdit]} */ [at, [same, old, fresh]]) =>
    h("span", unchanged(same, at > 0, old + fresh !== ""), marked("del", old), marked("ins", fresh));
  return h(".value.revised", h("span.text", folded([...edits.entries()], edit, 40)));
}
