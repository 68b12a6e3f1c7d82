// What the panels share about calls: which one is selected, links to them, and their prompts.

/** @import { App, PromptRow, State } from "../app.js" */
/** @import { Call, Chat } from "../types.js" */

import { h } from "./dom.js";
import { longText } from "./lists.js";
import { argumentsView, resultView } from "./messages.js";
import { stepOrder } from "./order.js";

/** The parts of a call's input, in the order of `ContextUse.split`. */
export const SHARES = ["System prompt", "Tools", "History", "Tool results"];

/**
 * The numbers of the model calls.
 * @param {Chat} chat
 */
export const modelCalls = (chat) => [...chat.calls.keys()].filter((number) => chat.calls[number].kind === "model");

/**
 * The call that was chosen at the selected step. Otherwise it is the step's first model call, or the latest before it.
 * @param {State} state
 */
export function selectedCall({ replay, step, call }) {
  const { calls } = replay.chat;
  if (call?.run === replay.run.id && call.step === step && calls[call.number]) return call.number;
  const { rank, lineage } = stepOrder(replay);
  const models = modelCalls(replay.chat);
  const own = models.find((number) => lineage(calls[number].step).includes(step));
  return own ?? models.findLast((number) => rank[calls[number].step] < rank[step]) ?? models[0] ?? 0;
}

/**
 * Selects a call and its step, and shows it in the Call tab.
 * @param {App} app @param {number} number @param {number} [position] A message of its prompt to show.
 */
export function openCall(app, number, position) {
  const { replay } = app.state;
  const step = replay.chat.calls[number].step ?? app.state.step;
  app.set({ step, playing: false, call: { run: replay.run.id, step, number, position }, inspector: "Call" });
}

/** @param {App} app @param {number} number */
export function callLink(app, number, label = `call ${number}`) {
  const onclick = (/** @type {Event} */ event) => {
    event.preventDefault(); // It may stand in a <summary>.
    event.stopPropagation();
    openCall(app, number);
  };
  const title = app.state.replay.chat.calls[number].kind === "model" ? "What did the model see?" : "Open this call";
  return h("button.link.call-link", { onclick, title }, label);
}

/**
 * What a tool or a retriever gave back, or its error.
 * @param {Chat} chat @param {Call} call
 */
export function outcomeView(chat, { reply, error }, lines = 3) {
  const [result] = chat.messages[reply]?.parts ?? [];
  if (error != null) return resultView({ parts: [{ type: "text", text: error }], failed: true }, lines);
  return result?.type === "tool_result" && resultView(result, lines);
}

/**
 * What goes under a call's span: a tool's arguments and result, or a note that a model's reply was cut off.
 * @param {Chat} chat @param {Call} call
 */
export function callGlimpse(chat, call) {
  if (call.kind === "model") return call.cut && h("p.span-cut", call.cut);
  const parts = [argumentsView(call.arguments), call.error == null && outcomeView(chat, call)];
  return parts.some(Boolean) && h(".tool-call.span-content", parts);
}

/**
 * Says that a model call failed, or that its reply is not whole.
 * @param {Call} call
 */
export function callTrouble({ error, cut, finish }) {
  if (error != null) return h(".call-note", { "data-tone": "error" }, h("b", "The call failed. "), longText(error, 6));
  return cut && h(".call-note", { "data-tone": "warning" }, h("b", `${cut}. `), "Finish reason: ", h("code", finish));
}

/**
 * A call's prompt, with the messages that were dropped since the call before in their old places.
 * @param {Chat} chat @param {number} number
 * @returns {PromptRow[]}
 */
export function promptRows({ calls }, number) {
  const thread = [];
  for (let call = calls[number]; call; call = calls[call.earlier]) thread.push(call);
  /** @type {number[]} */
  let before = [];
  for (const call of thread.slice(1).reverse()) {
    const after = /** @type {number[]} */ ([]);
    applyEdits(before, call, (change, message) => change !== "dropped" && after.push(message));
    before = after;
  }
  const rows = /** @type {PromptRow[]} */ ([]);
  let position = 0;
  applyEdits(before, thread[0], (change, message, was, revision) => {
    rows.push({ change, message, was, revision, position: change === "dropped" ? null : position++ });
  });
  return rows;
}

/**
 * @param {number[]} before @param {Call} call
 * @param {(change: PromptRow["change"], message: number, was?: number, revision?: number) => unknown} take
 */
function applyEdits(before, { prompt = [] }, take) {
  let at = 0;
  for (const [change, length, first, revision] of prompt) {
    for (let offset = 0; offset < length; offset++) {
      if (change === "added") take(change, first + offset);
      else if (change === "rewritten") take(change, first, before[at++], revision);
      else take(change, before[at++]);
    }
  }
  while (at < before.length) take("kept", before[at++]);
}

/**
 * The name of the tool that each request's id stands for.
 * @param {Chat} chat @param {PromptRow[]} rows
 */
export function toolNames(chat, rows) {
  const parts = rows.flatMap(({ message }) => chat.messages[message].parts);
  return new Map(parts.flatMap((part) => (part.type === "tool_call" && part.id ? [[part.id, part.name]] : [])));
}
