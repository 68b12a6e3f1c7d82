// What was said, with the messages of the selected step marked. Sub-agents are nested where they ran.

/** @import { App, Child, Panel } from "../app.js" */
/** @import { Call, Replay, ChatMessage, ToolCallPart, ToolRequest, Turn } from "../types.js" */

import { callLink, callTrouble, modelCalls, outcomeView } from "../core/calls.js";
import { clamp, count, elementOf, fill, h, icon } from "../core/dom.js";
import { messageView, resultView } from "../core/messages.js";
import { stepOrder } from "../core/order.js";
import { stepLink } from "../core/values.js";

/** How many turns are drawn at first, and added at a time. Most chats fit, so the browser can search them. */
const PAGE = 200;
const NO_CALLS =
  "No model call was recorded, so there are no prompts, tokens or cost. " +
  "To record a client such as openai or anthropic, turn on its OpenTelemetry instrumentation.";

/** @typedef {{element: HTMLElement, piece: Turn | ToolRequest, step?: number, call?: number}} Mark Something drawn that belongs to a step. */

// The turns that are drawn outlast a change of tab, and the updates of a run in progress.
let remembered = { run: "", from: 0, to: 0 };

/**
 * A turn, its tool requests and the turns inside them.
 * @param {Turn} turn @returns {(Turn | ToolRequest)[]}
 */
const piecesOf = (turn) => [
  turn,
  ...(turn.requests ?? []).flatMap((one) => [one, ...(one.turns ?? []).flatMap(piecesOf)]),
];

/**
 * "12 messages", with tool results counted as a prompt counts them.
 * @param {Turn[]} turns
 */
const messageCount = (turns, noun = "message") =>
  count(turns.flatMap(piecesOf).filter((piece) => piece.message != null).length, noun);

/**
 * Draws turns, and adds to `marks` each element that belongs to a step.
 * @param {App} app @param {Mark[]} marks
 */
function turnDrawer(app, marks) {
  const { chat } = app.state.replay;

  /** @param {HTMLElement} element @param {Turn | ToolRequest} piece */
  function marked(element, piece) {
    marks.push({ element, piece, step: piece.step, call: piece.call });
    return element;
  }

  /** @param {Call} call @param {number} number */
  function replyFacts(call, number) {
    const facts = [call.name, call.duration, call.tokens, call.cost].filter(Boolean).join(" · ");
    return [h("span.turn-facts", facts), callLink(app, number, "Prompt")];
  }

  /** @param {ToolRequest} answer */
  function answerView({ message, call, turns }) {
    const [result] = chat.messages[message]?.parts ?? [];
    const outcome =
      result?.type === "tool_result" ? resultView(result) : call != null && outcomeView(chat, chat.calls[call]);
    return [turns && agentView("Sub-agent", turns, 0), outcome || h(".tool-result.faint", h("span"), "No result")];
  }

  /** @param {ToolRequest} answer */
  function answerFacts(answer) {
    const { step, call } = answer;
    const took = call != null && callLink(app, call, chat.calls[call].duration);
    return marked(h("span.turn-links", took, step != null && stepLink(app, step)), answer);
  }

  /** @param {Turn} turn */
  function turnView(turn) {
    const call = chat.calls[turn.call];
    const isReply = call?.kind === "model";
    /** @type {ChatMessage} */
    const silent = isReply ? { role: "assistant", parts: [] } : { role: "tool", name: call?.name, parts: [] };
    const message = chat.messages[turn.message] ?? silent;
    const requests = message.parts.filter((part) => part.type === "tool_call");
    const answerTo = (/** @type {ToolCallPart} */ part) => turn.requests[requests.indexOf(part)];
    const links = h(
      "span.turn-links",
      call && (isReply ? replyFacts(call, turn.call) : callLink(app, turn.call, call.duration)),
      turn.step != null && stepLink(app, turn.step),
    );
    const view = messageView(message, {
      facts: links,
      answer: (part) => answerView(answerTo(part)),
      callFacts: (part) => answerFacts(answerTo(part)),
      lines: ["system", "developer"].includes(message.role) ? 3 : 30,
      empty: call?.error != null ? "" : isReply && call.reply == null ? "The reply was not recorded." : undefined,
    });
    const onclick = (/** @type {Event} */ event) => {
      const target = elementOf(event, "target");
      if (target.closest(".turn") !== elementOf(event) || target.closest("button, summary, img")) return;
      const card = [...view.querySelectorAll(":scope > .tool-call")].indexOf(
        target.closest(".tool-result")?.parentElement,
      );
      const step = turn.requests?.[card]?.step ?? turn.step;
      if (step != null && `${getSelection()}` === "") app.select(step);
    };
    const trouble = (isReply || turn.message == null) && callTrouble(call);
    return marked(h(".turn", { onclick }, view, trouble), turn);
  }

  /** @param {string} name @param {Turn[]} turns @param {number} depth */
  function agentView(name, turns, depth) {
    const title = h("summary", icon("layers"), h("b", name), messageCount(turns));
    return h("details.agent", { open: true }, title, h(".turns", turnsView(turns, depth)));
  }

  /**
   * Neighbours that are inside the same sub-agent are drawn together.
   * @param {Turn[]} turns @param {number} depth @returns {Child[]}
   */
  function turnsView(turns, depth) {
    const groups = /** @type {Turn[][]} */ ([]);
    const keyOf = (/** @type {Turn} */ turn) => turn?.agents?.[depth]?.[1];
    for (const turn of turns) {
      if (keyOf(turn) && keyOf(turn) === keyOf(groups.at(-1)?.[0])) groups.at(-1).push(turn);
      else groups.push([turn]);
    }
    return groups.map((group) =>
      keyOf(group[0]) ? agentView(group[0].agents[depth][0], group, depth + 1) : turnView(group[0]),
    );
  }

  /**
   * The history is drawn when it is first opened.
   * @param {Turn[]} turns
   */
  function historyView(turns) {
    const list = h(".turns");
    const ontoggle = () => list.firstChild || fill(list, turnsView(turns, 0));
    const title = h("summary", `${messageCount(turns, "earlier message")}, from before this run`);
    return h("details.history", { ontoggle }, title, list);
  }

  return { turnsView, historyView };
}

/**
 * Whether a step wrote an assistant's reply, though no call of a model is on record.
 * @param {Replay} replay
 */
const lacksCalls = ({ chat }) =>
  !modelCalls(chat).length &&
  chat.turns.some(({ step, message }) => step != null && chat.messages[message]?.role === "assistant");

/** @type {Panel} */
export const conversationPanel = {
  slot: "stage",
  title: "Conversation",
  when: ({ replay }) => replay.chat?.turns.length > 0,
  mount(app) {
    const { replay } = app.state;
    const { rank, lineage } = stepOrder(replay);
    const history = replay.chat.turns.filter((turn) => turn.history);
    const historyAt = replay.chat.turns.indexOf(history[0]);
    const turns = replay.chat.turns.filter((turn) => !turn.history);
    const pieces = turns.map(piecesOf);
    const marks = /** @type {Mark[]} */ ([]);
    const { turnsView, historyView } = turnDrawer(app, marks);
    const list = h(".turns");
    // Scrolling up to read ends following, or each update of a live run would scroll back down.
    const sheet = h(".sheet.follows", { onwheel: ({ deltaY }) => deltaY < 0 && app.set({ following: false }) }, list);
    if (remembered.run !== replay.run.id) remembered = { run: replay.run.id, from: 0, to: 0 };

    /** @param {number} from @param {number} to */
    function draw(from, to) {
      Object.assign(remembered, { from: Math.max(from, 0), to });
      ({ from } = remembered);
      marks.length = 0;
      const split = clamp(historyAt, from, to);
      fill(
        list,
        from > 0 &&
          h("button.turns-more", { onclick: () => extend(-PAGE, 0) }, `${messageCount(turns.slice(0, from))} above`),
        turnsView(turns.slice(from, split), 0),
        historyAt >= from && historyView(history),
        turnsView(turns.slice(split, to), 0),
        to < turns.length &&
          h("button.turns-more", { onclick: () => extend(0, PAGE) }, `${messageCount(turns.slice(to))} below`),
        lacksCalls(replay) && h("p.faint.no-calls", NO_CALLS),
      );
    }

    /** @param {number} above @param {number} below */
    function extend(above, below) {
      const [top, fromEnd] = [sheet.scrollTop, sheet.scrollHeight - sheet.scrollTop];
      draw(remembered.from + above, remembered.to + below);
      mark();
      sheet.scrollTop = above ? sheet.scrollHeight - fromEnd : top;
    }

    /** A subgraph's step stands for all that was said inside it. @param {number} [step] */
    function when(step) {
      if (step == null) return "past";
      if (lineage(step).includes(app.state.step)) return "now";
      return rank[step] < rank[app.state.step] ? "past" : "later";
    }

    function mark() {
      for (const { element, step } of marks) element.dataset.when = when(step);
    }

    /**
     * Among things in the order that they are read, the chosen call's, else the selected step's, else the last before.
     * @template {{step?: number, call?: number}} Piece @param {Piece[]} all
     */
    function subjects(all) {
      const { call, step } = app.state;
      const chosen =
        call?.run === replay.run.id && call.step === step ? all.filter((one) => one.call === call.number) : [];
      const now = chosen.length ? chosen : all.filter((one) => when(one.step) === "now");
      return now.length ? now : all.filter((one) => when(one.step) === "past").slice(-1);
    }

    /** Scrolls as little as it takes to show the elements, or their start. @param {Element[]} elements */
    function reveal(elements) {
      if (!elements.length || !sheet.clientHeight) return;
      for (let fold = elements[0].closest("details"); fold; fold = fold.parentElement.closest("details"))
        fold.open = true;
      const boxes = elements.map((one) =>
        (one.matches(".turn") ? one : one.closest(".tool-call")).getBoundingClientRect(),
      );
      const frame = sheet.getBoundingClientRect();
      const top = Math.min(...boxes.map((box) => box.top)) - frame.top - 32;
      const bottom = Math.max(...boxes.map((box) => box.bottom)) - frame.bottom + 36;
      sheet.scrollTop += Math.min(top, Math.max(bottom, 0));
    }

    /** @param {Turn | ToolRequest} [piece] */
    function drawAround(piece) {
      const at = Math.max(
        pieces.findIndex((held) => held.includes(piece)),
        0,
      );
      const from = clamp(at - PAGE / 2, 0, Math.max(turns.length - PAGE, 0));
      if (at < remembered.from || at >= remembered.to) draw(from, from + PAGE);
      else if (!list.firstChild) draw(remembered.from, remembered.to);
      mark();
    }

    // A click in the list must not move what was clicked.
    let click = /** @type {Event | null} */ (null);
    list.addEventListener("click", (event) => (click = event), { capture: true });
    const follow = () => reveal(subjects(marks).map((one) => one.element));
    app.watch(["step", "call"], () => {
      if (click?.eventPhase) return mark();
      drawAround(subjects(pieces.flat())[0]);
      follow();
    });
    app.watch(["playing"], ({ playing }) => list.toggleAttribute("data-playing", playing));
    const laidOut = new ResizeObserver(() => {
      laidOut.disconnect();
      follow();
    });
    laidOut.observe(sheet);

    const errors = pieces.flat().filter((piece) => piece.problem);
    let shown = -1;
    function nextError() {
      shown = (shown + 1) % errors.length;
      const { step } = errors[shown];
      if (step != null) app.select(step);
      drawAround(errors[shown]);
      reveal(marks.filter((one) => one.piece === errors[shown]).map((one) => one.element));
    }
    const jump = h("button.pill.next-error", { "data-tone": "error", onclick: nextError, title: "Go to the next one" });
    return h(".conversation", sheet, errors.length > 0 && fill(jump, count(errors.length, "problem"), icon("forward")));
  },
};
