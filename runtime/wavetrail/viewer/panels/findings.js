// What went wrong, at the top: a request that failed, the run's error, and each finding with its fix.

/** @import { App, Panel } from "../app.js" */
/** @import { Alert } from "../types.js" */

import { elementOf, fill, h, icon, iconButton, prose } from "../core/dom.js";
import { folded, longText } from "../core/lists.js";

/**
 * One alert. With `brief`, its fix is behind a button, so that many findings leave room for the run.
 * @param {App} app @param {Alert} alert
 */
function alertRow(app, { tone, label, message, fix, step, stage, whole, traceback }, brief = false) {
  const target = app.state.replay?.steps[step];
  const link = target && [h("span.clip", target.node), ` · wave ${target.wave}`, icon("forward")];
  const advice = fix && h("p.alert-fix", { hidden: brief }, prose(fix));
  const frames = traceback && h("pre.code.traceback", longText(traceback, 12, 3000));
  /** @param {Event} event */
  function toggle(event) {
    advice.hidden = !advice.hidden;
    elementOf(event).setAttribute("aria-expanded", `${!advice.hidden}`);
  }
  function open() {
    app.select(step);
    if (stage) app.set({ stage });
  }
  return h(
    ".alert",
    { "data-tone": tone },
    h("span.alert-label", icon(tone === "calm" ? "clock" : tone), label),
    h(".alert-text", fix || whole ? [h("p", prose(message)), advice] : longText(message, 3, 400), frames),
    fix && brief && h("button.alert-toggle", { "aria-expanded": "false", onclick: toggle }, "Fix"),
    link && h("button.link", { onclick: open }, link),
  );
}

/** @type {Panel} */
export const noticePanel = {
  slot: "alerts",
  mount(app) {
    const element = h(".notice", { role: "alert" });
    app.watch(["notice"], ({ notice }) => {
      const row = notice ? alertRow(app, { tone: "error", label: "Cannot open", message: notice }) : null;
      row?.append(iconButton("cross", "Dismiss", () => app.set({ notice: null })));
      fill(element, row);
    });
    return element;
  },
};

/** @type {Panel} */
export const findingsPanel = {
  slot: "alerts",
  when: ({ replay }) => replay !== null,
  mount(app) {
    const { alerts } = app.state.replay;
    const many = alerts.length > 2;
    const row = (/** @type {Alert} */ one) => alertRow(app, one, many && one !== alerts[0]);
    return h(".findings", { "data-many": many }, folded(alerts, row, alerts.length > 4 ? 3 : 4));
  },
};
