// What the selected step did: its errors, its changes to the state, where it sent the run, and its spans.

/** @import { App, Panel } from "../app.js" */
/** @import { Exit, FieldHistory, NamedText, Span, Step, StepError } from "../types.js" */

import { canAct } from "../core/actions.js";
import { callGlimpse, callLink } from "../core/calls.js";
import { changeCard } from "../core/changes.js";
import { fill, h, icon, iconButton, prose, section } from "../core/dom.js";
import { folded, longText } from "../core/lists.js";
import { stepOrder } from "../core/order.js";
import { fieldLink, pairRows, stepLink, stepPlace, stepTitle } from "../core/values.js";

const DEGRADED = {
  fallback: "The node gave no result, so its fallback's was used.",
  default: "The router chose none of its routes, so its default was taken.",
};
/** @type {Partial<Record<Step["status"], string>>} */
const NO_CHANGES = { ok: "The state did not change.", running: "The step has not finished." };

/**
 * One error. Its traceback is shown at once only if the error ended the step.
 * @param {StepError} error @param {string} title @param {boolean} fatal
 */
function errorBlock(error, title, fatal) {
  const traceback = error.traceback && h("pre.code.traceback", longText(error.traceback, 30, 3000));
  return h(
    ".error",
    { "data-tone": fatal ? "error" : "warning" },
    h("p.error-title", title),
    h("p.error-message", h("b", `${error.type}: `), longText(error.message)),
    traceback ? (fatal ? traceback : h("details", h("summary.more", "Traceback"), traceback)) : null,
  );
}

/** @param {Step} step */
function failures({ errors = [], status }) {
  const block = (/** @type {[number, StepError]} */ [index, error]) => {
    const title = error.title || "Failed here";
    return errorBlock(error, title, status === "error" && index === errors.length - 1);
  };
  return errors.length > 0 && h(".section", folded([...errors.entries()].reverse(), block, 3));
}

/**
 * Says so if a later step overwrote what this one wrote.
 * @param {App} app @param {number} index
 */
function overwritten(app, index) {
  const fields = new Set(app.state.replay.steps[index].changes?.map((change) => change.field ?? change.path));
  const note = (/** @type {FieldHistory} */ { name, writes }) =>
    writes
      .filter((write) => write.step === index && write.lost)
      .map(({ by }) =>
        h("p.step-note", { "data-tone": "warning" }, [
          fieldLink(app, name),
          " was overwritten by ",
          stepLink(app, by),
          " before any step read it.",
        ]),
      );
  return app.state.replay.fields.filter((field) => field.lost && fields.has(field.name)).map(note);
}

/** @param {Exit} exit @param {boolean} taken */
function nextRow(exit, taken) {
  return h(
    ".next",
    { "data-taken": `${taken}`, title: taken ? "Taken" : "Not taken" },
    icon(taken ? "check" : "cross"),
    h("code.next-target", exit.target ?? "END"),
    h("code.next-condition", exit.condition),
  );
}

/** @param {App} app @param {Step} step */
function next(app, step) {
  const taken = (/** @type {Exit} */ exit) => step.edges?.includes(exit.edge) ?? false;
  const exits = app.state.replay.exits[step.exits].toSorted((a, b) => Number(taken(b)) - Number(taken(a)));
  const value = (/** @type {NamedText} */ [field, text]) =>
    h("code.chip", fieldLink(app, field), text !== null && ` = ${text}`);
  return section(
    "Next",
    folded(exits, (exit) => nextRow(exit, taken(exit)), 8),
    step.tested && h(".chips.tested", h("span.muted", "Decided by"), folded(step.tested, value, 8)),
  );
}

/** @param {App} app @param {string[]} fields */
function chips(app, fields) {
  return h(
    ".chips",
    folded(fields, (field) => fieldLink(app, field, ".chip"), 16),
  );
}

/** @param {App} app @param {Span} span */
function spanRow(app, span) {
  const { chat } = app.state.replay;
  const call = chat?.calls[span.call];
  const link = call && callLink(app, span.call, call.kind === "model" ? "Prompt" : "Open");
  const [left, width] = span.bar.map((percent) => `${percent}%`);
  const facts = [span.model, span.usage].filter(Boolean).join(" · ");
  const name = h("code.clip", { title: span.name }, span.name);
  const head = [
    h("span.span-name", span.kind !== "other" && h("span.span-kind", span.kind), name, link),
    h("span.span-track", h("i", { style: { left, width } })),
    h("span.span-time", span.duration),
    facts !== "" && h("span.span-facts", facts),
    span.error && h("span.span-error", longText(span.error, 3, 200)),
  ];
  const marks = { "data-kind": span.kind, style: { paddingLeft: `${Math.min(span.depth, 6) * 12}px` } };
  const row = span.attributes.length
    ? h("details", h("summary.span", { ...marks, title: "Show its attributes" }, head), pairRows(span.attributes))
    : h(".span", marks, head);
  const content = call && callGlimpse(chat, call);
  return [row, content && h("div", { style: marks.style }, content)];
}

/** @param {App} app @param {number} index */
function innerRow(app, index) {
  const step = app.state.replay.steps[index];
  const fields = [...new Set(step.changes?.map((change) => change.field ?? change.path))].join(", ");
  const status = step.status !== "ok" && h("span.pill", { "data-status": step.status }, step.status);
  return h(".inner-step", stepLink(app, index), status, h("code.clip.muted", fields), h("span.muted", step.duration));
}

/**
 * In a wave of several steps, moves between them.
 * @param {App} app @param {number[]} indices
 */
function siblings(app, indices) {
  const at = indices.indexOf(app.state.step);
  const move = (/** @type {number} */ by) => () => app.select(indices.at((at + by) % indices.length));
  return h(
    "span.siblings",
    iconButton("back", "Previous step in this wave", move(-1)),
    `${at + 1} of ${indices.length}`,
    iconButton("forward", "Next step in this wave", move(1)),
  );
}

/**
 * A fork starts with one of the run's own steps, so a step inside a subgraph offers the whole subgraph.
 * @param {App} app @param {number} index
 */
function rerunLink(app, index) {
  const { replay } = app.state;
  const [step] = stepOrder(replay).lineage(index);
  if (!canAct(app.state, "fork") || replay.steps[step].ahead) return null;
  const label = step === index ? "Re-run from here" : "Re-run its subgraph";
  return h("button.link.step-rerun", { onclick: () => app.set({ rerun: { step } }) }, icon("fork"), label);
}

/** @param {App} app @param {number} index */
function heading(app, index) {
  const { replay } = app.state;
  const step = replay.steps[index];
  const { waves, column } = stepOrder(replay).placeOf(index);
  const together = waves[column].steps;
  const facts = [stepPlace(replay, index), step.duration, step.delays];
  return h(
    ".step-head",
    h("h2.clip", { title: step.node }, stepTitle(step)),
    step.status !== "ok" && h("span.pill", { "data-status": step.status }, step.status),
    step.degraded && h("span.pill", { "data-tone": "warning" }, "degraded"),
    together.length > 1 && siblings(app, together),
    rerunLink(app, index),
    h(
      "p.step-facts",
      step.parent != null && ["in ", stepLink(app, step.parent), " · "],
      facts.filter(Boolean).join(" · "),
    ),
    step.models && h("p.step-facts", step.models),
  );
}

/** @param {App} app @param {number} index */
function describe(app, index) {
  const step = app.state.replay.steps[index];
  const nothing = NO_CHANGES[step.status] ?? "Nothing was written to the state.";
  const changes = step.changes ? folded(step.changes, (one) => changeCard(app, one), 20) : h("p.muted", nothing);
  const spanRows = (/** @type {Span[]} */ spans) => folded(spans, (span) => spanRow(app, span), 20);
  return [
    heading(app, index),
    step.degraded && h("p.step-note", { "data-tone": "warning" }, DEGRADED[step.degraded]),
    step.ahead && h("p.step-note", { "data-tone": "calm" }, "It ran ahead of its wave, which the run never reached."),
    step.notes?.map((note) => h("p.step-note", { "data-tone": "calm" }, prose(note))),
    failures(step),
    section("Changes", changes, overwritten(app, index)),
    step.rewrote && section("Written again, unchanged", chips(app, step.rewrote)),
    step.exits != null && next(app, step),
    step.reads && section("Read", chips(app, step.reads)),
    step.inner &&
      section(
        "Steps inside",
        folded(step.inner, (at) => innerRow(app, at), 12),
      ),
    step.spans && section("Spans inside", spanRows(step.spans)),
    step.before_rerun && section("Calls before it was run again", spanRows(step.before_rerun)),
  ];
}

/** @type {Panel} */
export const stepPanel = {
  slot: "inspector",
  title: "Step",
  // A workflow with calls and no node opens on its first call, and not on an empty tab.
  when: ({ replay }) => replay.steps.length > 0 || !replay.chat?.calls.length,
  mount(app) {
    const element = h(".sheet.step");
    app.watch(["step"], ({ step }) => {
      fill(element, step === null ? h("p.muted", "No node has run.") : describe(app, step));
      element.scrollTop = 0;
    });
    return element;
  },
};
