// Who wrote each field, with what was overwritten struck out; and search across the whole run.

/** @import { App, Attributes, Child, Panel, State } from "../app.js" */
/** @import { Change, FieldHistory, FieldWrite, Replay } from "../types.js" */

import { count, fill, h } from "../core/dom.js";
import { windowed } from "../core/lists.js";
import { searchReplay } from "../core/search.js";
import { treeLine } from "../core/states.js";
import { sideOf, stepLink, stepPlace, stepTitle } from "../core/values.js";

const ROW = 54;
const VERBS = {
  input: "",
  reset: "began with it reset",
  set: "set it",
  replaced: "replaced it",
  merged: "merged into it",
  appended: "appended",
  edited: "edited it",
  removed: "removed it",
  unchanged: "wrote the same value",
};

/**
 * A row about a step, or about the input if `index` is null. Clicking it shows that in the inspector.
 * @param {App} app @param {number} index @param {Attributes} attributes @param {Child} top @param {Child} bottom
 */
function entry(app, index, attributes, top, bottom) {
  const { replay } = app.state;
  const given = index === null;
  const onclick = () => {
    if (!given) app.select(index);
    app.set({ inspector: given ? "Run" : app.state.inspector === "State" ? "State" : "Step" });
  };
  return h(
    ".entry",
    { ...attributes, onclick, "aria-current": !given && index === app.state.step && "step" },
    h(
      ".entry-top",
      h("button.entry-node.clip", given ? "input" : stepTitle(replay.steps[index])),
      top,
      h("span.entry-place.clip", given ? "" : stepPlace(replay, index)),
    ),
    h(".entry-bottom", bottom),
  );
}

/** @param {Replay} replay @param {string} name @param {FieldWrite} write */
const changesTo = (replay, name, write) =>
  replay.steps[write.step]?.changes?.filter((change) => (change.field ?? change.path) === name) ?? [];

/**
 * What a write put in the field, on one line. A revised text is shown from its first edit.
 * @param {Replay} replay @param {string} name @param {FieldWrite} write @param {boolean} raw
 */
function written(replay, name, write, raw) {
  if (write.step === null) return treeLine(raw ? null : replay, new Map(replay.input.entries).get(name), 200);
  const all = changesTo(replay, name, write);
  const changes = raw ? all.flatMap((change) => change.parts ?? { ...change, messages: {} }) : all;
  const said = (/** @type {(number | string)[]} */ items) =>
    items
      .slice(0, 5)
      .map((item) => (typeof item === "string" ? item : replay.state_messages[item].line))
      .join("  ·  ");
  const line = (/** @type {Change} */ change) => {
    const skip = Math.max(0, (change.edits?.[0][0].length ?? 0) - 30);
    const [old, fresh] = [change.messages?.old, change.messages?.new].map((items) => items && said(items));
    const whole = fresh ?? sideOf(change, "new") ?? (old ? `removed ${old}` : "removed");
    const text = (skip ? "…" : "") + whole.slice(skip, skip + 200).toWellFormed();
    return change.path === name ? text : `${change.path.slice(name.length)} ${text}`;
  };
  return changes.slice(0, 5).map(line).join(", ");
}

/** @param {App} app @param {FieldWrite} write */
function writeOutcome(app, { by, lost, readers = [] }) {
  const names = [...new Set(readers.map((at) => app.state.replay.steps[at].node))];
  const others = names.length > 2 ? ` +${names.length - 2}` : "";
  if (lost) return h("span.entry-fate.clip", "overwritten unread by ", stepLink(app, by));
  return h(
    "span.entry-fate.clip",
    { title: names.length > 0 && `Read by ${names.join(", ")}` },
    names.length > 0 && `read by ${names.slice(0, 2).join(", ")}${others}`,
    by != null && [names.length > 0 && " · ", "overwritten by ", stepLink(app, by)],
  );
}

/** @param {App} app @param {FieldHistory} history */
function history(app, { name, summary, writes }) {
  const { replay, rawFields: raw = false } = app.state;
  const onclick = () => app.set({ rawFields: !raw });
  const hasMessages = writes.some((write) => changesTo(replay, name, write).some((change) => change.messages));
  const rawButton = hasMessages && h("button.raw-switch", { onclick, "aria-pressed": `${raw}` }, "Raw");
  const render = (/** @type {number} */ at) => {
    const write = writes[at];
    const marks = { "data-overwritten": write.by != null, "data-lost": write.lost };
    const value = h("code.entry-value.clip", written(replay, name, write, raw));
    return entry(app, write.step, marks, h("span.entry-verb", VERBS[write.kind]), [value, writeOutcome(app, write)]);
  };
  return { title: [h("code.clip", name), h("span.muted", summary), rawButton], items: writes, render };
}

/** @param {App} app @param {string} query */
function results(app, query) {
  const hits = searchReplay(app.state.replay, query);
  const render = (/** @type {number} */ at) => {
    const { step, place, before, match, after } = hits[at];
    const text = h("code.entry-value.clip", before, match !== "" && h("mark", match), after);
    return entry(app, step, {}, h("code.entry-verb.clip", place), text);
  };
  const summary = hits.length ? count(hits.length, "result") : "Nothing in this run matches.";
  return { title: h("span.muted", summary), items: hits, render };
}

/**
 * The field to show: the one asked for, else one that lost a value, else one that the selected step wrote.
 * @param {State} state
 */
function chosen({ replay, field, step }) {
  const { changes, rewrote } = replay.steps[step] ?? {};
  const named = (/** @type {string} */ name) => replay.fields.find((one) => one.name === name);
  return (
    named(field) ??
    replay.fields.find((one) => one.lost) ??
    named(changes?.[0].field ?? changes?.[0].path ?? rewrote?.[0]) ??
    replay.fields.find((one) => one.count) ??
    replay.fields[0]
  );
}

/** @type {Panel} */
export const fieldsPanel = {
  slot: "stage",
  title: "Fields",
  mount(app) {
    const { fields } = app.state.replay;
    /** @type {{title: Child, items: {step: number | null}[], render?: (at: number) => HTMLElement}} */
    let shown;
    let current = /** @type {string | null} */ (null);
    const fieldRow = (/** @type {number} */ at) => {
      const { name, lost, count: writes } = fields[at];
      return h(
        "button.fields-item",
        { title: name, "aria-current": name === current && "true", onclick: () => app.set({ field: name, query: "" }) },
        h("code.clip", name),
        lost > 0 && h("span.dot", { "data-tone": "warning", title: "A value was overwritten before it was read" }),
        h("span.fields-count", writes.toLocaleString("en")),
      );
    };
    const names = windowed({ length: fields.length, size: 28, render: fieldRow });
    const rows = windowed({ length: 0, size: ROW, render: (at) => shown.render(at) });
    const title = h(".fields-title");
    const search = h("input.input", {
      type: "search",
      placeholder: "Search the run",
      "aria-label": "Search the run",
      oninput: () => app.set({ query: search.value }),
    });
    const selected = () => shown.items.findIndex((item) => item.step === app.state.step);

    app.watch(["field", "query", "rawFields"], ({ field: asked, query = "" }) => {
      const field = query ? null : chosen(app.state);
      if (search.value !== query) search.value = query;
      current = field?.name;
      if (query) shown = results(app, query);
      else shown = field ? history(app, field) : { title: h("span.muted", "The state has no fields."), items: [] };
      if (field && asked != null && asked !== current) {
        [current, shown] = [null, { title: [h("code.clip", asked), h("span.muted", "never set")], items: [] }];
      }
      fill(title, shown.title);
      names.redraw();
      rows.redraw(shown.items.length);
      rows.reveal(Math.max(selected(), 0));
      if (current != null) names.reveal(fields.indexOf(field));
    });
    app.watch(["step"], () => {
      rows.redraw();
      if (selected() >= 0) rows.reveal(selected());
    });
    // The next run may not have this field.
    app.signal.addEventListener("abort", () => app.state.replay?.fields !== fields && app.set({ field: null }));
    return h(".fields", h(".fields-side", search, names.element), h(".fields-main", title, rows.element));
  },
};
