// The open run (A) beside another (B): where they first part, both paths on one diagram, and the steps aligned.

/** @import { App, DiagramMemory, ListedRun, Marks, Panel, State, Watcher } from "../app.js" */
/** @import { Box, Comparison, ComparisonRow, DiagramEdge, DiagramNode, Difference, Differences, RunHeading } from "../types.js" */

import { diagramLegend, drawDiagram } from "../core/diagram.js";
import { clock, count, fill, focusedIn, h, icon, iconButton, prose, section } from "../core/dom.js";
import { filterRuns, needsALook } from "../core/filters.js";
import { folded, windowed } from "../core/lists.js";

const ROW = 26;
/** @type {Partial<Record<ComparisonRow["kind"], string>>} */
const SIGNS = { same: "=", values: "~", only_a: "", only_b: "", before_fork: "" };
/** @type {Partial<Record<ComparisonRow["kind"], string>>} */
const KINDS = { same: "The same in both runs", values: "The values differ" };
const PAGES = { rows: "This step", input: "Input", state: "Last state" };

/** @typedef {keyof typeof PAGES} Page */
/** @typedef {{row: number, start: number, step: number | null, page: Page, picture: DiagramMemory}} Place */

/**
 * What the user was looking at in each pair of runs, which outlives the tab and a running run's updates.
 * @type {Map<string, Place>}
 */
const places = new Map();

/** @param {"a" | "b"} side */
const mark = (side) => h("span.run-mark", { "data-side": side }, side.toUpperCase());
/** @param {ComparisonRow} row */
const differs = (row) => row.kind !== "same" && row.kind !== "before_fork";
/** @param {ComparisonRow} row */
const runsWith = (row) => (row.a && row.b ? "both" : row.a ? "a" : "b");

/**
 * The runs to compare with: a fork's parent, then those of the same graph, and of those the healthy ones.
 * @param {State} state @param {string} text
 */
function candidates({ library, replay }, text) {
  const rank = (/** @type {ListedRun} */ run) =>
    run.id === replay.run.parent
      ? -1
      : (run.name === replay.run.name ? 0 : 4) + (run.status === "completed" ? 0 : 2) + Number(needsALook(run));
  const others = filterRuns(library.runs, { text }).filter((run) => !run.reason && run.id !== replay.run.id);
  return others.sort((a, b) => rank(a) - rank(b));
}

/** @param {RunHeading} run */
function runLine(run) {
  return [
    h("span.dot", { "data-status": run.status }),
    h("b.clip", { title: run.name }, run.name),
    h("span.muted.clip", [run.status, count(run.steps, "step"), clock(run.start_ms)].filter(Boolean).join(" · ")),
    h("code.faint.clip", run.id),
  ];
}

/** @param {App} app */
function chooser(app) {
  /** @type {ListedRun[]} */
  let runs = [];
  const choice = (/** @type {ListedRun} */ run) =>
    h("button.compare-choice", { onclick: () => app.request({ kind: "compare", id: run.id }) }, runLine(run));
  const list = windowed({ length: 0, size: 34, render: (index) => choice(runs[index]) });
  const none = h("p.muted");
  const search = h("input.input", { placeholder: "Name, id or tag", "aria-label": "Find a run", oninput: refresh });
  function refresh() {
    runs = candidates(app.state, search.value);
    list.redraw(runs.length);
    fill(none, runs.length ? null : search.value ? "No run matches." : "The store has no other run yet.");
  }
  app.watch(["library"], refresh);
  const hint = "Healthy runs of the same graph come first.";
  return h(
    ".compare-chooser",
    h("p", h("b", "Compare this run with another. "), h("span.muted", hint)),
    search,
    none,
    list.element,
  );
}

/** @param {Difference} difference */
function differenceCard({ path, noise, sides, edits }) {
  const text = (/** @type {number} */ at) =>
    edits?.map((edit) => [edit[0], edit[at + 1] ? h("mark", edit[at + 1]) : null]) ??
    sides[at] ??
    h("i.faint", "nothing");
  return h(
    ".difference",
    { "data-brief": sides?.every((side) => (side ?? "").length <= 14) },
    h("code.difference-path", path, noise && h("span.faint", "  an id, a time or a token count")),
    /** @type {const} */ (["a", "b"]).map((side, at) =>
      h(".difference-side", { "data-side": side }, mark(side), h("span", text(at))),
    ),
  );
}

/** @param {string} title @param {Differences} found */
function differences(title, found) {
  if (!found) return null;
  const more =
    found.more > 0 &&
    h("p.muted", `${count(found.more, "more difference")}. `, h("code", "wavetrail diff --full"), " lists all.");
  return section(title, folded(found.shown, differenceCard, 20), more);
}

/** @param {App} app @param {ComparisonRow} row */
function rowDetail(app, row) {
  if (!row) return h("p.muted", "No node has run.");
  const facts = (/** @type {"a" | "b"} */ side) =>
    row[side] && h("span", mark(side), [`step ${row[side].name}`, row[side].took].filter(Boolean).join(" · "));
  const open = () => app.set({ stage: "Path", inspector: "Step", step: row.a.index });
  const note = row.note && `${row.note[0].toUpperCase()}${row.note.slice(1)}`;
  return [
    h(
      ".compare-step",
      h("h2.clip", { title: row.label }, row.label),
      row.lap && h("span.muted", `lap ${row.lap}`),
      row.a && h("button.link", { onclick: open }, "Open the step", icon("forward")),
      h("p.compare-facts", facts("a"), facts("b")),
      h("p", prose(note ?? KINDS[row.kind]), "."),
    ),
    differences("What decided it", row.deciding),
    differences("What it wrote", row.wrote),
  ];
}

/** @param {ComparisonRow} row @param {{first: boolean, current: boolean, onclick: () => void}} options */
function alignedRow(row, { first, current, onclick }) {
  const cell = (/** @type {"a" | "b"} */ side) =>
    h(
      "span.compare-cell",
      { "data-failed": row[side]?.status === "error" },
      row[side] && [h("code.clip", row.label), row.lap && h("span.compare-lap", `lap ${row.lap}`)],
      !row[side] && row.kind === "before_fork" && h("i.faint", "before the fork"),
    );
  const attributes = { "data-kind": row.kind, "data-first": first, "aria-current": `${current}`, onclick };
  const title = `${row.label}: ${row.note?.replaceAll("`", "") ?? KINDS[row.kind]}`;
  return h(
    "button.compare-row",
    { ...attributes, title },
    cell("a"),
    h("span.compare-sign", SIGNS[row.kind] ?? "≠"),
    cell("b"),
  );
}

/** @param {Comparison} comparison @param {Place} place @param {(row: number) => void} choose */
function bothPaths({ diagram, rows }, place, choose) {
  /** @type {(part: DiagramNode | DiagramEdge) => Marks} */
  const marks = (part) => ({ class: `by-${part.side}`, when: part.side === "neither" ? "never" : "past" });
  /**
   * A click goes to the node's first row that differs, and more clicks go on through its rows.
   * @param {DiagramNode} node
   */
  function visit(node) {
    const keys = new Set(node.members ? node.inside.nodes.map((member) => member.key) : [node.key]);
    const own = rows.flatMap((row, at) => (keys.has(row.key) ? [at] : []));
    const next = own.includes(place.row) ? own.find((at) => at > place.row) : own.find((at) => differs(rows[at]));
    choose(next ?? own[0]);
  }
  const picture = drawDiagram(diagram, {
    label: "Both paths",
    edge: marks,
    node: (node) => ({ ...marks(node), onclick: node.side !== "neither" && (() => visit(node)) }),
    loop: (loop) => ({ label: loop.caption, tone: loop.tone === "warning" ? "warning" : "idle" }),
    tools: diagramLegend([
      ["by-both", "both"],
      ["by-a", "A only"],
      ["by-b", "B only"],
    ]),
    memory: place.picture,
    drawn: point,
  });
  /**
   * Marks the innermost drawn node that holds the chosen row.
   * @returns {Box | undefined}
   */
  function point() {
    const key = `${rows[place.row]?.key}\n`;
    const holds = (/** @type {DiagramNode} */ view) =>
      key.startsWith(`${view.key}\n`) || (view.members && view.inside.nodes.some(holds));
    const chosen = picture.parts.nodes.findLast(({ view }) => holds(view));
    for (const part of picture.parts.nodes) part.element.setAttribute("aria-current", `${part === chosen}`);
    picture.camera.follow(chosen?.box);
    return chosen?.box;
  }
  return { element: picture.element, point };
}

/** @param {App} app @param {Comparison} comparison @param {boolean} asked */
function sideBySide(app, comparison, asked) {
  const { rows, opening } = comparison;
  const start =
    opening ??
    Math.max(
      0,
      rows.findIndex((row) => row.kind !== "before_fork"),
    );
  const pair = JSON.stringify([comparison.a.id, comparison.b.id]);
  // A comparison that the user has just asked for opens at the first divergence, and so does a link with no step.
  const free = asked || app.state.step === app.state.replay.opening;
  if (!places.has(pair))
    places.set(pair, { row: start, start, step: free ? app.state.step : null, page: "rows", picture: {} });
  const place = places.get(pair);
  // A run that is still going may part from the other later. Whoever has not moved is taken there.
  if (place.row === place.start && (place.start !== start || app.state.following))
    Object.assign(place, { row: start, start, step: app.state.step });

  const render = (/** @type {number} */ at) =>
    alignedRow(rows[at], { first: at === opening, current: at === place.row, onclick: () => choose(at) });
  const list = windowed({ length: rows.length, size: ROW, render });
  const paths = bothPaths(comparison, place, choose);
  const [pages, detail] = [h(".compare-pages"), h(".sheet")];

  /**
   * The nearest row in a direction that begins a difference. A stretch that one run lacks counts once.
   * @param {number} by
   */
  function nextDifference(by) {
    for (let at = place.row + by; rows[at]; at += by) {
      const continues = runsWith(rows[at]) !== "both" && rows[at - 1]?.kind === rows[at].kind;
      if (differs(rows[at]) && !continues) return at;
    }
    return place.row;
  }

  /** @param {Page} page */
  function showPage(page) {
    place.page = page;
    const tab = (/** @type {[Page, string]} */ [name, title]) =>
      h("button.tab", { "aria-pressed": `${name === page}`, onclick: () => showPage(name) }, title);
    fill(pages, /** @type {[Page, string][]} */ (Object.entries(PAGES)).map(tab));
    if (page === "rows") fill(detail, rowDetail(app, rows[place.row]));
    else fill(detail, differences("Differences", comparison[page]) ?? h("p.muted", "The same in both runs."));
    detail.scrollTop = 0;
  }

  /** @param {number} at @param {Page} page */
  function choose(at, page = "rows") {
    const focused = list.element.contains(focusedIn(list.element));
    place.row = at;
    list.redraw();
    list.reveal(at);
    if (focused)
      /** @type {HTMLElement} */ (list.element.querySelector("[aria-current=true]"))?.focus({ preventScroll: true });
    paths.point();
    showPage(page);
    place.step = rows[at]?.a?.index ?? app.state.step;
    if (place.step !== app.state.step) app.select(place.step);
  }

  if (place.step === app.state.step) choose(Math.min(place.row, rows.length - 1), place.page);
  app.watch(["step"], ({ step }) => {
    if (step !== place.step)
      choose(
        Math.max(
          0,
          rows.findIndex((row) => row.a?.index === step),
        ),
      );
  });

  const jump = opening !== null && h("button.link", { onclick: () => choose(opening) }, "Go there", icon("forward"));
  const stop = iconButton("cross", "Stop comparing", () => app.request({ kind: "compare", id: null }));
  const moves = h(
    "span.compare-moves",
    iconButton("back", "Previous difference", () => choose(nextDifference(-1))),
    iconButton("forward", "Next difference", () => choose(nextDifference(1))),
  );
  return h(
    ".compare-open",
    h(
      ".compare-summary",
      h("p.compare-headline", h("span", prose(comparison.headline)), jump),
      comparison.context.length > 0 && h("p.muted", prose(comparison.context.join(" "))),
    ),
    h(".compare-runs", h("p", mark("a"), runLine(comparison.a)), h("p", mark("b"), runLine(comparison.b)), stop),
    h(".compare-paths", paths.element),
    h(".compare-rows", h(".compare-bar", h("span", mark("a")), h("span", mark("b")), moves), list.element),
    h(".compare-detail", pages, detail),
  );
}

/** @type {Panel} */
export const comparePanel = {
  slot: "stage",
  title: "Compare",
  when: (state) => Boolean(state.library),
  mount(app) {
    const element = h(".compare");
    /** @type {AbortController} */
    let shown;
    app.watch(["comparison"], ({ comparison }) => {
      const asked = Boolean(shown);
      shown?.abort();
      shown = new AbortController();
      const { signal } = shown;
      const watch = (/** @type {(keyof State)[]} */ keys, /** @type {Watcher} */ run) =>
        app.watch(keys, (state) => signal.aborted || run(state));
      if (!comparison) places.clear();
      fill(element, comparison ? sideBySide({ ...app, watch }, comparison, asked) : chooser({ ...app, watch }));
    });
    return element;
  },
};
