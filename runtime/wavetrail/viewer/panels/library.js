// The runs in the store, and the filters that narrow them down.

/** @import { App, Attributes, Filter, ListedRun, Panel, State } from "../app.js" */

import { clock, count, fill, h, icon, iconButton } from "../core/dom.js";
import { filterRuns, needsALook, spaced } from "../core/filters.js";
import { windowed } from "../core/lists.js";
import { redrawInPlace } from "../core/redraw.js";
import { costPhrase } from "../core/usage.js";

const ROW = 50;
const ROW_WITH_MESSAGE = 66;
const MOST_CHOICES = 200;

/** @param {App} app @param {ListedRun} run */
function runRow(app, run) {
  const current = app.state.source?.run === run.id;
  const onclick = () => app.request({ kind: "run", id: run.id });
  const findings = run.findings.map(spaced);
  const about = [`${run.id} · ${count(run.steps ?? 0, "step")}`, run.tags.join("  "), findings.join(", ")];
  const chat = [run.preview, run.session && `session ${run.session}`, run.user && `user ${run.user}`, run.usage];
  const title = run.reason ?? [run.name, ...about, ...chat].filter(Boolean).join("\n");
  return h(
    "button.run",
    { "aria-current": current && "true", "data-status": run.status, title, onclick },
    h("span.dot"),
    h("span.run-name.clip", run.name),
    run.cost && h("span.run-cost", costPhrase(run.cost)),
    run.preview && h("span.run-preview.clip", run.preview),
    h(
      "span.run-meta",
      h(
        "span.clip",
        h("span.run-status", run.status),
        `${run.parent ? " · fork" : ""} · ${run.reason ?? clock(run.start_ms)}`,
      ),
      findings.length > 0 &&
        h("span.run-findings", { "aria-label": findings.join(", ") }, icon("warning"), findings.length),
    ),
  );
}

/** @param {App} app @param {Filter} changes */
const refine = (app, changes) => app.set({ filter: { ...app.state.filter, ...changes } });

/**
 * A menu of the values that the runs have, the commonest first, each with its count.
 * @param {App} app
 * @param {"status" | "finding" | "tag" | "session" | "user"} key
 * @param {string} label
 * @param {(run: ListedRun) => string | string[]} valuesOf
 */
function choice(app, key, label, valuesOf, spell = (/** @type {string} */ value) => value) {
  const select = h("select.input", { "aria-label": label, onchange: () => refine(app, { [key]: select.value }) });
  const draw = (/** @type {State} */ { library, filter }) => {
    const chosen = filter?.[key] ?? "";
    const counts = new Map();
    for (const value of library.runs.flatMap(valuesOf)) counts.set(value, (counts.get(value) ?? 0) + 1);
    const shown = new Map([...counts].sort((a, b) => b[1] - a[1]).slice(0, MOST_CHOICES));
    if (chosen) shown.set(chosen, counts.get(chosen) ?? 0);
    const option = (/** @type {[string, number]} */ [value, runs]) =>
      h("option", { value }, `${spell(value)} (${runs.toLocaleString("en")})`);
    fill(select, h("option", { value: "" }, "Any"), [...shown].map(option)).value = chosen;
  };
  app.watch(["filter"], draw);
  // New options would move under the pointer of someone who has the menu open.
  app.watch(["library"], (state) => select.matches(":focus") || draw(state));
  select.addEventListener("blur", () => draw(app.state));
  return h("label", label, select);
}

/** @param {App} app @param {"text" | "since" | "until"} key @param {Attributes} attributes */
function typedFilter(app, key, attributes) {
  const input = h("input.input", { ...attributes, oninput: () => refine(app, { [key]: input.value }) });
  app.watch(["filter"], ({ filter }) => {
    if (input.value !== (filter?.[key] ?? "")) input.value = filter?.[key] ?? "";
  });
  return input;
}

/**
 * The session and the user that the list is narrowed to. Other panels set these, with the menus out of sight.
 * @param {App} app
 */
function narrowedTo(app) {
  const element = h(".chips");
  app.watch(["filter", "filtering"], ({ filter = {}, filtering }) => {
    const chip = (/** @type {"session" | "user"} */ key) => {
      const attributes = { title: `List the runs of every ${key}`, onclick: () => refine(app, { [key]: "" }) };
      return h("button.filter-chip", attributes, h("span.clip", `${key} `, h("b", filter[key])), icon("cross"));
    };
    const keys = /** @type {const} */ (["session", "user"]).filter((key) => filter[key] && !filtering);
    fill(element, keys.map(chip)).hidden = !keys.length;
  });
  return element;
}

/** @param {App} app */
function filters(app) {
  const more = h(
    ".filter-more",
    { hidden: true },
    choice(app, "status", "Status", (run) => run.status),
    choice(app, "finding", "Finding", (run) => run.findings, spaced),
    choice(app, "tag", "Tag", (run) => run.tags),
    choice(app, "session", "Session", (run) => run.session ?? []),
    choice(app, "user", "User", (run) => run.user ?? []),
    h("label", "From", typedFilter(app, "since", { type: "date" })),
    h("label", "To", typedFilter(app, "until", { type: "date" })),
  );
  const toggle = iconButton("filter", "More filters", () => app.set({ filtering: more.hidden }));
  app.watch(["filtering"], ({ filtering }) => {
    more.hidden = !filtering;
    toggle.setAttribute("aria-expanded", `${!more.hidden}`);
  });
  const look = h("button.look", { onclick: () => refine(app, { look: !app.state.filter?.look }) });
  const clear = h("button.link", { onclick: () => app.set({ filter: {} }) }, "Clear");
  app.watch(["library", "filter"], ({ library, filter = {} }) => {
    const number = library.runs.filter(needsALook).length;
    fill(look, icon("warning"), `${number.toLocaleString("en")} ${number === 1 ? "needs" : "need"} a look`);
    look.setAttribute("aria-pressed", `${Boolean(filter.look)}`);
    look.hidden = !number && !filter.look;
    clear.hidden = !Object.values(filter).some(Boolean);
  });
  const text = typedFilter(app, "text", {
    placeholder: "Search the runs",
    title: "By name, id, tag, session, user or message",
    "aria-label": "Filter the runs",
  });
  return h(".filters", h(".filter-row", text, toggle), more, narrowedTo(app), h(".filter-row", look, clear));
}

/** @param {State} state @param {ListedRun[]} shown */
function progress({ library, pollError }, shown) {
  if (pollError) return h("span", { "data-tone": "error", title: pollError }, "Not updating: ", pollError);
  if (library.pending) return `Checking ${count(library.pending, "run")} for findings and cost…`;
  return library.runs.length && !shown.length ? "No run matches." : null;
}

/** @type {Panel} */
export const libraryPanel = {
  slot: "side",
  mount(app) {
    /** @type {ListedRun[]} */
    let shown = [];
    const list = windowed({ length: 0, size: ROW, render: (index) => runRow(app, shown[index]) });
    const [total, note] = [h("span.faint.library-total"), h(".library-note")];

    // A row that is replaced between a press and its release gets no click.
    let held = false;
    const draw = () => {
      if (held) return;
      const { library, filter } = app.state;
      shown = filterRuns(library.runs, filter);
      const numbers = new Set([shown.length, library.runs.length].map((runs) => runs.toLocaleString("en")));
      fill(total, [...numbers].join(" of ")).title = library.location;
      fill(note, progress(app.state, shown));
      const size = shown.some((run) => run.preview) ? ROW_WITH_MESSAGE : ROW;
      redrawInPlace(list.element, () => list.redraw(shown.length, size));
    };
    const release = () => {
      if (!held) return;
      setTimeout(() => {
        held = false;
        draw();
      });
    };
    list.element.addEventListener("pointerdown", () => (held = true));
    for (const type of ["pointerup", "pointercancel"]) addEventListener(type, release, { signal: app.signal });
    app.watch(["library", "source", "filter", "pollError"], draw);
    app.watch(["filter"], () => list.reveal(0));
    app.watch(["source"], ({ source }) => {
      const index = shown.findIndex((run) => run.id === source?.run);
      if (index >= 0) list.reveal(index);
    });

    const refresh = () => app.request({ kind: "refresh", quiet: true });
    return h(
      ".library",
      h(".brand", h("span.logo", icon("logo")), "Wavetrail"),
      h(".library-head", h("h3", "Runs"), total, iconButton("refresh", "Look for new runs", refresh)),
      filters(app),
      note,
      list.element,
    );
  },
};
