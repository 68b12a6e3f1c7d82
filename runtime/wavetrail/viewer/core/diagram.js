// Draws what `insight.diagram.diagram` gives, with pan, zoom and folding, for any panel. The panel says how to
// mark each node, edge and loop, through `DiagramOptions`.
//
// `diagram.edges[i]` is the graph's edge i. A subgraph or a stack of siblings has a diagram `inside`, whose
// parts are marked by the same functions; a part's `scope` names the subgraphs around it, and is empty at the
// top. A stack lists its `members`, and its one drawn edge lists the indexes `merged` into it.
// A graph that is too large to draw has no parts, and `missing` is shown in their place.

/** @import { Attributes, Child, DiagramOptions, DrawnParts, Marks, PlacedDiagram, PlacedEdge, PlacedLoop, PlacedTerminal, Point } from "../app.js" */
/** @import { Box, Diagram, DiagramNode, DiagramTool, NamedText } from "../types.js" */

import { createCamera } from "./camera.js";
import { fill, h, iconButton, prose, svg } from "./dom.js";
import { boxCentre, FRAME_HEAD, unfoldDiagram } from "./unfold.js";

/** @param {string} selector @param {Box} box @param {number} rx */
const boxRect = (selector, { x, y, width, height }, rx) => svg(selector, { x, y, width, height, rx });

/**
 * Returns `{element, camera, parts, setOpen(keys, open)}`. `parts.nodes` and `parts.edges` list what is drawn
 * now, as `{view, element}`, and `options.drawn()` is called when folding has changed them. It may return the
 * box to keep in view.
 * `options.memory` is an object in which the folds and the camera outlive the drawing.
 * @param {Diagram} diagram @param {DiagramOptions} options
 */
export function drawDiagram(diagram, options = {}) {
  const memory = options.memory ?? {};
  const opened = memory.opened ?? new Set();
  memory.opened = opened;
  /** @type {DrawnParts} */
  const parts = { nodes: [], edges: [] };
  const size = { width: 0, height: 0 };
  const scene = svg("g.scene");
  const frame = svg("svg.diagram", { role: "group", "aria-label": options.label ?? "The graph" }, scene);
  const camera = createCamera(frame, scene, size, memory);

  /** @param {PlacedDiagram} placed @param {Point} origin @returns {Child} */
  function level(placed, origin) {
    const edges = placed.edges.map((edge) => {
      const element = diagramEdge(edge, options.edge?.(edge.view) ?? {});
      parts.edges.push({ view: edge.view, element });
      return element;
    });
    const nodes = placed.nodes.map(({ view, box, inside }) => {
      const toggle = () => setOpen([view.key], !inside, view);
      const element = diagramNode(view, box, Boolean(inside), toggle, options.node?.(view) ?? {});
      const at = { ...box, x: origin.x + box.x, y: origin.y + box.y };
      parts.nodes.push({ view, element, box: at });
      if (!inside) return element;
      const [x, y] = [box.x + (box.width - inside.width) / 2, box.y + FRAME_HEAD];
      const within = level(inside, { x: origin.x + x, y: origin.y + y });
      return [element, svg("g", { transform: `translate(${x} ${y})` }, within)];
    });
    const loops = placed.loops.map((loop) => ({ ...loop, marks: options.loop?.(loop.view) ?? {} }));
    const faint = (/** @type {SVGElement} */ edge) => edge.dataset.when === "never";
    return [
      loops.map(({ view, box, marks }) =>
        svg("g.loop", { "data-tone": marks.tone ?? view.tone }, boxRect("rect", box, 14)),
      ),
      edges.sort((a, b) => Number(faint(b)) - Number(faint(a))),
      placed.terminals.map(diagramTerminal),
      loops.map(diagramLoopLabel),
      nodes,
    ];
  }

  function draw() {
    const placed = unfoldDiagram(diagram, opened);
    Object.assign(parts, { nodes: [], edges: [] });
    Object.assign(size, { width: placed.width, height: placed.height });
    fill(scene, level(placed, { x: 0, y: 0 }));
  }

  /**
   * Returns whether anything changed. `clicked` is the node whose button asked for it.
   * @param {string[]} keys @param {boolean} open @param {DiagramNode} [clicked]
   */
  function setOpen(keys, open, clicked) {
    if (keys.every((key) => opened.has(key) === open)) return false;
    for (const key of keys) opened[open ? "add" : "delete"](key);
    draw();
    const subject = options.drawn?.();
    const part = parts.nodes.find(({ view }) => view === clicked);
    camera.resized(part?.box ?? subject);
    /** @type {SVGElement} */ (part?.element.querySelector(".fold"))?.focus({ preventScroll: true });
    return true;
  }

  /** @type {(diagram: Diagram) => string[]} */
  const keysIn = ({ nodes }) => nodes.flatMap((node) => (node.inside ? [node.key, ...keysIn(node.inside)] : []));
  const foldable = keysIn(diagram);
  const toggleAll = () => setOpen(foldable, !foldable.every((key) => opened.has(key)));
  const zoom = h(
    ".zoom",
    foldable.length > 0 && iconButton("layers", "Unfold or fold everything", toggleAll),
    iconButton("minus", "Zoom out", () => camera.zoom(1 / 1.3)),
    iconButton("plus", "Zoom in", () => camera.zoom(1.3)),
    iconButton("fit", "Fit the whole graph", camera.fit),
  );
  draw();
  const element = diagram.missing
    ? h(".path", h("p.path-missing", prose(diagram.missing)))
    : h(".path", frame, h(".path-key", options.key), h(".path-tools", options.tools, zoom));
  return { element, camera, parts, setOpen };
}

/**
 * `diagramLegend([["past", "taken"]])`. The first of each pair is a `when`, and a class as well.
 * @param {NamedText[]} entries
 */
export function diagramLegend(entries) {
  const entry = (/** @type {NamedText} */ [kind, text]) => h("span", h("i", { "data-when": kind, class: kind }), text);
  return h(".legend", entries.map(entry));
}

/** @param {SVGElement} element */
function withClasses(element, classes = "") {
  element.classList.add(...classes.split(" ").filter(Boolean));
  return element;
}

/** @param {PlacedEdge} edge @param {Marks} marks */
function diagramEdge({ view, path, arrow, label }, marks) {
  const text = marks.label ?? view.label?.text;
  const when = marks.when ?? (view.count || view.refused ? "past" : "never");
  // The room for the edge's own label lies to its right. Another label starts where that room does.
  const start = () => label.x - (view.label?.text ? view.label.text.length * 3.35 : -6);
  const place = marks.label && label ? { ...label, x: start(), style: { textAnchor: "start" } } : label;
  const element = svg(
    "g.edge",
    { "data-kind": view.kind, "data-count": view.count, "data-refused": view.refused || null, "data-when": when },
    svg("title", marks.title ?? view.title),
    svg("path.edge-line", { d: path, style: marks.width ? { strokeWidth: marks.width } : null }),
    svg("path.edge-arrow", { d: arrow }),
    text ? svg("text", place, text) : null,
  );
  return withClasses(element, marks.class);
}

/** @param {PlacedLoop & {marks: Marks}} loop */
function diagramLoopLabel({ view, label, marks }) {
  const text = marks.label ?? view.label.text;
  if (!text) return null;
  const width = marks.label ? text.length * 6.7 + 18 : label.width;
  const box = { ...label, x: label.x + (label.width - width) / 2, width };
  const attributes = { "data-tone": marks.tone ?? view.tone };
  return svg("g.loop-label", attributes, boxRect("rect", box, box.height / 2), svg("text", boxCentre(box), text));
}

/** @param {PlacedTerminal} terminal */
function diagramTerminal({ view, box }) {
  const { x, y } = boxCentre(box);
  const ring = view.kind === "end" && svg("circle.ring", { cx: x, cy: y, r: box.width / 2 - 1 });
  return svg("g.terminal", { "data-reached": `${view.reached}` }, ring, svg("circle", { cx: x, cy: y, r: 4 }));
}

/**
 * Attributes that make an SVG group a button.
 * @param {() => void} run
 * @returns {Attributes}
 */
function pressable(run) {
  const onclick = (/** @type {Event} */ event) => {
    event.stopPropagation();
    run();
  };
  return { role: "button", tabindex: 0, onclick, onkeydown: (event) => event.key === "Enter" && onclick(event) };
}

/** @param {DiagramNode} view @param {Box} box */
function diagramOutline(view, box) {
  if (view.kind !== "router") return boxRect("rect.node-box", box, 8);
  const { x, y, width, height } = box;
  const [point, half] = [12, height / 2];
  const d = `M${x},${y + half}l${point},${-half}h${width - 2 * point}l${point},${half}l${-point},${half}H${x + point}Z`;
  return svg("path.node-box", { d });
}

/**
 * @param {DiagramNode} view
 * @param {Box} box
 * @param {boolean} open
 * @param {() => void} toggle
 * @param {Marks} marks
 */
function diagramNode(view, box, open, toggle, marks) {
  const { x, y } = boxCentre({ ...box, height: open ? FRAME_HEAD : box.height - (view.tools?.height ?? 0) });
  const note = !open && [view.note, marks.note].filter(Boolean).join(" · ");
  const sheet = (/** @type {number} */ by) => boxRect("rect.node-sheet", { ...box, x: box.x + by, y: box.y + by }, 8);
  const fold = { x: box.x + box.width - 15, y };
  const middle = view.inside && !open ? x - 9 : x;
  const element = svg(
    "g.node",
    {
      "data-kind": view.kind,
      "data-status": view.status,
      "data-open": open,
      "data-when": marks.when ?? (view.steps.length ? "past" : "never"),
      "aria-label": view.name,
      ...(marks.onclick && pressable(marks.onclick)),
    },
    svg("title", marks.title ?? view.title),
    view.stacked && !open ? [sheet(7), sheet(3.5)] : null,
    diagramOutline(view, box),
    svg("text.node-name", { x: middle, y: note ? y - 7 : y }, view.text),
    note ? svg("text.node-note", { x: middle, y: y + 10 }, note) : null,
    view.tools && !open ? diagramTools(view, box, marks) : null,
    view.inside &&
      svg(
        "g.fold",
        { ...pressable(toggle), "aria-label": `${open ? "Fold" : "Unfold"} ${view.name}` },
        boxRect("rect", { x: fold.x - 9, y: y - 9, width: 18, height: 18 }, 5),
        svg("path", { d: `M${fold.x - 4},${y}h8${open ? "" : "m-4,-4v8"}` }),
      ),
    diagramBadge(marks.badge ?? view.badge, box, view.badge_on_top),
  );
  return withClasses(element, marks.class);
}

/**
 * The tools that a node ran, at the bottom of its box. A panel that gives its own `when` is about other runs too,
 * so this run's counts are left out.
 * @param {DiagramNode} view @param {Box} box @param {Marks} marks
 */
function diagramTools({ tools, kind }, box, { ontool, when }) {
  const row = (/** @type {DiagramTool} */ tool) => {
    const [{ x, width }, { y }] = [tool.box, boxCentre(tool.box)];
    return svg(
      "g.node-tool",
      { "data-failed": !when && tool.failed != null, ...(ontool && pressable(() => ontool(tool))) },
      svg("title", when ? tool.text : tool.title),
      boxRect("rect", { ...tool.box, x: x - 5, width: width + 10 }, 4),
      svg("text.node-tool-name", { x, y }, tool.text),
      !when && svg("text.node-tool-times", { x: x + width, y }, tool.times),
    );
  };
  const [top, inset] = [box.y + box.height - tools.height, kind === "router" ? 12 : 3];
  const panel = { x: box.x + inset, y: top, width: box.width - 2 * inset, height: tools.height - 3 };
  const transform = `translate(${box.x + (box.width - tools.width) / 2} ${top - 1.5})`;
  return [boxRect("rect.node-tools", panel, 5.5), svg("g", { transform }, tools.rows.map(row))];
}

/**
 * It sits bottom left, where few arrowheads land, or top left if one does.
 * @param {string} text @param {Box} box @param {boolean} onTop
 */
function diagramBadge(text, box, onTop) {
  if (!text) return null;
  const [x, y, width] = [box.x + 2, box.y + (onTop ? 1 : box.height - 1), Math.max(17, `${text}`.length * 6.5 + 9)];
  const pill = boxRect("rect", { x: x - width / 2, y: y - 8.5, width, height: 17 }, 8.5);
  return svg("g.badge", pill, svg("text", { x, y }, text));
}
