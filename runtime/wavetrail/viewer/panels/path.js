// The graph with the path taken. Moving through the run only changes attributes, unless it opens a subgraph.

/** @import { DiagramMemory, Panel, StepOrder } from "../app.js" */
/** @import { Box, Diagram, DiagramNode } from "../types.js" */

import { diagramLegend, drawDiagram } from "../core/diagram.js";
import { fill } from "../core/dom.js";
import { stepOrder } from "../core/order.js";

/** @typedef {Pick<DiagramNode, "steps" | "failed">} Clickable A node, or one of the tools in its box. */

// The folds and the camera outlast a change of tab, and the updates of a run in progress.
/** @type {DiagramMemory & {run?: string}} */
let remembered = {};

/**
 * A click selects the node's latest step so far. More clicks go on through its steps.
 * @param {Clickable} node @param {number} current @param {StepOrder} order
 */
function stepFor(node, current, { rank }) {
  const at = node.steps.indexOf(current);
  if (at >= 0) return node.steps[(at + 1) % node.steps.length];
  return node.failed ?? node.steps.findLast((step) => rank[step] < rank[current]) ?? node.steps[0];
}

/**
 * The keys of the subgraphs that a step is inside.
 * @param {Diagram} diagram @param {number[]} lineage
 * @returns {string[]}
 */
function subgraphsAround(diagram, [outer, ...inner]) {
  const node = inner.length > 0 && diagram.nodes.find((node) => node.steps.includes(outer));
  return node?.inside ? [node.key, ...subgraphsAround(node.inside, inner)] : [];
}

/** @type {Panel} */
export const pathPanel = {
  slot: "stage",
  title: "Path",
  mount(app) {
    const { replay } = app.state;
    const order = stepOrder(replay);
    if (remembered.run !== replay.run.id) remembered = { run: replay.run.id };
    const go = (/** @type {Clickable} */ part) => app.select(stepFor(part, app.state.step, order));
    const picture = drawDiagram(replay.diagram, {
      label: "The path taken through the graph",
      memory: remembered,
      node: (node) => ({
        ...(node.steps.length > 0 && { onclick: () => go(node), ontool: go }),
        note: node.cost,
        title: node.usage && `${node.title}\n${node.usage}`,
      }),
      drawn: mark,
      key: diagramLegend([
        ["past", "taken"],
        ["later", "taken later"],
        ["never", "not taken"],
      ]),
    });

    /** Marks what has happened by the selected step's wave, and returns the box of that step's node. */
    function mark() {
      const selected = app.state.step;
      const lineage = order.lineage(selected);
      const waveOf = (/** @type {number} */ step) => order.placeOf(step).waves[order.placeOf(step).column];
      const together = new Set(lineage.flatMap((step) => waveOf(step).steps));
      // A subgraph's step stands for all of its work, so its inside is done when it is the one selected.
      const reached = (/** @type {number} */ step) =>
        step == null ||
        order.rank[step] <= order.rank[selected] ||
        order.lineage(step).some((one) => together.has(one) && (one === selected || !lineage.includes(one)));

      /** @type {Box | undefined} */
      let subject;
      for (const { view, element, box } of picture.parts.nodes) {
        const around = lineage.some((step) => view.steps.includes(step));
        const open = element.hasAttribute("data-open");
        const now = view.steps.some((step) => together.has(step));
        element.dataset.when = now ? "now" : !view.steps.length ? "never" : reached(view.steps[0]) ? "past" : "later";
        element.setAttribute("aria-current", `${around && !open}`);
        if (around) subject = box;
        for (const [at, row] of element.querySelectorAll(".node-tool").entries()) {
          row.setAttribute("aria-current", `${view.tools.rows[at].steps.includes(selected)}`);
        }
        if (view.members) {
          const member = around && !open && view.inside.nodes.find((node) => node.steps.includes(selected));
          fill(element.querySelector(".node-name"), (member || view).text);
        }
      }
      for (const { view, element } of picture.parts.edges) {
        element.dataset.when = !view.count && !view.refused ? "never" : reached(view.first) ? "past" : "later";
      }
      return subject;
    }

    app.watch(["step"], ({ step }) => {
      picture.setOpen(subgraphsAround(replay.diagram, order.lineage(step)), true);
      picture.camera.follow(mark());
    });
    return picture.element;
  },
};
