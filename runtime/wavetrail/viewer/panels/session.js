// The open run's session as one transcript, with a turn for each run, oldest first.

/** @import { App, ListedRun, Panel } from "../app.js" */
/** @import { SessionTurn, ToolCallPart, Transcript, TurnMessage } from "../types.js" */

import { clock, count, fill, h, icon, section } from "../core/dom.js";
import { folded, longText } from "../core/lists.js";
import { messageView, pairResults, resultView } from "../core/messages.js";
import { costPhrase, totalView, usageTable, usageTitle } from "../core/usage.js";

// A live update mounts the panel again. The turns outlast that, so that what the user has unfolded stays open.
let drawnTurns = /** @type {Map<string, HTMLElement>} */ (new Map());
let revealedFor = /** @type {object | null} */ (null);

/**
 * A turn's messages, with each tool call beside its result, and the asides closed.
 * @param {TurnMessage[]} all
 */
function turnMessages(all) {
  const { messages, results } = pairResults(all);
  const answer = (/** @type {ToolCallPart} */ call) => results.has(call) && resultView(results.get(call), 1);
  const draw = (/** @type {TurnMessage} */ message) => messageView(message, { answer });
  /** @type {TurnMessage[][]} */
  const groups = [];
  for (const message of /** @type {TurnMessage[]} */ (messages)) {
    if (message.aside && message.aside === groups.at(-1)?.[0].aside) groups.at(-1).push(message);
    else groups.push([message]);
  }
  const group = (/** @type {TurnMessage[]} */ said) => {
    if (!said[0].aside) return draw(said[0]);
    const title = said.length > 1 ? `${said[0].aside} · ${count(said.length, "message")}` : said[0].aside;
    return h("details.session-aside", h("summary", title), h(".messages", folded(said, draw, 50)));
  };
  return h(".messages", folded(groups, group, 100));
}

/** @param {App} app @param {SessionTurn} turn @param {number} number */
function turnView(app, { run, duration, usage, error, messages, questions }, number) {
  const open = async () => {
    await app.request({ kind: "run", id: run.id });
    if (app.state.source.run === run.id) app.set({ stage: undefined });
  };
  const facts = [run.parent ? `${run.name} (fork)` : run.name, clock(run.start_ms), duration];
  return h(
    "section.session-turn",
    { "aria-label": `Turn ${number}` },
    h(
      "button.session-head",
      { title: `Open run ${run.id}`, onclick: open },
      h("b", `Turn ${number}`),
      h("span.pill", { "data-status": run.status }, h("span.dot"), run.status),
      h("span.session-facts.clip", facts.filter(Boolean).join(" · ")),
      usage && h("span.usage-cost", { title: usageTitle(usage) }, costPhrase(usage.cost)),
      h("span.link", "Open run", icon("forward")),
    ),
    messages.length ? turnMessages(messages) : h("p.faint", "No new messages."),
    questions.map((text) =>
      h("p.session-question", { "data-status": "paused" }, h("b", "Question"), longText(text, 6)),
    ),
    error && h("p.session-error", { "data-tone": "error" }, icon("error"), error),
  );
}

/** @param {App} app @param {Transcript} transcript @param {HTMLElement[]} views */
function overview(app, { session, turns, cost, pending }, views) {
  const users = [...new Set(turns.map(({ run }) => run.user).filter(Boolean))];
  const only = (/** @type {"session" | "user"} */ key, /** @type {string} */ name) => {
    const onclick = () => app.set({ filter: { [key]: name } });
    const title = `${name}\nList only this ${key}'s runs`;
    return h("p.session-name", h("span.muted", key), h("button.link", { title, onclick }, h("span.clip", name)));
  };
  const row = (/** @type {SessionTurn} */ { run, usage }, /** @type {number} */ at) =>
    h(
      "button.session-row",
      {
        "data-status": run.status,
        "aria-current": run.id === app.state.source.run && "true",
        title: [run.status, run.preview].filter(Boolean).join("\n"),
        onclick: () => views[at].scrollIntoView(),
      },
      h("span.dot"),
      h("span.faint", at + 1),
      h("span.clip", run.preview ?? run.name),
      h("span.muted", usage?.cost),
    );
  return [
    h(
      "div",
      only("session", session),
      users.map((user) => only("user", user)),
    ),
    pending ? h("p.muted", `Reading ${count(pending, "more run")}…`) : null,
    !pending && cost && [totalView(cost), usageTable("By model", cost.models, cost.total)],
    section(count(turns.length, "turn"), h("div", turns.map(row))),
  ];
}

/** @type {Panel} */
export const sessionPanel = {
  slot: "stage",
  title: "Session",
  when: ({ source, replay }) => Boolean(source?.run && replay.run.session),
  mount(app) {
    const id = app.state.replay.run.session;
    const [talk, sheet] = [h(".session-turns", h("p.muted", "Reading the session…")), h(".sheet")];
    const ask = () => app.request({ kind: "session", id, quiet: true });

    /** @type {ListedRun[] | null} */
    let asked = null;
    app.watch(["library"], ({ library }) => {
      const rows = library.runs.filter((run) => run.session === id);
      if (asked?.length === rows.length && rows.every((row, at) => row === asked[at])) return;
      asked = rows;
      ask();
    });

    let drawn = "";
    let isNew = false; // The transcript that is there at first may be from an earlier visit to the tab.
    app.watch(["transcript"], ({ transcript, source }) => {
      const isAnswer = isNew;
      isNew = true;
      if (transcript?.session !== id) return;
      if (transcript.pending && isAnswer) ask();
      // Drawing the same again would swallow a click that is under way.
      const text = JSON.stringify(transcript);
      if (text === drawn) return;
      drawn = text;
      const keys = transcript.turns.map((turn, at) => JSON.stringify([at, turn]));
      const views = transcript.turns.map((turn, at) => drawnTurns.get(keys[at]) ?? turnView(app, turn, at + 1));
      drawnTurns = new Map(keys.map((key, at) => [key, views[at]]));
      const current = transcript.turns.findIndex(({ run }) => run.id === source.run);
      for (const [at, view] of views.entries()) view.ariaCurrent = at === current ? "true" : null;
      const unreadable = transcript.unreadable.map((why) => h("p.session-error", { "data-tone": "error" }, why));
      fill(talk, views, unreadable);
      fill(sheet, overview(app, transcript, views));
      if (current < 0 || revealedFor === source) return;
      revealedFor = source;
      requestAnimationFrame(() => views[current].scrollIntoView());
    });
    // Another tab was chosen, so the next visit starts at the open run's turn again.
    app.signal.addEventListener("abort", () => {
      if (app.state.stage !== "Session") revealedFor = null;
    });
    return h(".session", talk, sheet);
  },
};
