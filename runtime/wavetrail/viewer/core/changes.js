// Draws one change to the state: old and new, a text with its edits marked, or messages.

/** @import { App } from "../app.js" */
/** @import { Change } from "../types.js" */

import { h } from "./dom.js";
import { revisedText } from "./edits.js";
import { folded, longText } from "./lists.js";
import { rawSwitch, stateMessageView } from "./state-messages.js";
import { fieldLink } from "./values.js";

/** @param {string} kind @param {string} sign @param {string} text */
function side(kind, sign, text) {
  return text != null && h(`.value.${kind}`, h("span.sign", sign), h("span.text", longText(text)));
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
  if (change.edits) return h(".change", h(".change-head", name, kind), revisedText(change.edits));
  if ([change.old, change.new].some((text) => text?.length > 18 || text?.includes("\n"))) {
    return h(".change", h(".change-head", name, kind), side("old", "−", change.old), side("new", "+", change.new));
  }
  const [before, after] = [change.old != null && h("del", change.old), change.new != null && h("ins", change.new)];
  const both = before && after;
  return h(".change", h(".change-head", name, !both && kind, h("span.brief", before, both && "→", after)));
}
