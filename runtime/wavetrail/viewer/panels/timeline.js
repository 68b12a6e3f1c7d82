// Where the time went: a lane for each node with its totals, or a row for each step and each span inside it.
// A lane is a few SVG paths however many steps it has, and only the rows in view are drawn.

/** @import { App, Attributes, Child, Panel, State } from "../app.js" */
/** @import { Bar, Interval, Replay, SpanBar, Step, Timeline, Usage } from "../types.js" */

import { clamp, elementOf, fill, h, iconButton, svg } from "../core/dom.js";
import { windowed } from "../core/lists.js";
import { costPhrase, tokensText, usageTitle } from "../core/usage.js";

const ROW = 24;
const UNITS = 1000;
const THINNEST = 4;

/** @typedef {{from: number, length: number, ticks: number[], steps: Step[]}} TimeWindow The part of the run in view. */
/** @typedef {{bars: Bar[], cells: (view: TimeWindow, chosen: number) => Child, inner?: boolean}} Row */

/**
 * Microseconds, to two or three figures, as the command line writes them.
 * @param {number} micros
 */
function durationText(micros) {
  if (micros < 999.5) return `${Math.round(micros)} µs`;
  if (micros < 9950) return `${(micros / 1e3).toFixed(1)} ms`;
  if (micros < 999_500) return `${Math.round(micros / 1e3)} ms`;
  if (micros < 59_950_000) return `${Number((micros / 1e6).toPrecision(3))} s`;
  const minutes = Math.floor(Math.round(micros / 1e6) / 60);
  if (minutes >= 60) return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  return `${minutes} min ${Math.round(micros / 1e6) % 60} s`;
}

/** @param {TimeWindow} view @param {number} time */
const across = (view, time) => ((time - view.from) / view.length) * UNITS;

/**
 * One path with a box for each stretch of time in view.
 * @param {string} name
 * @param {TimeWindow} view
 * @param {Interval[]} stretches
 * @param {number} top
 * @param {number} height
 */
function boxes(name, view, stretches, top, height) {
  const drawn = new Set();
  for (const { start, end } of stretches) {
    if (end < view.from || start > view.from + view.length) continue;
    const left = Math.round(clamp(across(view, start), 0, UNITS - THINNEST));
    const right = Math.round(clamp(across(view, end), left + THINNEST, UNITS));
    drawn.add(`M${left} ${top}H${right}v${height}H${left}z`);
  }
  return drawn.size > 0 && svg(`path.${name}`, { d: [...drawn].join("") });
}

/** @param {TimeWindow} view @param {...Child} paths */
function lane(view, ...paths) {
  const rules = view.ticks.map((tick) => `M${across(view, tick)} 0v${ROW}`).join("");
  const frame = { viewBox: `0 0 ${UNITS} ${ROW}`, preserveAspectRatio: "none" };
  return svg("svg.time-lane", frame, svg("path.time-rules", { d: rules }), paths);
}

/** @param {TimeWindow} view @param {Bar[]} bars @param {number} [chosen] */
function stepLane(view, bars, chosen) {
  const seen = (/** @type {Interval} */ { start, end }) => ((end - start) / view.length) * UNITS >= 1;
  const barriers = bars.map((bar) => bar.barrier).filter((barrier) => barrier && seen(barrier));
  const queues = bars.map((bar) => ({ start: bar.start - (bar.queue ?? 0), end: bar.start })).filter(seen);
  const only = (/** @type {(bar: Bar) => boolean} */ test) => bars.filter(test);
  return lane(
    view,
    boxes("time-barrier", view, barriers, 10, 4),
    boxes("time-queue", view, queues, 10, 4),
    boxes(
      "time-aside",
      view,
      only((bar) => !bar.critical),
      6,
      12,
    ),
    boxes(
      "time-critical",
      view,
      only((bar) => bar.critical),
      6,
      12,
    ),
    boxes(
      "time-failed",
      view,
      only((bar) => view.steps[bar.step].status === "error"),
      6,
      12,
    ),
    boxes(
      "time-chosen",
      view,
      only((bar) => bar.step === chosen),
      4,
      16,
    ),
  );
}

/**
 * The part of the run in view, with round times to mark on it.
 * @param {Replay} replay @param {number} from @param {number} length
 */
function viewOf({ timeline, steps }, from, length) {
  const power = 10 ** Math.floor(Math.log10(length / 6));
  const gap = power * [1, 2, 5, 10].find((factor) => length / (power * factor) <= 6);
  from = clamp(from, 0, timeline.duration - length);
  const ticks = [];
  for (let tick = Math.ceil(from / gap) * gap; tick < from + length * 0.88; tick += gap) ticks.push(tick);
  return { from, length, ticks, steps };
}

/** @param {TimeWindow} view @param {number} tick */
function tickText(view, tick) {
  const [unit, size] = view.from + view.length < 1e6 ? ["ms", 1e3] : ["s", 1e6];
  return tick ? `${Number((tick / size).toFixed(6)).toLocaleString("en", { maximumFractionDigits: 6 })} ${unit}` : "0";
}

/** @param {Replay} replay @param {Bar} bar */
function tooltip({ steps }, bar) {
  const lines = [`${steps[bar.step].node}, wave ${steps[bar.step].wave}: ${durationText(bar.end - bar.start)}`];
  const { barrier, queue } = bar;
  if (barrier) lines.push(`Waited ${durationText(barrier.end - barrier.start)} for ${steps[barrier.for].node}`);
  if (queue) lines.push(`Queued for ${durationText(queue)}`);
  return lines.join("\n");
}

/** @param {string} text */
const cell = (text) => h("span.time-cell", text);
/** @param {number} micros */
const waitCell = (micros) => h("span.time-cell.time-waited", micros >= 1000 ? durationText(micros) : "");
/** @param {Usage} [usage] */
function usageCells(usage) {
  const title = usage && usageTitle(usage);
  return [
    h("span.time-cell.time-tokens", { title }, tokensText(usage)),
    h("span.time-cell.time-cost", { title }, usage?.cost),
  ];
}

/** @param {string} text */
function nameCell(text, depth = 0) {
  return h("span.time-name.clip", { title: text, style: { paddingLeft: `${Math.min(depth, 4) * 10}px` } }, text);
}

/**
 * A row for the calls of no listed step, so that the rows add up to the run.
 * @param {Timeline["stepless"][number]} calls
 * @returns {Row}
 */
function steplessRow({ name, usage, spans }) {
  const cells = (/** @type {TimeWindow} */ view) => [
    nameCell(name),
    lane(view, boxes("time-span", view, spans, 9, 6)),
    [cell(""), cell(""), waitCell(0)],
    usageCells(usage),
  ];
  return { bars: [], cells };
}

/**
 * Each view has column titles and rows. A row has the `bars` that it stands for, and draws its cells.
 * @type {Record<State["timeView"], (replay: Replay) => {rows: Row[], titles: string[]}>}
 */
const VIEWS = {
  "By node"({ timeline }) {
    const rows = timeline.nodes.map((node) => {
      const bars = /** @type {Bar[]} */ ([]);
      const cells = (/** @type {TimeWindow} */ view, /** @type {number} */ chosen) => [
        nameCell(bars.length > 1 ? `${node.title} ×${bars.length.toLocaleString("en")}` : node.title),
        stepLane(view, bars, chosen),
        cell(durationText(node.running)),
        h("span.time-cell.time-share", node.share),
        waitCell(node.waiting),
        usageCells(node.usage),
      ];
      return { bars, cells };
    });
    for (const bar of timeline.bars) rows[bar.node].bars.push(bar);
    return { rows: [...rows, ...timeline.stepless.map(steplessRow)], titles: ["Node", "Time", "Of run"] };
  },

  "By step"({ timeline, steps }) {
    /** @type {(index: number) => number} */
    const depthOf = (index) => (steps[index].parent == null ? 0 : depthOf(steps[index].parent) + 1);
    /** @type {(bar: Bar) => Row["cells"]} */
    const stepRow = (bar) => (view) => [
      nameCell(steps[bar.step].node, depthOf(bar.step)),
      stepLane(view, [bar]),
      cell(durationText(bar.end - bar.start)),
      cell(`${steps[bar.step].wave}`),
      waitCell((bar.queue ?? 0) + (bar.barrier ? bar.barrier.end - bar.barrier.start : 0)),
      usageCells(bar.usage),
    ];
    /** @type {(depth: number, span: SpanBar) => Row["cells"]} */
    const spanRow = (depth, span) => (view) => [
      nameCell(span.name, depth + 1 + (span.depth ?? 0)),
      lane(view, boxes(span.failed ? "time-failed" : "time-span", view, [span], 9, 6)),
      cell(durationText(span.end - span.start)),
      cell(""),
      waitCell(0),
      usageCells(span.usage),
    ];
    const rows = timeline.bars.flatMap((bar) => [
      { bars: [bar], cells: stepRow(bar) },
      ...(bar.spans ?? []).map((span) => ({ bars: [bar], cells: spanRow(depthOf(bar.step), span), inner: true })),
    ]);
    const stepless = timeline.stepless.flatMap((calls) => [
      steplessRow(calls),
      ...calls.spans.map((span) => /** @type {Row} */ ({ bars: [], cells: spanRow(0, span), inner: true })),
    ]);
    return { rows: [...rows, ...stepless], titles: ["Step", "Time", "Wave"] };
  },
};

/** @param {Replay} replay */
function summary({ timeline: { duration, between, queued }, cost }) {
  const tokens = cost?.total.tokens ?? [];
  const large = (/** @type {number} */ micros) => micros >= duration / 20;
  const facts = [
    large(queued) && `${durationText(queued)} queued`,
    large(between) && `${durationText(between)} between steps`,
    tokens.some(Boolean) && `${tokens[0].toLocaleString("en")} tokens in, ${tokens[1].toLocaleString("en")} out`,
    cost && costPhrase(cost.phrase),
  ];
  return h(
    ".time-summary",
    h("strong", durationText(duration)),
    facts.filter(Boolean).map((fact) => ` · ${fact}`),
  );
}

/** @param {Replay} replay */
function legend({ timeline: { bars }, cost }) {
  const key = (/** @type {string} */ name, /** @type {string} */ text) => h("span.time-key", h(`i.${name}`), text);
  return h(
    ".time-legend",
    key("time-critical", "critical path"),
    bars.some((bar) => !bar.critical) && key("time-aside", "off the path"),
    bars.some((bar) => bar.barrier) && key("time-barrier", "barrier wait"),
    bars.some((bar) => bar.queue) && key("time-queue", "queue"),
    cost && h("span", "tokens in → out"),
  );
}

/** @param {App} app */
function mountTimeline(app) {
  const { replay } = app.state;
  const { timeline } = replay;
  const head = h(".time-row.time-head");
  const modes = h(".time-modes");
  let rows = /** @type {Row[]} */ ([]);
  let titles = /** @type {string[]} */ ([]);
  /** @type {TimeWindow} */
  let view;

  /**
   * The row's step that is nearest to the pointer, or its longest if the pointer is not over the lane.
   * @param {Row} row @param {MouseEvent} event
   */
  function barAt({ bars }, event) {
    const box = elementOf(event, "target").closest(".time-lane")?.getBoundingClientRect();
    const time = box && view.from + ((event.clientX - box.left) / box.width) * view.length;
    const from = (/** @type {Bar} */ bar) => bar.barrier?.start ?? bar.start - (bar.queue ?? 0);
    const distance = (/** @type {Bar} */ bar) =>
      box ? Math.max(from(bar) - time, time - bar.end) : bar.start - bar.end;
    return bars.reduce((best, bar) => (distance(bar) < distance(best) ? bar : best));
  }

  const holdsChosen = (/** @type {Row} */ row) => !row.inner && row.bars.some((bar) => bar.step === app.state.step);
  /** @param {number} index */
  function render(index) {
    const row = rows[index];
    const classes = `.time-row${row.inner ? ".time-inner" : ""}`;
    if (!row.bars.length) return h(classes, row.cells(view, app.state.step));
    /** @type {Attributes} */
    const attributes = {
      "aria-current": holdsChosen(row) && "true",
      onclick: (event) => app.select(barAt(row, event).step),
      onpointermove: (event) => elementOf(event).setAttribute("title", tooltip(replay, barAt(row, event))),
    };
    return h(`button${classes}`, attributes, row.cells(view, app.state.step));
  }
  const list = windowed({ length: 0, size: ROW, render });

  /** @param {number} from @param {number} length */
  function look(from, length) {
    app.set({ timeWindow: { run: replay.run.id, from, length: length < timeline.duration ? length : null } });
  }
  const chosenBar = () => timeline.bars.find((bar) => bar.step === app.state.step);
  /** @param {number} factor */
  function zoom(factor, about = chosenBar()?.start ?? view.from) {
    const length = Math.max(view.length * factor, 20);
    look(about - (about - view.from) * (length / view.length), length);
  }
  /** @param {WheelEvent} event */
  function onwheel(event) {
    const box = head.querySelector(".time-axis").getBoundingClientRect();
    const pinch = event.ctrlKey || event.metaKey;
    if (!pinch && Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
    event.preventDefault();
    const about = view.from + clamp((event.clientX - box.left) / box.width, 0, 1) * view.length;
    if (pinch) zoom(Math.exp(event.deltaY / 200), about);
    else look(view.from + (event.deltaX / box.width) * view.length, view.length);
  }

  /** @param {State} state */
  function draw({ timeWindow }) {
    const zoomed = timeWindow?.run === replay.run.id && timeWindow.length;
    view = zoomed ? viewOf(replay, timeWindow.from, timeWindow.length) : viewOf(replay, 0, timeline.duration);
    const tick = (/** @type {number} */ time) =>
      h("span", { style: { left: `${across(view, time) / 10}%` } }, tickText(view, time));
    const [first, ...rest] = titles;
    const optional = [
      h("span.time-cell.time-waited", "Waited"),
      h("span.time-cell.time-tokens", "Tokens"),
      h("span.time-cell.time-cost", "Cost"),
    ];
    fill(
      head,
      h("span", first),
      h(".time-axis", view.ticks.map(tick)),
      rest.map((title) => cell(title)),
      optional,
    );
    list.redraw(rows.length);
  }

  function follow() {
    const bar = chosenBar();
    const outside = bar && (bar.end < view.from || bar.start > view.from + view.length);
    if (outside) look(bar.start - view.length / 2, view.length);
    list.redraw();
    list.reveal(Math.max(rows.findIndex(holdsChosen), 0));
  }

  app.watch(["timeView"], ({ timeView = "By node" }) => {
    const mode = (/** @type {State["timeView"]} */ name) =>
      h("button", { "aria-pressed": `${name === timeView}`, onclick: () => app.set({ timeView: name }) }, name);
    fill(modes, /** @type {State["timeView"][]} */ (Object.keys(VIEWS)).map(mode));
    ({ rows, titles } = VIEWS[timeView](replay));
  });
  app.watch(["timeView", "timeWindow"], draw);
  app.watch(["timeView", "step"], follow);

  const tools = h(
    ".time-tools",
    modes,
    iconButton("minus", "Zoom out", () => zoom(3)),
    iconButton("plus", "Zoom in", () => zoom(1 / 3)),
    iconButton("fit", "Show the whole run", () => look(0, timeline.duration)),
  );
  const columns = {
    "data-tokens": Boolean(replay.cost),
    "data-waits": timeline.nodes.some((node) => node.waiting >= 1000),
  };
  const top = h(".time-top", summary(replay), tools);
  return h(".timeline", { ...columns, onwheel }, top, head, list.element, legend(replay));
}

/** @type {Panel} */
export const timelinePanel = {
  slot: "stage",
  title: "Timeline",
  when: ({ replay }) => Boolean(replay.timeline),
  mount: mountTimeline,
};
