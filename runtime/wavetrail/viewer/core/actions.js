// Shared by the forms that resume and fork a run. With the run's graph loaded, a form sends what was entered.
// Without it, the form shows the same as a command to copy.

/** @import { Action, App, State } from "../app.js" */
/** @import { NamedText } from "../types.js" */

import { fill, h, icon, prose } from "./dom.js";

export const VALUE_HINT = "A value is JSON, such as true, 3 or [1, 2], or else plain text.";

/**
 * Whether the open run can be given to `resume` or `fork`. One from a file is not in the store.
 * @param {State} state @param {"resume" | "fork"} verb
 */
export function canAct({ source, replay }, verb) {
  return Boolean(source?.run) && replay.can[verb];
}

/**
 * One word for a POSIX shell. What a terminal would act on, or would not show, is spelled as its bytes.
 * @param {string} text
 */
function shellWord(text) {
  if (/^[\w@%+:,./-][\w@%+=:,./-]*$/.test(text)) return text;
  const byte = (/** @type {number} */ value) => `\\x${value.toString(16).padStart(2, "0")}`;
  const spelled = (/** @type {string} */ unseen) =>
    `'$'${Array.from(new TextEncoder().encode(unseen), byte).join("")}''`;
  return `'${text.replaceAll("'", `'"'"'`).replace(/[\p{C}\u2028\u2029]+/gu, spelled)}'`;
}

/** @param {Action} action @param {string} store */
function commandFor({ verb, run, step, edit = [], answers = [] }, store) {
  const assignments = (/** @type {string} */ option, /** @type {NamedText[]} */ pairs) =>
    pairs.flatMap(([name, text]) => [option, `${name}=${text}`]);
  const words = [
    ...["wavetrail", verb, run, ...(verb === "fork" ? ["--step", `${step}`] : []), "--graph", "MODULE:NAME"],
    ...assignments("--edit", edit),
    ...assignments("--answer", answers),
    ...(store ? ["--store", store] : []),
  ];
  return words.map(shellWord).join(" ");
}

/** @param {string} command */
function commandBox(command) {
  const copy = h("button.button", { type: "button" }, "Copy");
  copy.onclick = () => navigator.clipboard.writeText(command).then(() => fill(copy, icon("check"), "Copied"));
  const advice =
    "`MODULE:NAME` is your graph, such as `app:graph`. To act from this page, give the dashboard the same `--graph`.";
  return [h(".command", h("pre.code", command), copy), h("p.muted", prose(advice))];
}

/**
 * Makes `form` act on the open run. `read()` gives `{verb, step, edit, answers}`, the last two as lists of names
 * and texts, and `ready()` whether there is enough to send. Returns the `button` and the `outcome` to place in it.
 * @param {App} app
 * @param {HTMLFormElement} form
 * @param {{label: string, read: () => Action, ready?: () => boolean, done?: () => void}} options
 */
export function actionForm(app, form, { label, read, ready = () => true, done }) {
  const { source, replay, library } = app.state;
  const action = () => ({ run: source.run, ...read() });
  const outcome = h(".outcome");
  const button = library.graphs?.includes(replay.run.name) && h("button.button.primary", label);
  let sending = false;
  function refresh() {
    if (button) button.disabled = sending || !ready();
    else fill(outcome, commandBox(commandFor(action(), library.store)));
  }
  form.addEventListener("input", refresh);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (!button || button.disabled) return;
    sending = true;
    refresh();
    const refusal = await app.request({ kind: "act", ...action() });
    sending = false;
    refresh();
    fill(outcome, refusal ? h("p.refusal", { role: "alert", "data-tone": "error" }, prose(refusal)) : null);
    if (!refusal) done?.();
  });
  refresh();
  return { button, outcome, refresh };
}
