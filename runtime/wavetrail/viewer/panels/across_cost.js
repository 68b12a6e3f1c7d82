// What many runs cost, by model, user, session and run. It is part of the Across runs tab.

/** @import { App } from "../app.js" */
/** @import { AcrossCost, CostGroup } from "../types.js" */

import { count, h } from "../core/dom.js";
import { folded } from "../core/lists.js";
import { shareBar, tokensText, totalView, usageTable, usageTitle } from "../core/usage.js";

const HINTS = {
  user: "Add up only this user's runs",
  session: "Open this session",
  run: "Open this run",
};

/** @param {App} app @param {AcrossCost} cost @param {keyof AcrossCost["by"]} kind */
function groupTable(app, cost, kind) {
  const follow = async (/** @type {CostGroup} */ { name, example }) => {
    if (kind === "user") return app.set({ filter: { ...app.state.filter, user: name } });
    await app.request({ kind: "run", id: example });
    if (app.state.source.run === example) app.set({ stage: kind === "session" ? "Session" : undefined });
  };
  const row = (/** @type {CostGroup} */ group) => {
    const { name, preview, runs, usage, example } = group;
    const title = [name, preview, usageTitle(usage), example && HINTS[kind]].filter(Boolean).join("\n");
    const label = kind === "run" && preview ? preview : [name, preview && h("span.faint", `  ${preview}`)];
    return h(
      example ? "button.usage-row" : ".usage-row",
      { title, onclick: example && (() => follow(group)) },
      h(example ? "span.clip" : "span.clip.muted", label),
      h("span.muted", (kind === "run" ? usage.calls : runs).toLocaleString("en")),
      h("span.muted", tokensText(usage)),
      h("span.usage-cost", usage.cost),
      shareBar(usage, cost.total),
    );
  };
  const title = `By ${kind}`;
  const columns = [kind === "run" ? "Calls" : "Runs", "Tokens", "Cost"].map((name) => h("span", name));
  const head = h(".usage-row.usage-head", h("h3", title), columns);
  const groups = cost.by[kind];
  return groups.length > 0 && h(".usage-table", { role: "group", "aria-label": title }, head, folded(groups, row, 8));
}

/** @param {App} app @param {AcrossCost} cost */
export function acrossCost(app, cost) {
  const { runs, forks, median, total } = cost;
  const facts = [
    `${count(total.calls, "model call")} in ${count(runs, "run")}${forks ? `, with ${count(forks, "fork")}` : ""}`,
    median && runs > 1 && `median ${median} a run`,
  ];
  return h(
    ".sheet.across-cost",
    totalView(cost, facts.filter(Boolean).join(" · ")),
    h(
      ".across-tables",
      usageTable("By model", cost.models, total),
      groupTable(app, cost, "user"),
      groupTable(app, cost, "session"),
      groupTable(app, cost, "run"),
    ),
  );
}
