// The run as a whole: the state it ended with, the state it began with, what people gave it, and its ids.

/** @import { Panel } from "../app.js" */

import { h, section } from "../core/dom.js";
import { stateBefore, stateRows } from "../core/states.js";
import { pairRows } from "../core/values.js";

/** @type {Panel} */
export const runPanel = {
  slot: "inspector",
  title: "Run",
  mount(app) {
    const { replay } = app.state;
    const { run, supplied } = replay;
    const ids = Object.entries({ run: run.id, trace: run.trace_id, ...(run.parent && { parent: run.parent }) });
    return h(
      ".sheet",
      section(run.status === "completed" ? "Result" : "Last state", stateRows(app, stateBefore(replay, null))),
      section("Input", stateRows(app, replay.input)),
      supplied.map(([title, values]) => section(title, h(".state", pairRows(values)))),
      run.tags.length > 0 && section("Tags", h(".state", pairRows(run.tags))),
      section("Ids", h(".state", pairRows(ids))),
    );
  },
};
