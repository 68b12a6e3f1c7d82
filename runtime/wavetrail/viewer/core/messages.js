// Draws chat messages: who spoke, their text and reasoning, and each tool call with its result.
//
// Text is never read as markup, and nothing is fetched. Long things are folded, and open in full.

/** @import { Child } from "../app.js" */
/** @import { ChatMessage, MessagePart, NamedText, ToolCallPart, ToolResultPart } from "../types.js" */

import { count, elementOf, fill, h, icon } from "./dom.js";
import { folded } from "./lists.js";

/**
 * @typedef {object} MessageOptions
 * @property {Child} [facts] What follows the speaker, in the message's heading.
 * @property {(call: ToolCallPart) => Child} [answer] What goes under a tool call, such as its result.
 * @property {(call: ToolCallPart) => Child} [callFacts] What follows a tool call's name.
 * @property {string} [empty] What stands in for the parts of a message that has none.
 * @property {number} [lines] How many lines of a text are shown before it is folded.
 */

const LINE_LENGTH = 90;
/** A tool call of fewer characters than this has its arguments beside its name. */
const BRIEF_CALL = 56;
const JSON_TOKEN = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s"{}[\],:]+/g;

/**
 * A text, or if it is long, its start with a button that opens and closes the rest.
 * @param {string} selector @param {string} text @param {number} lines
 * @param {string} whole The text as it is laid out once it is open.
 */
export function foldedText(selector, text, lines, whole = text) {
  const cut = text.slice(0, lines * LINE_LENGTH).toWellFormed();
  const start = cut.split("\n").slice(0, lines).join("\n");
  if (text.length - start.length < LINE_LENGTH) return h(selector, text);
  const length = whole.split("\n").length;
  const label = `Show all ${length > lines ? count(length, "line") : count(text.length, "character")}`;
  const body = h("span", `${start.trimEnd()} …`);
  const onclick = (/** @type {Event} */ event) => {
    const button = elementOf(event);
    const opens = button.ariaExpanded !== "true";
    button.ariaExpanded = `${opens}`;
    fill(body, opens ? whole : `${start.trimEnd()} …`);
    fill(button, opens ? "Show less" : label);
    if (!opens) button.scrollIntoView({ block: "nearest" });
  };
  return h(selector, body, h("button.more", { onclick, "aria-expanded": "false" }, label));
}

/**
 * JSON of one line with line breaks put in. It goes by tokens, since parsing would round large numbers.
 * @param {string} text
 */
export function indented(text) {
  if (!/^[[{][^\n]*[\]}]$/.test(text)) return text;
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let depth = 0;
  const line = (/** @type {number} */ by) => {
    depth += by;
    return `\n${"  ".repeat(Math.min(depth, 20))}`;
  };
  const spaced = (/** @type {string} */ token) => {
    if (token === "{" || token === "[") return token + line(1);
    if (token === "}" || token === "]") return line(-1) + token;
    return token === "," ? token + line(0) : token === ":" ? ": " : token;
  };
  return text.match(JSON_TOKEN).map(spaced).join("");
}

/**
 * A tool's arguments. Short ones share a line.
 * @param {NamedText[]} pairs
 */
export function argumentsView(pairs) {
  const row = (/** @type {NamedText} */ [name, text]) =>
    h(
      text.includes("\n") ? ".argument.tall" : ".argument",
      name !== "" && h("span.argument-name", name),
      foldedText("span.argument-value", text, 8),
    );
  return pairs.length > 0 && h(".arguments", folded(pairs, row, 20));
}

/**
 * What a tool returned.
 * @param {Pick<ToolResultPart, "parts" | "failed">} result
 */
export function resultView({ parts, failed }, lines = 3) {
  const draw = (/** @type {MessagePart} */ part) => {
    if (part.type !== "text" && part.type !== "value") return partView(part, {});
    if (part.text === "") return h(".faint", "Empty result");
    return foldedText(".result-text", part.text, failed ? 2 * lines : lines, indented(part.text));
  };
  const mark = h("span.result-mark", { title: failed ? "Error" : "Result" }, icon(failed ? "error" : "into"));
  return h(".tool-result", { "data-tone": failed && "error" }, mark, h(".result-parts", folded(parts, draw, 20)));
}

/**
 * A tool's name and arguments, and under them whatever answered it.
 * @param {Pick<ToolCallPart, "name" | "arguments" | "id">} call @param {Child} answer @param {Child} facts
 */
export function toolCallView(call, answer = null, facts = null) {
  const name = h("code.tool-name", { title: call.id }, icon("tool"), call.name || "unnamed tool");
  const line = `${call.name} ${call.arguments.flat().join("  ")}`;
  const [given, brief] = [argumentsView(call.arguments), line.length < BRIEF_CALL && !line.includes("\n")];
  return h(".tool-call", h(".tool-head", name, brief && given, facts), !brief && given, answer);
}

/** @param {MessagePart} part @param {MessageOptions} options @returns {Child} */
function partView(part, { answer, callFacts, lines = 16 }) {
  switch (part.type) {
    case "text":
      return foldedText(".message-text", part.text, lines);
    case "reasoning": {
      const glimpse = h("span.clip", part.text.slice(0, 200) || "not disclosed");
      return h("details.reasoning", h("summary", h("b", "Reasoning"), glimpse), h(".message-text", part.text));
    }
    case "tool_call":
      return toolCallView(part, answer?.(part), callFacts?.(part));
    case "tool_result":
      return h(".tool-call", resultView(part));
    case "image": {
      const onclick = (/** @type {Event} */ event) => elementOf(event).classList.toggle("large");
      const src = `data:${part.mime};base64,${part.data}`;
      return h("img.message-image", { src, alt: part.text, title: part.text, onclick });
    }
    case "file":
      return h("span.chip.message-file", icon("file"), h("b", part.kind), foldedText("span", part.text, 3));
    default:
      return foldedText("pre.code", part.text, lines);
  }
}

/**
 * One message.
 * @param {ChatMessage} message @param {MessageOptions} options
 */
export function messageView({ role, name, parts }, options = {}) {
  const speaker = [h("span.message-role", role), name && h("span.message-name.clip", name)];
  const { empty = "Empty message" } = options;
  const body = parts.length ? folded(parts, (part) => partView(part, options), 30) : empty !== "" && h(".faint", empty);
  return h("article.message", { "data-role": role }, h(".message-head", speaker, options.facts), body);
}

/**
 * Finds the result of each tool call among the messages that follow it, by the call's id, or else in order.
 * Returns those results, and the messages without them.
 * @param {ChatMessage[]} messages
 */
export function pairResults(messages) {
  /** @type {Map<string | undefined, ToolCallPart[]>} */
  const open = new Map();
  /** @type {Map<ToolCallPart, ToolResultPart>} */
  const results = new Map();
  /** @type {ChatMessage[]} */
  const rest = messages.map((message) => {
    // Each message gets parts of its own, since the same one may be in the list twice.
    const parts = message.parts.map((part) => ({ ...part }));
    const stays = (/** @type {MessagePart} */ part) => {
      if (part.type === "tool_call") open.set(part.id, [...(part.id ? [] : (open.get(part.id) ?? [])), part]);
      const call = part.type === "tool_result" && open.get(part.id)?.shift();
      if (call) results.set(call, part);
      return !call;
    };
    const left = parts.filter(stays);
    return left.length || !parts.length ? { ...message, parts: left } : null;
  });
  return { messages: rest.filter(Boolean), results };
}

/**
 * Messages in order, with each tool call beside its result. After `limit` of them, the rest are a click away.
 * @param {ChatMessage[]} list @param {{lines?: number, limit?: number}} options
 */
export function messagesView(list, { lines, limit = 50 } = {}) {
  const { messages, results } = pairResults(list);
  const answer = (/** @type {ToolCallPart} */ call) => results.has(call) && resultView(results.get(call));
  return h(
    ".messages",
    folded(messages, (message) => messageView(message, { answer, lines }), limit),
  );
}
