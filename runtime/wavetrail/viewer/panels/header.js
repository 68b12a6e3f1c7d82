// The run's name, how it ended, its size and cost, whose it is, and the ways to take it elsewhere.

/** @import { App, Child, Panel, State } from "../app.js" */
/** @import { RunHeading } from "../types.js" */

import { canAct } from "../core/actions.js";
import { clock, count, fill, h, icon, iconButton } from "../core/dom.js";
import { costPhrase, totalView, usageTable } from "../core/usage.js";

/** @param {App} app */
function live(app) {
  const element = h("span.live");
  const follow = h("button.link", { onclick: () => app.set({ following: true }) }, "Follow the latest step");
  app.watch(["following"], ({ following }) => fill(element, following ? "Following live" : follow));
  return element;
}

/** @param {State} state */
function traceLink({ library, replay }) {
  // An id of zeros is what OpenTelemetry gives when it is switched off.
  if (!library?.jaeger || !/^(?!0+$)[0-9a-f]+$/.test(replay.run.trace_id)) return null;
  const href = `${library.jaeger}/trace/${replay.run.trace_id}`;
  const title = "Open this run's trace in Jaeger, if it was exported there";
  return h("a.head-action", { href, title, target: "_blank", rel: "noreferrer" }, "Jaeger", icon("outside"));
}

/**
 * A trace may hold several runs.
 * @param {App} app
 */
function siblings(app) {
  const { run, siblings: runs = [] } = app.state.replay;
  const onchange = () => app.request({ kind: "pick", id: select.value });
  const option = (/** @type {RunHeading} */ { id, name }) =>
    h("option", { value: id, selected: id === run.id }, `${name} · ${id}`);
  const select = h("select.head-action", { "aria-label": "Run in this trace", onchange }, runs.map(option));
  return runs.length > 1 && select;
}

/** @param {App} app */
function downloads(app) {
  const item = (/** @type {string} */ format, /** @type {string} */ name, /** @type {string} */ purpose) => {
    const onclick = () => {
      menu.hidePopover();
      app.request({ kind: "download", format });
    };
    return h("button", { onclick }, h("b", name), h("span.muted", purpose));
  };
  const menu = h(
    ".head-menu",
    { popover: "auto" },
    item("json", "Snapshot (JSON)", "The whole record, to open or load again"),
    item("html", "Replay (HTML)", "One file for a bug report; needs no server"),
  );
  const button = h("button.head-action", icon("download"), "Download");
  button.popoverTargetElement = menu;
  return [button, menu];
}

/**
 * The run's cost, which opens its parts by model and by node.
 * @param {App} app
 */
function cost(app) {
  const { cost: spent } = app.state.replay;
  if (!spent) return null;
  const { phrase, total, models, nodes } = spent;
  const parts = h(
    ".sheet",
    totalView(spent),
    usageTable("By model", models, total),
    usageTable("By node", nodes, total),
  );
  const menu = h(".head-menu.cost-menu", { popover: "auto" }, parts);
  const onclick = () => {
    menu.style.left = `min(${button.getBoundingClientRect().left}px, 100vw - var(--width) - var(--s2))`;
  };
  const attributes = { title: `${total.text}\nShow it by model and by node`, onclick };
  const button = h("button.head-cost", attributes, costPhrase(phrase), icon("forward"));
  button.popoverTargetElement = menu;
  return [button, menu];
}

/**
 * The run's session and user. They lead to the transcript and to the user's runs, if there are other runs to show.
 * @param {App} app
 */
function owners(app) {
  const { source, library, replay } = app.state;
  const { session, user } = replay.run;
  /** @type {(kind: string, name: string, hint: string, changes: Partial<State> | false) => Child} */
  const owner = (kind, name, hint, changes) => [
    h("span", kind),
    changes
      ? h("button.link.clip", { title: `${name}\n${hint}`, onclick: () => app.set(changes) }, name)
      : h("span.head-owner.clip", { title: name }, name),
  ];
  const parts = [
    session && owner("session", session, "Read the whole session", Boolean(source?.run) && { stage: "Session" }),
    user && owner("user", user, "List this user's runs", Boolean(library) && { filter: { user } }),
  ];
  return (session || user) && h(".head-owners", parts);
}

/** @type {Panel} */
export const headerPanel = {
  slot: "head",
  mount(app) {
    const { library, source, replay } = app.state;
    const { run } = replay;
    const facts = [
      run.imported && "imported",
      count(run.waves, "wave"),
      count(run.steps, "step"),
      run.duration,
      clock(run.start_ms),
    ];
    const switchTheme = () => {
      const dark = app.state.theme ? app.state.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
      app.set({ theme: dark ? "light" : "dark" });
    };
    const name = source?.upload ?? source?.file ?? run.id;
    return h(
      "header.head",
      h("h1.clip", { title: run.name }, run.name),
      h("span.pill", { "data-status": run.status }, h("span.dot"), run.status),
      cost(app),
      h(".head-about", h(".head-facts.clip", facts.filter(Boolean).join("  ·  ")), owners(app)),
      run.status === "running" && source?.run && live(app),
      h("code.head-id.clip", { title: name }, name),
      canAct(app.state, "resume") &&
        h("button.head-action", { onclick: () => app.set({ rerun: {} }) }, icon("play"), "Resume"),
      siblings(app),
      traceLink(app.state),
      library && downloads(app),
      iconButton("theme", "Switch between light and dark", switchTheme),
    );
  },
};
