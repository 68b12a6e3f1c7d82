// What the page says when no run is open.

/** @import { Panel } from "../app.js" */

import { fill, h, section } from "../core/dom.js";

const PROGRAM = `from wavetrail import Graph

graph = Graph("hello").add_node("greet", lambda state: {"text": "Hello"})
graph.run({})`;

/** @type {Panel} */
export const welcomePanel = {
  slot: "empty",
  mount(app) {
    const element = h(".welcome");
    app.watch(["library"], ({ library }) => {
      if (library.runs.length)
        return fill(element, h("h1", "Pick a run"), h("p", "Choose one from the list, or open a snapshot."));
      return fill(
        element,
        h("h1", "No runs yet"),
        h("p", "Runs show up here once they are recorded in ", h("code", library.location), "."),
        section("Record the demo", h("pre.code", "wavetrail demo")),
        section("Or run a graph of your own", h("pre.code", PROGRAM)),
        h("p", "To replay a snapshot from elsewhere, drop its JSON file on this page."),
      );
    });
    return element;
  },
};
