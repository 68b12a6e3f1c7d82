// One call. For a model: all that it saw, what changed since the call before, and its reply.

/** @import { App, Child, Panel, PromptRow } from "../app.js" */
/** @import { Call, Chat } from "../types.js" */

import {
  callLink,
  callTrouble,
  modelCalls,
  openCall,
  outcomeView,
  promptRows,
  selectedCall,
  toolNames,
} from "../core/calls.js";
import { count, elementOf, fill, h, icon, iconButton, prose, section } from "../core/dom.js";
import { revisedText } from "../core/edits.js";
import { folded } from "../core/lists.js";
import { argumentsView, foldedText, indented, messageView } from "../core/messages.js";
import { stepLink } from "../core/values.js";

const CHANGES = /** @type {const} */ (["added", "dropped", "rewritten"]);
const VIEWS = /** @type {const} */ (["Changes", "Whole"]);
const NO_PROMPT =
  "No prompt was recorded for this call. Prompts are recorded unless `configure(prompts=False)` is set, " +
  "if the client's instrumentation reports them. OpenTelemetry's own do so with " +
  "`OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY`.";

/** @param {string} change @param {Child} label */
const changeMark = (change, label = change) => h("span.change-mark", { "data-change": change }, label);

/**
 * The model, the messages and the tools, as they were recorded.
 * @param {Chat} chat @param {Call} call @param {PromptRow[]} rows
 */
function requestJson(chat, call, rows) {
  const source = (/** @type {PromptRow} */ { message }) => {
    const { role, parts, name } = chat.messages[message];
    const texts = parts.map((part) => ({ type: "text", content: "text" in part && part.text }));
    return chat.sources[message] ?? JSON.stringify({ role, parts: texts, name });
  };
  const messages = rows.filter((row) => row.change !== "dropped").map(source);
  const tools = (chat.toolsets[call.tools] ?? []).map((tool) => chat.tools[tool].source);
  return indented(`{"model":${JSON.stringify(call.name)},"messages":[${messages}],"tools":[${tools}]}`);
}

/** @param {() => string} text */
function copyButton(text) {
  const onclick = () =>
    navigator.clipboard.writeText(text()).then(
      () => fill(button, icon("check"), "Copied"),
      () => fill(button, icon("cross"), "The browser refused"),
    );
  const button = h("button.link.call-copy", { onclick }, icon("copy"), "Copy as JSON");
  return button;
}

/** @param {App} app @param {number} number @param {Child} copy */
function heading(app, number, copy) {
  const { chat } = app.state.replay;
  const call = chat.calls[number];
  const peers =
    call.kind === "model" ? modelCalls(chat) : [...chat.calls.keys()].filter((at) => chat.calls[at].kind !== "model");
  const at = peers.indexOf(number);
  /** @param {"back" | "forward"} name @param {string} label @param {number} [to] */
  const move = (name, label, to) =>
    Object.assign(
      iconButton(name, label, () => openCall(app, to)),
      { disabled: to == null },
    );
  const pager = [
    move("back", "Previous call", peers[at - 1]),
    `${at + 1} of ${peers.length}`,
    move("forward", "Next call", peers[at + 1]),
  ];
  return h(
    ".step-head",
    h("h2.clip", { title: call.name }, call.name),
    h("span.siblings", pager),
    h(
      "p.step-facts",
      copy,
      `${call.kind} call ${number}`,
      call.step != null && [" in ", stepLink(app, call.step)],
      call.inside != null && [", inside ", callLink(app, call.inside, chat.calls[call.inside].name)],
      call.asked_by != null && [", asked for by ", callLink(app, call.asked_by)],
      ` · ${call.duration}`,
    ),
    call.kind === "model" &&
      h("p.step-facts", [call.tokens && `tokens ${call.tokens}`, call.cost].filter(Boolean).join(" · ")),
  );
}

/**
 * The tools on offer, and those that the call before had and this one has not.
 * @param {Chat} chat @param {Call} call
 */
function toolsView(chat, call) {
  const offered = (/** @type {Call} */ one) => (chat.toolsets[one.tools] ?? []).map((at) => chat.tools[at]);
  const [now, before] = [offered(call), offered(chat.calls[call.earlier] ?? call)];
  const named = (/** @type {Chat["tools"]} */ tools, /** @type {string} */ name) =>
    tools.find((one) => one.name === name);
  const changes = new Map(call.tool_changes);
  const dropped = before.filter((tool) => changes.get(tool.name) === "dropped");
  const rows = [...now, ...dropped].map((tool) => ({ tool, change: changes.get(tool.name) ?? "" }));
  const definition = (/** @type {string} */ source) => foldedText("pre.code", indented(source), 40);
  const row = (/** @type {(typeof rows)[0]} */ { tool, change }) =>
    h(
      "details.offered",
      h("summary", h("code", tool.name), change !== "" && changeMark(change), h("span.clip.muted", tool.description)),
      definition(tool.source),
      change === "rewritten" && [h("p.muted", "It was:"), definition(named(before, tool.name).source)],
    );
  if (!rows.length) return null;
  const title = h(
    "summary",
    h("h3", count(now.length, "tool")),
    tally(rows),
    h("code.clip.faint", now.map((tool) => tool.name).join(", ")),
  );
  return h("details.call-tools", { open: rows.some(({ change }) => change) }, title, folded(rows, row, 40));
}

/** "2 added", "5 dropped". @param {{change: string}[]} rows */
function tally(rows) {
  return CHANGES.map((change) => {
    const { length } = rows.filter((row) => row.change === change);
    return length > 0 && changeMark(change, `${length.toLocaleString("en")} ${change}`);
  });
}

/** @param {App} app @param {Call} call @param {PromptRow[]} rows @param {number} [wanted] A position to show. */
function promptView(app, call, rows, wanted) {
  const { chat } = app.state.replay;
  const names = toolNames(chat, rows);
  const compared = call.earlier != null;
  const view = app.state.promptView ?? "Changes";

  /** @param {PromptRow} row */
  function rowView({ change, message, position, was, revision }) {
    const { role, name, parts } = chat.messages[message];
    const tool = parts[0]?.type === "tool_result" && names.get(parts[0].id);
    const shown = compared || change === "dropped" ? change : "kept";
    const mark = shown !== "kept" && changeMark(shown);
    const facts = h("span.turn-links", mark, position != null && h("span.faint", `[${position}]`));
    const edits = chat.revisions[revision];
    const now = messageView(
      { role, name: name ?? (tool || undefined), parts: edits ? [] : parts },
      { facts, lines: 8, empty: edits ? "" : undefined },
    );
    if (edits) now.append(revisedText(edits));
    const old =
      was != null && !edits && h(".prompt-was", h("p", "It was:"), messageView(chat.messages[was], { lines: 4 }));
    const marks = {
      "data-change": shown,
      "aria-current": position != null && position === wanted && "true",
    };
    return h(".prompt-row", marks, now, old);
  }

  /** Neighbours that changed alike. A long stretch shows its start, and one that was kept may show nothing. @param {PromptRow[]} alike */
  function stretchView(alike) {
    const hidden = compared && view === "Changes" && alike[0].change === "kept" && alike[0].position !== wanted;
    const drawn = () => folded(alike, rowView, alike[0].change === "dropped" ? 3 : 100);
    const onclick = (/** @type {Event} */ event) => elementOf(event).replaceWith(...h("div", drawn()).childNodes);
    return hidden ? h("button.turns-more", { onclick }, `${count(alike.length, "message")} unchanged`) : drawn();
  }

  /** The history that was trimmed or summarised before the run's first call. It is drawn when it is opened. */
  function leftOutView() {
    const messages = call.left_out.flatMap(([start, stop]) => chat.history.slice(start, stop));
    const dropped = messages.map((message) => /** @type {PromptRow} */ ({ change: "dropped", message }));
    const list = h(".turns");
    const ontoggle = () => list.firstChild || fill(list, folded(dropped, rowView, 20));
    const title = h("summary", tally(dropped), "of the messages that the run began with");
    return h("details.history.left-out", { ontoggle }, title, list);
  }

  const stretches = /** @type {PromptRow[][]} */ ([]);
  for (const row of rows) {
    const last = stretches.at(-1)?.at(-1);
    if (last?.change === row.change && last.position !== wanted && row.position !== wanted) stretches.at(-1).push(row);
    else stretches.push([row]);
  }
  const choice = (/** @type {(typeof VIEWS)[number]} */ one) =>
    h("button", { "aria-pressed": `${one === view}`, onclick: () => app.set({ promptView: one }) }, one);
  const { length } = rows.filter((row) => row.change !== "dropped");
  const changes = tally(rows);
  return h(
    "section.section.prompt",
    h(
      ".prompt-head",
      h("h3", `Prompt · ${count(length, "message")}`),
      compared && h(".state-sides", VIEWS.map(choice)),
    ),
    compared &&
      h(
        "p.prompt-tally",
        h("span", "Since ", callLink(app, call.earlier)),
        changes.some(Boolean) ? changes : "nothing changed",
      ),
    call.left_out && leftOutView(),
    folded(stretches, stretchView, 100),
  );
}

/** @param {App} app @param {number} number */
function describe(app, number) {
  const { replay, call: chosen } = app.state;
  const { chat } = replay;
  const call = chat.calls[number];
  if (call.kind !== "model") {
    const [given, outcome] = [argumentsView(call.arguments), outcomeView(chat, call, 40)];
    const box = (/** @type {Child} */ child) =>
      child ? h(".tool-call.span-content", child) : h("p.muted", "None recorded.");
    return [
      heading(app, number, null),
      section(call.kind === "tool" ? "Arguments" : "Query", box(given)),
      section("Result", box(outcome)),
    ];
  }
  const rows = call.prompt && promptRows(chat, number);
  const wanted = chosen?.run === replay.run.id && chosen.number === number ? chosen.position : undefined;
  return [
    heading(app, number, rows && copyButton(() => requestJson(chat, call, rows))),
    callTrouble(call),
    toolsView(chat, call),
    rows ? promptView(app, call, rows, wanted) : h("p.step-note.no-prompt", { "data-tone": "calm" }, prose(NO_PROMPT)),
    call.reply != null &&
      section(call.finish ? `Reply · ${call.finish}` : "Reply", messageView(chat.messages[call.reply])),
  ];
}

/** @type {Panel} */
export const callPanel = {
  slot: "inspector",
  title: "Call",
  when: ({ replay }) => replay.chat?.calls.length > 0,
  mount(app) {
    const element = h(".sheet.call");
    const showWanted = () => element.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
    app.watch(["step", "call", "promptView"], (state) => {
      fill(element, describe(app, selectedCall(state)));
      element.scrollTop = 0;
      requestAnimationFrame(showWanted);
    });
    return element;
  },
};
