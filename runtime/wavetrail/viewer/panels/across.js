// Many runs of one graph: how often each edge is taken, how each loop ends, and what they cost.
// It follows the list's filters.

/** @import { App, Attributes, DiagramMemory, Marks, Panel } from "../app.js" */
/** @import { Across, AcrossEdge, AcrossLoop, Diagram, Share, Tone } from "../types.js" */

import { diagramLegend, drawDiagram } from "../core/diagram.js";
import { count, fill, h, section } from "../core/dom.js";
import { filterRuns, spaced } from "../core/filters.js";
import { folded } from "../core/lists.js";
import { acrossCost } from "./across_cost.js";

const ASK_EVERY_MS = 1000;
/** @type {Record<string, Tone>} */
const ENDING_TONES = { exited: "calm", unfinished: "idle", fuse: "error" };
const views = new WeakMap(); // By source, so that the pan and the folds outlive a live update.

/**
 * A share as a percentage. It is never rounded to 0% or 100% unless it is exactly that.
 * @param {number} part @param {number} whole
 */
function percent(part, whole) {
  const rounded = Math.round((100 * part) / (whole || 1));
  return rounded === 0 && part > 0 ? "<1%" : rounded === 100 && part < whole ? ">99%" : `${rounded}%`;
}

/** @param {Diagram} diagram @param {Across} across @param {DiagramMemory} memory */
function frequencies(diagram, across, memory) {
  const ran = new Map(across.nodes.map(({ name, runs }) => [name, runs]));
  const outOf = (/** @type {number} */ runs) => `${runs.toLocaleString("en")} of ${count(across.runs, "run")}`;
  /** @type {Marks} */
  const unknown = { when: "later", label: "", badge: "", title: "Only the run's own graph is added up" };
  return drawDiagram(diagram, {
    memory,
    label: "How often each edge is taken",
    key: diagramLegend([
      ["past", "share of runs"],
      ["never", "never taken"],
    ]),
    edge(view) {
      if (view.scope?.length) return unknown;
      const merged = (view.merged ?? [view.index]).map((index) => across.edges[index]).filter(Boolean);
      const [edge] = merged.sort((a, b) => b.runs - a.runs);
      if (!edge) return { when: "past", label: "" };
      const share = percent(edge.runs, across.runs);
      return {
        when: edge.runs ? "past" : "never",
        width: edge.runs && 1.2 + (2.4 * edge.runs) / across.runs,
        label: view.condition || edge.runs < across.runs ? share : "",
        title: [`${ends(edge)}: ${outOf(edge.runs)}`, view.condition].filter(Boolean).join("\n"),
      };
    },
    node(view) {
      if (view.scope?.length) return unknown;
      const runs = Math.max(...(view.members ?? [view.name]).map((name) => ran.get(name) ?? 0));
      return { when: runs ? "past" : "never", badge: "", title: `${view.name}: ${outOf(runs)}` };
    },
    loop(view) {
      const loop = !view.scope?.length && across.loops.find(({ head }) => head === view.head);
      if (!loop?.entered) return { tone: "idle", label: "" };
      const exited = loop.endings.find(({ name }) => name === "exited")?.count ?? 0;
      return { tone: exited < loop.entered ? "warning" : "calm", label: `${percent(exited, loop.entered)} exited` };
    },
  }).element;
}

/** @param {AcrossEdge} edge */
const ends = (edge) => `${edge.source} → ${edge.target ?? "END"}`;

/** @param {App} app @param {Share} share @param {number} whole @param {Attributes} attributes */
function shareRow(app, { name, count: part, example }, whole, attributes) {
  const onclick = () => app.request({ kind: "run", id: example });
  return h(
    "button.share",
    { ...attributes, disabled: !example, title: example ? `${name}\nOpen the newest such run` : name, onclick },
    h("span.clip", name),
    h("span.faint", part.toLocaleString("en")),
    h("span", percent(part, whole)),
    h("span.share-bar", h("i", { style: { width: `${(100 * part) / (whole || 1)}%` } })),
  );
}

/** @param {App} app @param {Across} across */
function tallies(app, across) {
  const { runs, statuses, findings, loops, edges } = across;
  const loop = (/** @type {AcrossLoop} */ { head, entered, median_laps: median, most_laps: most, endings }) =>
    h(
      ".across-loop",
      h("code.clip", { title: head }, head),
      h("p.muted", entered ? `median ${count(median, "lap")}, most ${most.toLocaleString("en")}` : "never entered"),
      endings.map((one) => shareRow(app, one, entered, { "data-tone": ENDING_TONES[one.name] ?? "warning" })),
    );
  const finding = (/** @type {Share} */ one) =>
    shareRow(app, { ...one, name: spaced(one.name) }, runs, { "data-tone": "warning" });
  const edge = (/** @type {AcrossEdge} */ one) =>
    shareRow(app, { ...one, name: ends(one), count: one.runs }, runs, { "data-tone": "calm" });
  const sometimes = edges.filter((one) => one.runs < runs).sort((a, b) => b.runs - a.runs);
  return [
    section(
      count(runs, "run"),
      statuses.map((one) => shareRow(app, one, runs, { "data-status": one.name })),
    ),
    loops.length > 0 && section("How loops end", folded(loops, loop, 6)),
    findings.length > 0 && section("Findings", findings.map(finding)),
    sometimes.length > 0 && section("Edges not always taken", folded(sometimes, edge, 8)),
  ];
}

/** @type {Panel} */
export const acrossPanel = {
  slot: "stage",
  title: "Across runs",
  when: ({ library, source }) => Boolean(library && !source.upload),
  mount(app) {
    const { state, signal } = app;
    const { run, diagram } = state.replay;
    if (!views.has(state.source)) views.set(state.source, {});
    const [picture, sheet, note] = [h(".across-picture"), h(".sheet"), h("p.muted")];
    const [modes, body] = [h(".time-modes"), h(".across-body")];
    const namesakes = () => state.library.runs.filter(({ name, reason }) => name === run.name && !reason);

    let stale = false;
    const ask = () => {
      stale = false;
      const all = namesakes();
      const ids = filterRuns(all, state.filter).map(({ id }) => id);
      const left = all.length - ids.length;
      const unread = state.library.pending > 0 && "The runs are still being read.";
      fill(note, [left && `The list's filters leave out ${count(left, "run")}.`, unread].filter(Boolean).join(" "));
      app.request({ kind: "across", ids, quiet: true });
    };
    app.watch(["library"], () => (stale = true));
    app.watch(["filter"], ask);
    const timer = setInterval(() => stale && ask(), ASK_EVERY_MS);
    signal.addEventListener("abort", () => clearInterval(timer));

    let drawn = "";
    app.watch(["across", "acrossView"], ({ across, acrossView, library, source }) => {
      const text = JSON.stringify([across, acrossView]);
      if (!across || text === drawn) return;
      drawn = text;
      const shown = (across.cost && acrossView) || "Paths";
      const mode = (/** @type {typeof acrossView} */ name, label = name.toString()) =>
        h("button", { "aria-pressed": `${name === shown}`, onclick: () => app.set({ acrossView: name }) }, label);
      fill(modes, across.cost && [mode("Paths"), mode("Cost", `Cost: ${across.cost.phrase}`)]);
      if (shown === "Cost") return fill(body, acrossCost(app, across.cost));
      const none = library.pending ? "Reading the runs…" : "There are no stored runs of this graph to add up.";
      fill(picture, across.runs ? frequencies(diagram, across, views.get(source)) : h("p.muted", none));
      fill(sheet, across.runs > 0 && tallies(app, across));
      return fill(body, picture, sheet);
    });
    return h(".across-runs", h(".across-top", modes, note), body);
  },
};
