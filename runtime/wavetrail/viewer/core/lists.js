// Long things stay cheap: a list draws only what is in view, and the rest of anything long is a click away.

/** @import { Child } from "../app.js" */

import { clamp, elementOf, fill, h } from "./dom.js";

/**
 * A scrolling list of `length` items that are each `size` pixels along its axis.
 * Returns `{element, redraw(length?, size?), reveal(index)}`.
 * @param {{length: number, size: number, render: (index: number) => HTMLElement, horizontal?: boolean}} options
 */
export function windowed({ length, size, render, horizontal = false }) {
  const [offset, extent, start, span] = horizontal
    ? /** @type {const} */ (["scrollLeft", "clientWidth", "left", "width"])
    : /** @type {const} */ (["scrollTop", "clientHeight", "top", "height"]);
  const track = h(".track");
  const element = h(horizontal ? ".windowed.across" : ".windowed.down", { onscroll: draw }, track);
  const drawn = new Map();
  /** @type {number | null} */
  let wanted = null;

  function draw() {
    track.style[span] = `${length * size}px`;
    if (wanted !== null && element[extent]) {
      const margin = Math.min(size, (element[extent] - size) / 2);
      const [low, high] = [(wanted + 1) * size + margin - element[extent], wanted * size - margin];
      element[offset] = clamp(element[offset], low, high);
      wanted = null;
    }
    const first = Math.max(0, Math.floor(element[offset] / size) - 3);
    const last = Math.min(length, Math.ceil((element[offset] + element[extent]) / size) + 3);
    for (const [index, item] of drawn) {
      if (index >= first && index < last) continue;
      item.remove();
      drawn.delete(index);
    }
    for (let index = last - 1; index >= first; index--) {
      if (drawn.has(index)) continue;
      const item = render(index);
      Object.assign(item.style, { [start]: `${index * size}px`, [span]: `${size}px` });
      track.insertBefore(item, drawn.get(index + 1) ?? null);
      drawn.set(index, item);
    }
  }

  new ResizeObserver(draw).observe(element);
  return {
    element,
    redraw(newLength = length, newSize = size) {
      [length, size] = [newLength, newSize];
      drawn.clear();
      fill(track);
      draw();
    },
    /** @param {number} index */
    reveal(index) {
      wanted = index;
      draw();
    },
  };
}

/**
 * The first `limit` items, and a button that adds a hundred more at a time.
 * @template Item
 * @param {Item[]} items @param {(item: Item) => Child} render @param {number} limit
 * @returns {Child[]}
 */
export function folded(items, render, limit, from = 0) {
  const rest = items.length - from - limit;
  const more = (/** @type {Event} */ event) => {
    elementOf(event).replaceWith(...h("div", folded(items, render, 100, from + limit)).childNodes);
  };
  const shown = items.slice(from, from + limit).map(render);
  return rest > 0 ? [...shown, h("button.more", { onclick: more }, `${rest.toLocaleString("en")} more`)] : shown;
}

/**
 * Text in full if it is short, and otherwise its start with a button for the rest.
 * @param {string} text
 */
export function longText(text, lines = 12, characters = 900) {
  const start = text.slice(0, characters).toWellFormed().split("\n").slice(0, lines).join("\n");
  if (text.length - start.length < 80) return text;
  const all = () => fill(element, text);
  const element = h("span", `${start}…`, h("button.more", { onclick: all }, "Show all"));
  return element;
}
