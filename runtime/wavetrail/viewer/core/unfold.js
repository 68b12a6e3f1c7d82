// Makes room in a diagram for the nodes that are unfolded, with no new layout and so with no server.
//
// The plane is stretched along each axis where such a node lies. Stretching only moves things apart and keeps
// their order, so nothing comes to overlap and the picture stays recognisable.

/** @import { PlacedDiagram } from "../app.js" */
/** @import { Box, Diagram, DiagramEdge } from "../types.js" */

import { clamp } from "./dom.js";

export const FRAME_HEAD = 34;
const FRAME_MARGIN = 16;
const SHORT_EDGE = 90;
const BEND = 14;

/** @param {Box} box */
export const boxCentre = (box) => ({ x: box.x + box.width / 2, y: box.y + box.height / 2 });

/**
 * A function that moves coordinates so that each `{from, length, needs}` spans at least what it needs.
 * @param {{from: number, length: number, needs: number}[]} spans
 */
function stretcher(spans) {
  /** @type {{from: number, length: number, extra: number}[]} */
  const gaps = [];
  const move = (/** @type {number} */ at) =>
    gaps.reduce((sum, gap) => sum + gap.extra * clamp((at - gap.from) / gap.length, 0, 1), at);
  for (const span of spans) {
    const extra = span.needs - (move(span.from + span.length) - move(span.from));
    if (extra > 0) gaps.push({ ...span, extra });
  }
  return move;
}

/**
 * Where each part goes when the nodes whose keys are in `opened` show their insides. Each has its `view`.
 * @param {Diagram} diagram @param {Set<string>} opened
 * @returns {PlacedDiagram}
 */
export function unfoldDiagram(diagram, opened) {
  const sized = diagram.nodes.map((view) => {
    if (!view.inside || !opened.has(view.key)) return { view, width: view.box.width, height: view.box.height };
    const inside = unfoldDiagram(view.inside, opened);
    const width = Math.max(view.box.width + 24, inside.width + 2 * FRAME_MARGIN);
    return { view, inside, width, height: inside.height + FRAME_HEAD + FRAME_MARGIN };
  });
  const open = sized.filter((part) => part.inside);
  const along = (/** @type {"x" | "y"} */ at, /** @type {"width" | "height"} */ size) =>
    stretcher(open.map((part) => ({ from: part.view.box[at], length: part.view.box[size], needs: part[size] })));
  const [moveX, moveY] = [along("x", "width"), along("y", "height")];
  const stretched = (/** @type {Box} */ { x, y, width, height }) => ({
    x: moveX(x),
    y: moveY(y),
    width: moveX(x + width) - moveX(x),
    height: moveY(y + height) - moveY(y),
  });
  const moved = (/** @type {Box} */ box) => {
    const { x, y } = boxCentre(box);
    return { ...box, x: moveX(x) - box.width / 2, y: moveY(y) - box.height / 2 };
  };
  const nodes = sized.map(({ view, inside, width, height }) => {
    if (!inside) return { view, box: moved(view.box) };
    const { x, y } = boxCentre(stretched(view.box));
    return { view, inside, box: { x: x - width / 2, y: y - height / 2, width, height } };
  });
  const terminals = diagram.terminals.map((view) => ({ view, box: moved(view.box) }));
  const placed = [...nodes, ...terminals];

  const loops = diagram.loops.map((view) => {
    const [box, label] = [stretched(view.box), view.label.box];
    const onRight = boxCentre(label).x > boxCentre(view.box).x;
    const x = label.x + box.x - view.box.x + (onRight ? box.width - view.box.width : 0);
    return { view, box, label: { ...label, x, y: label.y + box.y + box.height - view.box.y - view.box.height } };
  });
  return {
    width: moveX(diagram.width),
    height: moveY(diagram.height),
    nodes,
    terminals,
    edges: diagram.edges.filter((view) => view.path).map((view) => stretchEdge(view, placed, moveX, moveY)),
    loops,
  };
}

/**
 * An edge's ends stay on their nodes, its middle follows the plane, and its label follows its middle.
 * @param {DiagramEdge} view
 * @param {{view: {box: Box}, box: Box}[]} placed
 * @param {(at: number) => number} moveX
 * @param {(at: number) => number} moveY
 */
function stretchEdge(view, placed, moveX, moveY) {
  const pointsOf = (/** @type {string} */ path) =>
    path.match(/[-\d.]+,[-\d.]+/g).map((pair) => pair.split(",").map(Number));
  const [line, head] = [pointsOf(view.path), pointsOf(view.arrow)];
  const shiftOn = (/** @type {(typeof placed)[0]} */ { view: { box: old }, box }, /** @type {number[]} */ [x, y]) => [
    box.x - old.x + (box.width - old.width) * clamp((x - old.x) / old.width, 0, 1),
    box.y - old.y + (box.height - old.height) * clamp((y - old.y) / old.height, 0, 1),
  ];
  const [first, last] = [shiftOn(placed[view.ends[0]], line[0]), shiftOn(placed[view.ends[1]], head[0])];
  const short = Math.abs(line[0][1] - head[0][1]) < SHORT_EDGE;
  const shifts = line.map(([x, y], at) => {
    if (at < 2 || at >= line.length - 2) return at < 2 ? first : last;
    const share = at / (line.length - 1);
    return [short ? first[0] + (last[0] - first[0]) * share : moveX(x) - x, moveY(y) - y];
  });
  const moved = line.map(([x, y], at) => [x + shifts[at][0], y + shifts[at][1]]);
  let arrow = head.map(([x, y]) => [x + last[0], y + last[1]]);

  // A node beside an unfolded one is reached by a straight line down its own column, clear of the frame.
  /**
   * Bends the curve's end towards the node's column, and returns which way the node lies from there, or 0.
   * @param {number} end @param {number[]} oldPoint @param {number[]} point @param {number[]} controls
   */
  function detour(end, [, oldY], [x, y], [tip, control]) {
    const [old, rim] = [placed[end].view.box, moveY(oldY)];
    const onSide = oldY > old.y + 2 && oldY < old.y + old.height - 2;
    if (onSide || Math.abs(rim - y) < BEND) return 0;
    const way = Math.sign(y - rim);
    [moved[tip], moved[control]] = [
      [x, rim],
      [x, rim - way * BEND],
    ];
    return way;
  }
  const [start, [tipX, tipY]] = [moved[0], arrow[0]];
  detour(view.ends[0], line[0], start, [0, 1]);
  const way = detour(view.ends[1], head[0], arrow[0], [line.length - 1, line.length - 2]);
  if (way) arrow = [arrow[0], ...[-4, 4].map((side) => [tipX + side, tipY - way * 8.6])];

  const middle = (/** @type {number[][]} */ values) => {
    const [a, b] = [values[(values.length - 1) >> 1], values[values.length >> 1]];
    return [(a[0] + b[0]) / 2, (a[1] + b[1]) / 2];
  };
  const [[midX, midY], [toX, toY]] = [middle(line), middle(moved)];
  const { x, y } = view.label ? boxCentre(view.label.box) : { x: midX, y: midY };
  return {
    view,
    path: `M${start}L${moved[0]}C${moved.slice(1).join(" ")}${way ? `V${tipY - way * 8}` : ""}`,
    arrow: `M${arrow.join(" ")}Z`,
    label: { x: x + toX - midX, y: y + toY - midY },
  };
}
