// Keeps the user's place through a redraw: scroll positions, typed text, the focus and open details.

import { focusedIn } from "./dom.js";

/** @typedef {HTMLInputElement & {open?: boolean}} AnyControl An element, which may be an input or a details. */

/**
 * Calls `redraw`, which replaces what is in `root`. Elements are matched by their tags, classes and order.
 * With `scroll: false`, lists that are `windowed` or marked `follows` are left to show the selection.
 * @param {Element} root @param {() => void} redraw
 */
export function redrawInPlace(root, redraw, { scroll = true } = {}) {
  const focused = focusedIn(root);
  const saved = new Map();
  for (const [key, element] of keyedElements(root)) {
    const { scrollTop, scrollLeft, open, selectionStart, selectionEnd } = element;
    const typed = element.matches("input:is(:not([type]), [type=text], [type=search])") && element.value;
    const focus = element === focused;
    const scrolled = element.matches(".windowed, .follows") ? scroll : scrollTop || scrollLeft;
    if (scrolled || open || typed || focus)
      saved.set(key, { scrolled, scrollTop, scrollLeft, open, typed, selectionStart, selectionEnd, focus });
  }
  redraw();
  for (const [key, element] of keyedElements(root)) {
    const was = saved.get(key);
    if (!was) continue;
    if (was.typed && element.value !== was.typed) {
      element.value = was.typed;
      element.dispatchEvent(new Event("input"));
    }
    if (was.typed) element.setSelectionRange(was.selectionStart, was.selectionEnd);
    if (was.open) element.open = true;
    if (was.focus) element.focus({ preventScroll: true });
    // A windowed list has its length, and has revealed its selection, only once it has been laid out.
    if (was.scrolled) afterLayout(element, () => element.scrollTo(was.scrollLeft, was.scrollTop));
  }
}

/** @param {Element} root @returns {[key: string, element: AnyControl][]} */
function keyedElements(root) {
  const seen = new Map();
  return Array.from(root.querySelectorAll(":not(svg *)"), (element) => {
    const kind = `${element.tagName}.${element.getAttribute("class")}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    return [`${kind} ${seen.get(kind)}`, /** @type {AnyControl} */ (element)];
  });
}

/**
 * Observers are called in the order that they were made, so this follows a panel's own, before the paint.
 * @param {Element} element @param {() => void} run
 */
function afterLayout(element, run) {
  const observer = new ResizeObserver(() => {
    observer.disconnect();
    run();
  });
  observer.observe(element);
}
