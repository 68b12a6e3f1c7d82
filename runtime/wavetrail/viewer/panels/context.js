// What filled the context: a bar for each model call's input tokens, and the parts and largest messages of one.

/** @import { App, Panel } from "../app.js" */
/** @import { Chat, ContextUse, MessagePart } from "../types.js" */

import { modelCalls, openCall, promptRows, SHARES, selectedCall, toolNames } from "../core/calls.js";
import { clamp, count, fill, h, section, svg } from "../core/dom.js";

const [LEFT, TOP, PLOT, AXIS, STRIP] = [44, 16, 150, 18, 22];
const WIDEST_SLOT = 120;
const heightOf = (/** @type {boolean} */ cached) => TOP + PLOT + AXIS + (cached ? STRIP + 4 : 0);
const number = (/** @type {number} */ value) => value.toLocaleString("en");
const compact = (/** @type {number} */ value) =>
  value.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });
const percent = (/** @type {number} */ part, /** @type {number} */ whole) =>
  `${Math.round((100 * part) / (whole || 1))}%`;

/**
 * The smallest of 1, 2, 5, 10, 20… that is at least `least`.
 * @param {number} least
 */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= least);
}

/**
 * The chart, with one path for each colour however many calls there are.
 * @param {Chat} chat @param {number[]} shown @param {number} width
 * @param {boolean} cached Whether the cached shares are drawn below.
 */
function drawChart(chat, shown, width, cached) {
  const uses = shown.map((at) => chat.calls[at].context);
  const slot = Math.min((width - LEFT) / shown.length, WIDEST_SLOT);
  const bar = slot < 5 ? slot : slot * 0.76;
  const most = uses.reduce((high, use) => Math.max(high, use.tokens), 1);
  const tick = roundStep(most / 4);
  const [base, right] = [TOP + PLOT, LEFT + slot * shown.length];
  const y = (/** @type {number} */ tokens) => base - (PLOT * tokens) / most;
  const middle = (/** @type {number} */ at) => LEFT + slot * (at + 0.5);
  /** @type {(at: number, top: number, bottom: number) => string} */
  const box = (at, top, bottom) => `M${middle(at) - bar / 2} ${top}h${bar}V${bottom}h${-bar}z`;
  /** @param {string} share @param {(use: ContextUse, at: number) => string} shape */
  const layer = (share, shape) => svg("path.bars", { "data-share": share, d: uses.map(shape).join("") });
  const stacked = (/** @type {number} */ part) =>
    layer(SHARES[part], ({ split }, at) => {
      const below = split?.slice(0, part).reduce((sum, tokens) => sum + tokens, 0);
      return split ? box(at, y(below + split[part]), y(below)) : "";
    });
  /** @type {(x: number, y: number, anchor: string, text: string) => Element} */
  const label = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);
  const ticks = Array.from({ length: Math.floor(most / tick) + 1 }, (_, at) => at * tick);
  const every = roundStep(52 / slot);
  const floor = heightOf(cached);
  const cursor = (/** @type {string} */ kind) =>
    svg(`rect.${kind}`, { y: 0, height: slot < 5 ? base : floor, width: Math.max(slot, 2), x: -99 });
  const cursors = { chosen: cursor("chosen"), pointed: cursor("pointed") };
  const failed = (/** @type {number} */ call, /** @type {number} */ at) =>
    chat.calls[call].error != null && svg("circle.failed", { cx: middle(at), cy: base, r: 3.5 });
  const element = svg(
    "svg.context-chart",
    {
      width,
      height: floor,
      role: "img",
      "aria-label": `Input tokens of ${count(shown.length, "model call")}`,
      "data-thin": slot < 5,
    },
    ticks.map((tokens) => [
      svg("path.rule", { d: `M${LEFT} ${y(tokens)}H${right}` }),
      label(LEFT - 6, y(tokens) + 4, "end", compact(tokens)),
    ]),
    slot >= 5 && Object.values(cursors),
    [...SHARES.keys()].map(stacked),
    layer("Not recorded", ({ split, tokens }, at) => (split ? "" : box(at, y(tokens), base))),
    slot >= 40 &&
      uses.map(({ tokens }, at) => tokens > 0 && label(middle(at), y(tokens) - 4, "middle", compact(tokens))),
    shown.map(
      (call, at) =>
        at % every === 0 &&
        middle(at) < width - 12 &&
        label(middle(at), base + 14, "middle", slot >= 52 ? `call ${call}` : `${call}`),
    ),
    shown.map(failed),
    cached && [
      label(LEFT - 6, floor - 7, "end", "cached"),
      layer("Not cached", (_, at) => box(at, floor - STRIP, floor)),
      layer("Cached", (use, at) => box(at, floor - (STRIP * use.cached) / (use.tokens || 1), floor)),
    ],
    slot < 5 && Object.values(cursors),
  );
  return {
    element,
    /** The call under a pointer. @param {MouseEvent} event */
    callAt(event) {
      const at = Math.floor((event.clientX - element.getBoundingClientRect().left - LEFT) / slot);
      return shown[clamp(at, 0, shown.length - 1)];
    },
    /** @param {keyof typeof cursors} kind @param {number} [call] */
    point(kind, call) {
      cursors[kind].setAttribute("x", `${shown.includes(call) ? LEFT + slot * shown.indexOf(call) : -999}`);
    },
  };
}

/**
 * One call's numbers, which are also the chart's key.
 * @param {Chat} chat @param {number} at
 */
function breakdown(chat, at) {
  const { name, error, context } = chat.calls[at];
  const { tokens, split, cached, guessed } = context;
  const share = (/** @type {string} */ title, /** @type {string} */ amount, /** @type {number} */ part) =>
    h(
      ".context-share",
      h("span", h("i", { "data-share": title }), title),
      h("span", h("b", amount), ` · ${percent(part, tokens)}`),
    );
  const total = !tokens
    ? "no tokens reported"
    : guessed
      ? `about ${number(tokens)} tokens, none reported`
      : count(tokens, "input token");
  return [
    h("p.clip", h("b", `Call ${at}`), ` · ${total} · ${name}`, error != null && h("span.context-failed", " · failed")),
    h(
      ".shares",
      split
        ? SHARES.map((title, part) => share(title, `~${number(split[part])}`, split[part]))
        : share("Not recorded", number(tokens), tokens),
      cached > 0 && share("Cached", number(cached), cached),
    ),
  ];
}

/** @param {MessagePart} part @returns {string} */
function glimpse(part) {
  if (part.type === "tool_result") return part.parts.map(glimpse).join(" ");
  return part.type === "tool_call" ? `${part.name}(…)` : part.text.slice(0, 160);
}

/** @param {App} app @param {number} at */
function largestMessages(app, at) {
  const { chat } = app.state.replay;
  const { largest } = chat.calls[at].context;
  if (!largest.length) return null;
  const rows = promptRows(chat, at).filter((row) => row.change !== "dropped");
  const names = toolNames(chat, rows);
  const row = (/** @type {[number, number]} */ [position, tokens]) => {
    const { role, parts } = chat.messages[rows[position].message];
    const who = (parts[0]?.type === "tool_result" && names.get(parts[0].id)) || role;
    const cells = [
      h("span.faint", `[${position}]`),
      h("code.clip", who),
      h("span.clip.muted", parts.map(glimpse).join(" ")),
    ];
    return h("button.largest", { onclick: () => openCall(app, at, position) }, cells, h("span", `~${number(tokens)}`));
  };
  return section(`Largest messages of call ${at}`, h("div", largest.map(row)));
}

/** @type {Panel} */
export const contextPanel = {
  slot: "stage",
  title: "Context",
  when: ({ replay }) => replay.chat?.calls.some((call) => call.context?.tokens) ?? false,
  mount(app) {
    const { chat } = app.state.replay;
    const models = modelCalls(chat);
    const speakers = [...new Set(models.map((at) => chat.calls[at].speaker))];
    const [numbers, largest] = [h(".breakdown"), h("div")];
    /** @type {ReturnType<typeof drawChart>} */
    let chart;
    const selected = () => {
      const at = selectedCall(app.state);
      return models.findLast((model) => model <= at) ?? models[0];
    };
    /** @param {number} [at] */
    function point(at) {
      chart?.point("pointed", at);
      chart?.point("chosen", selected());
      fill(numbers, breakdown(chat, at ?? selected()));
    }
    const cached = models.some((at) => chat.calls[at].context.cached);
    const frame = h(".context-frame", {
      style: { height: `${heightOf(cached)}px` },
      onpointermove: (event) => point(chart?.callAt(event)),
      onpointerleave: () => point(),
      onclick: (event) => openCall(app, chart.callAt(event)),
    });
    function draw() {
      const own = models.filter((at) => chat.calls[at].speaker === app.state.speaker);
      if (!frame.clientWidth) return;
      chart = drawChart(chat, own.length ? own : models, frame.clientWidth, cached);
      fill(frame, chart.element);
      point();
    }
    new ResizeObserver(draw).observe(frame);
    app.watch(["speaker"], draw);
    app.watch(["step", "call"], () => {
      point();
      fill(largest, largestMessages(app, selected()));
    });
    const option = (/** @type {string} */ one) =>
      h("option", { value: one, selected: one === app.state.speaker }, one || "Outside any step");
    const onchange = () => app.set({ speaker: chooser.selectedIndex ? chooser.value : undefined });
    const chooser = h(
      "select.input",
      { "aria-label": "Calls of", onchange },
      h("option", "All nodes"),
      speakers.map(option),
    );
    const note = h("span.faint.clip", "The split is an estimate, by size.");
    const title = h(".context-head", h("h3", "Input tokens by call"), note, speakers.length > 1 && chooser);
    return h(".sheet.context", h("section.section", title, frame, numbers), largest);
  },
};
