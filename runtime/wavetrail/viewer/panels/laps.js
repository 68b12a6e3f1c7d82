// What moved in each lap of a loop: a row for each lap, and a column for each field.

/** @import { App, Panel } from "../app.js" */
/** @import { Grid, GridField, GridLap, NamedText } from "../types.js" */

import { count, fill, h } from "../core/dom.js";
import { windowed } from "../core/lists.js";
import { fieldLink } from "../core/values.js";

const MOVES = {
  changed: "changed",
  grew: "gained new entries",
  counted: "only counted",
  repeated: "gained the same entries",
  same: "written, no change",
  untouched: "not written",
};
const LEGEND = { changed: "moved", counted: "only counted or repeated", same: "no change" };

/** @param {App} app @param {Grid} grid @param {GridField} field @param {number} moved */
function columnHead(app, grid, { name, tested }, moved) {
  const laps = grid.laps.length;
  const note = moved ? `moved in ${moved.toLocaleString("en")} of ${laps.toLocaleString("en")}` : "never moved";
  const exit = tested && h("span.laps-exit", { title: "The loop's conditions read this field" }, "exit");
  return h(".laps-column", h("span.laps-name", fieldLink(app, name, ".clip"), exit), h("span.laps-note.clip", note));
}

/** @param {App} app @param {Grid} grid @param {GridLap} lap */
function lapRow(app, grid, lap) {
  const cells = new Map(lap.cells.map(([column, ...cell]) => [column, cell]));
  const cell = (/** @type {GridField} */ field, /** @type {number} */ column) => {
    const [move, step, value] = cells.get(column) ?? ["untouched"];
    const title = `${field.name}: ${MOVES[move]}${value ? `\n${value}` : ""}`;
    const onclick = () => app.select(step ?? lap.steps[0]);
    const marks = { "data-move": move, "aria-current": step === app.state.step && "step", title, onclick };
    return h("button.laps-cell.clip", marks, value ?? (move === "same" ? "same" : "·"));
  };
  const number = h("button.laps-number", { onclick: () => app.select(lap.steps[0]) }, `lap ${lap.number}`);
  return h(
    ".laps-row",
    { "aria-current": lap.steps.includes(app.state.step) && "true" },
    number,
    grid.fields.map(cell),
  );
}

/** @param {App} app @param {Grid} grid */
function table(app, grid) {
  const moved = grid.fields.map(() => 0);
  for (const lap of grid.laps) for (const [column, move] of lap.cells) moved[column] += Number(move !== "same");
  const rows = windowed({ length: grid.laps.length, size: 30, render: (at) => lapRow(app, grid, grid.laps[at]) });
  const heads = grid.fields.map((field, column) => columnHead(app, grid, field, moved[column]));
  const before = grid.fields.map((field) => h("code.laps-cell.clip", { title: field.before }, field.before));
  const element = h(
    ".laps-table",
    h(".laps-row.laps-head", h("span"), heads),
    h(".laps-row.laps-before", h("span.laps-number", "before"), before),
    rows.element,
  );
  element.style.setProperty("--fields", `${Math.max(grid.fields.length, 1)}`);
  const wordy = grid.laps.some((lap) => lap.cells.some(([, , , value]) => value?.length > 40));
  element.style.setProperty("--widest", wordy ? "720px" : "300px");
  return { element, rows };
}

/** @param {Grid} grid */
function describe({ title, laps, reason }) {
  return [title, count(laps.length, "lap"), reason].filter(Boolean).join(" · ");
}

/** @type {Panel} */
export const lapsPanel = {
  slot: "stage",
  title: "Laps",
  when: ({ replay }) => replay.grids.length > 0,
  mount(app) {
    const { grids, steps } = app.state.replay;
    const lapOf = (/** @type {Grid} */ grid) => grid.laps.findIndex((lap) => lap.steps.includes(app.state.step));
    const option = (/** @type {Grid} */ grid) =>
      h("option", `${describe(grid)} · from wave ${steps[grid.laps[0].steps[0]].wave}`);
    const onchange = () => show(grids[picker.selectedIndex]);
    const picker = h("select.input", { "aria-label": "Loop", onchange }, grids.map(option));
    const key = (/** @type {NamedText} */ [move, label]) => h("span", h("i.laps-cell", { "data-move": move }), label);
    // The rows scroll down in a box of their own, so `position: sticky` cannot hold their numbers in view.
    const onscroll = () => body.style.setProperty("--scrolled", `${body.scrollLeft}px`);
    const body = h(".laps-body", { onscroll });
    /** @type {Grid} */
    let grid;
    /** @type {ReturnType<typeof windowed>} */
    let rows;

    /** @param {Grid} wanted */
    function show(wanted) {
      if (wanted !== grid) {
        const made = table(app, wanted);
        [grid, rows, picker.selectedIndex] = [wanted, made.rows, grids.indexOf(wanted)];
        fill(body, made.element);
      }
      rows.redraw();
      if (lapOf(grid) >= 0) rows.reveal(lapOf(grid));
    }

    // The grid stays while the step is in it. Otherwise it is the innermost loop around the step, which comes last.
    app.watch(["step"], () => {
      const holds = (/** @type {Grid} */ one) => lapOf(one) >= 0;
      show(grid && holds(grid) ? grid : (grids.findLast(holds) ?? grid ?? grids[0]));
    });
    const title = grids.length > 1 ? picker : h("b.clip", describe(grids[0]));
    return h(".laps", h(".laps-bar", title, h(".laps-legend", Object.entries(LEGEND).map(key))), body);
  },
};
