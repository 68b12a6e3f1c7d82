// At the top: the questions that a paused run waits on, each with a place for its answer, and a fork's parent.

/** @import { Action, App, Child, Panel } from "../app.js" */
/** @import { NamedText, Question } from "../types.js" */

import { actionForm, canAct } from "../core/actions.js";
import { count, fill, h, icon, prose } from "../core/dom.js";
import { longText } from "../core/lists.js";

/** Unsent answers, by run and question, so that a redraw keeps a half-written answer, and never moves it to another question. */
const drafts = new Map();

/** @param {Question} question @param {Child} [input] */
function questionRow({ label, text }, input) {
  return h(".question", h(".question-text", longText(text, 8, 1200)), h("code.faint", label), input);
}

/** @param {HTMLFormElement} form @param {string} key @param {string} hint */
function answerBox(form, key, hint) {
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  };
  const oninput = () => drafts.set(key, box.value);
  const placeholder = hint || "Your answer: text, or JSON such as true";
  const box = h("textarea.input", { rows: 1, placeholder, "aria-label": "Answer", onkeydown, oninput });
  box.value = drafts.get(key) ?? "";
  return box;
}

/** @param {App} app @param {HTMLFormElement} form @param {Question[]} questions */
function answerForm(app, form, questions) {
  const boxes = questions.map(({ id, hint }) => answerBox(form, JSON.stringify([app.state.source.run, id]), hint));
  const answers = () =>
    questions.map(({ id }, at) => /** @type {NamedText} */ ([id, boxes[at].value])).filter(([, text]) => text.trim());
  // Until something is typed, a command shows where the answers go.
  /** @type {NamedText[]} */
  const blanks = questions.map(({ id }) => [id, "VALUE"]);
  const ready = () => answers().length > 0;
  /** @type {() => Action} */
  const read = () => ({ verb: "resume", answers: ready() ? answers() : blanks });
  const { button, outcome } = actionForm(app, form, { label: "Answer and resume", read, ready });
  const row = (/** @type {Question} */ question, /** @type {number} */ at) =>
    questionRow(question, h(".answer", boxes[at], at === boxes.length - 1 && button));
  return [questions.map(row), outcome];
}

/** @type {Panel} */
export const questionsPanel = {
  slot: "alerts",
  when: ({ replay }) => replay?.questions.length > 0,
  mount(app) {
    const { questions } = app.state.replay;
    const form = h("form.alert-text.questions");
    fill(
      form,
      canAct(app.state, "resume") ? answerForm(app, form, questions) : questions.map((one) => questionRow(one)),
    );
    const label = questions.length > 1 ? count(questions.length, "question") : "Question";
    return h(".alert", { "data-tone": "calm" }, h("span.alert-label", icon("pause"), label), form);
  },
};

/** @type {Panel} */
export const forkPanel = {
  slot: "alerts",
  when: ({ replay }) => Boolean(replay?.fork),
  mount(app) {
    const { parent: id, origin } = app.state.replay.fork;
    const compare = () => app.request({ kind: "compare", id }).then(() => app.set({ stage: "Compare" }));
    const links = [
      h("button.link", { onclick: () => app.request({ kind: "run", id }) }, "Open the parent"),
      h("button.link", { onclick: compare }, "Compare with it"),
    ];
    const text = h("p.alert-text", prose(`It starts from ${origin}.`));
    return h(
      ".alert.origin",
      { "data-tone": "plain" },
      h("span.alert-label", icon("fork"), "Fork"),
      text,
      app.state.library && links,
    );
  },
};
