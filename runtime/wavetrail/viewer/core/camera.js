// Pan and zoom for an SVG scene. It keeps the scene fitted until the user moves it.

/** @import { DiagramMemory, Point } from "../app.js" */
/** @import { Box } from "../types.js" */

import { clamp } from "./dom.js";

const READABLE_SCALE = 0.62;

/**
 * Moves `scene`, which is `size.width` by `size.height`, inside `frame`. `memory` keeps the user's view.
 * @param {SVGElement} frame
 * @param {SVGElement} scene
 * @param {{width: number, height: number}} size
 * @param {DiagramMemory} memory
 */
export function createCamera(frame, scene, size, memory = {}) {
  let [x, y, scale] = memory.view ?? [0, 0, 1];
  let moved = Boolean(memory.view);
  /** @type {Box | null} */
  let subject = null;

  function apply() {
    scene.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    memory.view = moved ? [x, y, scale] : null;
  }

  /** @param {number} smallest */
  function fit(smallest) {
    const { width, height } = frame.getBoundingClientRect();
    scale = clamp(Math.min((width - 32) / size.width, (height - 24) / size.height), smallest, 1.15);
    x = (width - size.width * scale) / 2;
    y = Math.max(12, (height - size.height * scale) / 2);
    apply();
  }

  /**
   * Brings a box to the middle, along each axis on which it is out of view.
   * @param {Box} box
   */
  function follow(box) {
    subject = box;
    const { width, height } = frame.getBoundingClientRect();
    if (!box || !width) return;
    const pan = (
      /** @type {number} */ at,
      /** @type {number} */ start,
      /** @type {number} */ length,
      /** @type {number} */ room,
      /** @type {number} */ whole,
    ) => {
      if (at + start * scale >= 0 && at + (start + length) * scale <= room) return at;
      const spare = room - whole * scale;
      return spare > 0 ? spare / 2 : clamp(room / 2 - (start + length / 2) * scale, spare - 24, 24);
    };
    x = pan(x, box.x, box.width, width, size.width);
    y = pan(y, box.y, box.height, height, size.height);
    apply();
  }

  /** @param {number} factor @param {MouseEvent} [point] */
  function zoom(factor, point) {
    const { left, top, width, height } = frame.getBoundingClientRect();
    const [atX, atY] = point ? [point.clientX - left, point.clientY - top] : [width / 2, height / 2];
    const ratio = clamp(scale * factor, Math.min(scale, 0.05), 4) / scale;
    [x, y, scale] = [atX - (atX - x) * ratio, atY - (atY - y) * ratio, scale * ratio];
    moved = true;
    apply();
  }

  const onWheel = (/** @type {WheelEvent} */ event) => {
    event.preventDefault();
    zoom(Math.exp(-clamp(event.deltaY * (event.ctrlKey ? 0.01 : 0.002), -0.4, 0.4)), event);
  };
  frame.addEventListener("wheel", onWheel, { passive: false });

  /** @type {Point | null} */
  let grip = null;
  frame.addEventListener("pointerdown", (event) => {
    grip = event.button ? null : { x: event.clientX - x, y: event.clientY - y };
  });
  frame.addEventListener("pointermove", (event) => {
    if (!event.buttons) grip = null;
    if (!grip) return;
    const [toX, toY] = [event.clientX - grip.x, event.clientY - grip.y];
    // The pointer is captured only once it really drags, since a captured pointer cannot click a node.
    if (!frame.hasPointerCapture(event.pointerId) && Math.hypot(toX - x, toY - y) < 4) return;
    frame.setPointerCapture(event.pointerId);
    [x, y, moved] = [toX, toY, true];
    apply();
  });

  /** The frame or the scene has a new size. */
  function resized(box = subject) {
    if (moved) apply();
    else fit(READABLE_SCALE);
    follow(box);
  }
  new ResizeObserver(() => resized()).observe(frame);

  return { zoom, follow, resized, fit: () => fit(0.01) };
}
