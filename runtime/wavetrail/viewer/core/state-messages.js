// The messages in states and changes, and the button that shows one as it was recorded.

/** @import { Child } from "../app.js" */
/** @import { ChatMessage, MessagePart, Replay } from "../types.js" */

import { fill, h } from "./dom.js";
import { messageView } from "./messages.js";

/**
 * A message of `replay.state_messages`, with the parts that it shares with earlier versions put back.
 * @param {Replay} replay @param {number} number
 * @returns {ChatMessage}
 */
function wholeMessage({ state_messages: all }, number) {
  const versions = [all[number]];
  while (versions.at(-1).base != null) versions.push(all[versions.at(-1).base]);
  /** @type {(MessagePart & {text?: string})[]} */
  const parts = [];
  for (const version of versions.reverse()) {
    const kept = version.kept ?? 0;
    const [replaced] = parts.splice(kept);
    for (const part of version.parts) parts.push({ ...part });
    if (version.grows) parts[kept].text = replaced.text + parts[kept].text;
  }
  return { ...all[number], parts };
}

/**
 * Draws a message of `replay.state_messages`. Its heading has the call that it answers, or else `kind`, then `tools`.
 * @param {Replay} replay @param {number} number @param {{lines: number, kind?: string, tools?: Child}} options
 */
export function stateMessageView(replay, number, { lines, kind, tools }) {
  const about = replay.state_messages[number].answers ?? kind;
  const facts = [about && h("code.message-about.clip", { title: about }, about), tools];
  return messageView(wholeMessage(replay, number), { lines, facts });
}

/**
 * A Raw `button`, and the `element` that it fills with what `draw` gives. `opened` remembers it under `key`.
 * @param {() => Child} draw
 */
export function rawSwitch(draw, { opened = new Set(), key = "" } = {}) {
  const element = h(".raw");
  const show = () => {
    button.ariaPressed = `${opened.has(key)}`;
    fill(element, opened.has(key) && draw());
  };
  const onclick = (/** @type {Event} */ event) => {
    event.stopPropagation();
    if (!opened.delete(key)) opened.add(key);
    show();
  };
  const button = h("button.raw-switch", { onclick, title: "Show it as it was recorded" }, "Raw");
  show();
  return { button, element };
}
