// The run from left to right: a column for each wave, under a bracket for each lap. Laps that repeat share one
// column. Inside a subgraph, the columns are that subgraph's own waves.

/** @import { App, Panel, WavePlace } from "../app.js" */
/** @import { Fold, Step, Wave } from "../types.js" */

import { clamp, count, elementOf, fill, h, iconButton } from "../core/dom.js";
import { windowed } from "../core/lists.js";
import { stepOrder } from "../core/order.js";

const ROWS = 3;

/** @typedef {{wave?: number, fold?: Fold, start?: number, from?: number, laps?: number}} Column */

/**
 * What to draw for `waves`: `{wave}` for a wave's index, and `{fold, start, from, laps}` for folded laps.
 * @param {Wave[]} waves @param {number} now @param {Set<Fold>} unfolded
 */
function columnsOf(waves, now, unfolded) {
  /** @type {Column[]} */
  const columns = [];
  /** @param {number} start @param {number} end @param {Fold[]} entered */
  function add(start, end, entered) {
    for (let at = start; at < end; ) {
      const fits = (/** @type {Fold} */ fold) =>
        !unfolded.has(fold) && !entered.includes(fold) && at + fold.laps * fold.period <= end;
      const fold = waves[at].folds?.find(fits);
      if (!fold) {
        columns.push({ wave: at++ });
        continue;
      }
      const startOf = (/** @type {number} */ lap) => at + lap * fold.period;
      const between = (/** @type {number} */ first, /** @type {number} */ last) => {
        if (last - first > 1)
          columns.push({ fold, start: startOf(first), from: fold.from + first, laps: last - first });
        else add(startOf(first), startOf(last), [...entered, fold]);
      };
      // The selected lap is always laid open, between what is left of the fold on either side.
      const lap = Math.floor((now - at) / fold.period);
      const cuts = lap >= 0 && lap < fold.laps ? [0, lap, lap + 1, fold.laps] : [0, fold.laps];
      for (const [index, cut] of cuts.slice(1).entries()) between(cuts[index], cut);
      at = startOf(fold.laps);
    }
  }
  add(0, waves.length, []);
  return columns;
}

/** @param {App} app @param {number} index */
function stepChip(app, index) {
  const { node, status, item } = app.state.replay.steps[index];
  const inside = stepOrder(app.state.replay).wavesIn(index);
  const attributes = { "aria-current": index === app.state.step && "step", "data-status": status, title: node };
  const chip = h(
    "button.wave-step",
    { ...attributes, onclick: () => app.select(index) },
    h("span.clip", node),
    item != null && h("span.wave-item", `[${item}]`),
  );
  return h(".wave-row", chip, inside && iconButton("into", `Step into ${node}`, () => app.select(inside[0].steps[0])));
}

/**
 * A wide wave shows the steps from the selected one on, or else from its first failure, and counts the others.
 * @param {App} app @param {Wave} wave @param {ReturnType<typeof waveList>} list
 */
function chipsOf(app, wave, list) {
  const { steps } = wave;
  if (steps.length <= ROWS) return steps.map((index) => stepChip(app, index));
  const selected = steps.indexOf(app.state.step);
  const failed = steps.findIndex((index) => app.state.replay.steps[index].status === "error");
  const from = clamp(selected < 0 ? failed : selected, 0, steps.length - ROWS + 1);
  const more = `+${(steps.length - ROWS + 1).toLocaleString("en")} more`;
  return [
    steps.slice(from, from + ROWS - 1).map((index) => stepChip(app, index)),
    h("button.more", { onclick: (event) => list.open(wave, elementOf(event)) }, more),
  ];
}

/**
 * Every step of a wide wave, failures first, in a list that floats above its column.
 * @param {App} app
 */
function waveList(app) {
  const element = h(".wave-list", { popover: "auto" });
  /** @type {ReturnType<typeof windowed>} */
  let rows;
  app.watch(["step"], () => rows?.redraw());
  /** @param {Wave} wave @param {Element} button */
  function open(wave, button) {
    const { steps } = app.state.replay;
    const failed = wave.steps.filter((index) => steps[index].status === "error");
    const all = [...failed, ...wave.steps.filter((index) => steps[index].status !== "error")];
    rows = windowed({ length: all.length, size: 25, render: (at) => stepChip(app, all[at]) });
    rows.element.style.height = `${Math.min(all.length, 11) * 25}px`;
    const facts = [`Wave ${wave.number}`, count(all.length, "step"), failed.length && `${failed.length} failed`];
    fill(element, h("p", facts.filter(Boolean).join(" · ")), rows.element);
    const { left, top } = button.closest(".wave").getBoundingClientRect();
    Object.assign(element.style, { left: `${clamp(left, 8, innerWidth - 268)}px`, bottom: `${innerHeight - top}px` });
    element.showPopover();
  }
  return { element, open };
}

/** @param {App} app @param {Wave} wave @param {string} when @param {ReturnType<typeof waveList>} list */
function waveColumn(app, wave, when, list) {
  const { lap } = wave;
  return h(
    ".wave",
    { "data-when": when },
    h(
      ".wave-head",
      { "data-tone": lap?.tone, "data-lap-starts": lap?.starts, title: lap && `The loop at ${lap.head}` },
      h("span", wave.number),
      lap?.starts && h("span.wave-lap", `lap ${lap.number}`),
    ),
    chipsOf(app, wave, list),
  );
}

/** @param {Column} column @param {string} when @param {() => void} onclick */
function foldColumn({ fold, from, laps }, when, onclick) {
  const title = `${count(laps, "lap")} of the loop at ${fold.head} took the same path. Click to unfold them.`;
  return h(
    ".wave",
    { "data-when": when },
    h(
      ".wave-head",
      { "data-tone": fold.tone, "data-lap-starts": true },
      h("span.wave-lap", `laps ${from}–${from + laps - 1}`),
    ),
    h("button.wave-fold", { "data-tone": fold.tone, title, onclick }, `${laps.toLocaleString("en")} alike`),
  );
}

/** @type {Panel} */
export const wavesPanel = {
  slot: "foot",
  when: ({ replay }) => replay.steps.length > 0,
  mount(app) {
    const { waves, steps } = app.state.replay;
    const order = stepOrder(app.state.replay);
    const widest = (/** @type {number} */ most, /** @type {Step} */ step, /** @type {number} */ index) => {
      const item = step.item == null ? 0 : `[${step.item}] `.length;
      const wide = step.node.match(/[\u2e80-\uffff]/g)?.length ?? 0;
      return Math.max(most, (step.node.length + wide + item) * 6.7 + (order.wavesIn(index) ? 46 : 24));
    };
    const heading = 60 + 14 * `${waves.at(-1).number}`.length; // Room for a wave's number beside its lap's.
    const size = clamp(Math.ceil(steps.reduce(widest, 0)), heading, 160);
    const rowsOf = (/** @type {number} */ index) =>
      order.placeOf(index).waves[order.placeOf(index).column].steps.length;
    const rows = order.all.reduce((most, index) => clamp(rowsOf(index), most, ROWS), 1);

    const [unfolded, list] = [new Set(), waveList(app)];
    /** @type {WavePlace} */
    let place;
    let columns = /** @type {Column[]} */ ([]);
    /** @param {number} index */
    function render(index) {
      const column = columns[index];
      const at = column.wave ?? column.start;
      const when = at === place.column ? "now" : at < place.column ? "past" : "later";
      if (!column.fold) return waveColumn(app, place.waves[at], when, list);
      return foldColumn(column, when, () => {
        unfolded.add(column.fold);
        draw();
      });
    }
    const strip = windowed({ length: 0, size, horizontal: true, render });
    strip.element.style.height = `${42 + rows * 25}px`;
    function foldAll() {
      unfolded.clear();
      follow();
    }
    const refold = h("button.more.refold", { onclick: foldAll }, "Fold laps");

    function draw() {
      place = order.placeOf(app.state.step);
      columns = columnsOf(place.waves, place.column, unfolded);
      refold.hidden = unfolded.size === 0;
      strip.redraw(columns.length);
    }
    function follow() {
      draw();
      strip.reveal(columns.findIndex((column) => column.wave === place.column));
    }
    app.watch(["step"], follow);
    return h(".waves", strip.element, refold, list.element);
  },
};
