// Builds elements. Strings become text nodes and nothing here parses markup, so users' text stays text.

/** @import { Attributes, Child, ElementOf } from "../app.js" */

/**
 * `h("button.quiet", {onclick}, "Label")`. The attributes are optional; null and false are left out.
 * @template {string} Selector
 * @param {Selector} selector @param {...(Attributes | Child)} rest
 */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return /** @type {ElementOf<Selector>} */ (build(document.createElement(tag || "div"), classes, rest));
}

/**
 * The same as `h`, for SVG.
 * @param {string} selector @param {...(Attributes | Child)} rest
 */
export function svg(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, rest);
}

/**
 * @template {HTMLElement | SVGElement} Made
 * @param {Made} element @param {string[]} classes @param {(Attributes | Child)[]} rest
 */
function build(element, classes, rest) {
  if (classes.length) element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value);
  }
  return fill(element, /** @type {Child[]} */ (rest));
}

/**
 * Replaces an element's children.
 * @template {Element} Parent
 * @param {Parent} element @param {...Child} children
 */
export function fill(element, ...children) {
  const flat = /** @type {unknown[]} */ (children).flat(Infinity).filter((child) => child != null && child !== false);
  element.replaceChildren(.../** @type {(Node | string)[]} */ (flat));
  return element;
}

/**
 * The element whose listener is running, or that the event began on.
 * @param {Event} event @param {"currentTarget" | "target"} which
 */
export const elementOf = (event, which = "currentTarget") => /** @type {HTMLElement} */ (event[which]);

/** @param {Node} node */
export const focusedIn = (node) => /** @type {Document | ShadowRoot} */ (node.getRootNode()).activeElement;

const ICONS = {
  play: "M5 3.2v9.6L12.6 8z",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  back: "M10 3.5 5.5 8l4.5 4.5",
  forward: "M6 3.5 10.5 8 6 12.5",
  plus: "M8 3.5v9M3.5 8h9",
  minus: "M3.5 8h9",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  layers: "M8 2.5 14 6 8 9.5 2 6zM2 9.8l6 3.5 6-3.5",
  into: "M4 3v5a2 2 0 0 0 2 2h6.5M9.5 7l3 3-3 3",
  refresh: "M13.2 8A5.2 5.2 0 1 1 11.6 4.2L13 5.6M13.2 2.4v3.4H9.8",
  upload: "M8 10.5v-8M5 5.5l3-3 3 3M2.5 10.5v3h11v-3",
  warning: "M8 2.2 14.2 13.2H1.8zM8 6.5v3M8 11.3v.1",
  error: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM6 6l4 4M10 6l-4 4",
  clock: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 4.8V8l2.2 1.4",
  check: "M3.5 8.5l3 3 6-7",
  cross: "M4.5 4.5l7 7M11.5 4.5l-7 7",
  theme: "M8 2.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11zv11M8 5.5l3-2M8 8.5l4.7-3.2M8 11.5l5.4-3.7",
  filter: "M2.5 4.5h11M4.5 8h7M6.5 11.5h3",
  download: "M8 2.5v8M5 7.5l3 3 3-3M2.5 10.5v3h11v-3",
  outside: "M5 11l6-6M6 5h5v5",
  fork: "M4.5 2.5v11M4.5 10.5c0-4 7-1.5 7-7M9.5 5l2-2 2 2",
  tool: "M9.2 2.6a3.4 3.4 0 0 0-2.4 4.7L2.6 11.5a1.3 1.3 0 0 0 1.9 1.9l4.2-4.2a3.4 3.4 0 0 0 4.7-3.9l-2.2 2.2-2.1-.6-.6-2.1 2.2-2.2z",
  file: "M4 2.5h5l3 3v8H4zM9 2.5v3h3",
  copy: "M5.5 5.5h8v8h-8zM10.5 5.5v-3h-8v8h3",
  logo: "M1.5 10c2-7 4-7 5.5-2s3.5 5 5.5-1M14.2 4.2v.1",
};

/** @param {keyof typeof ICONS} name */
export function icon(name) {
  return svg("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": true }, svg("path", { d: ICONS[name] }));
}

/** @param {keyof typeof ICONS} name @param {string} label @param {() => void} onclick */
export function iconButton(name, label, onclick) {
  return h("button.icon-button", { type: "button", title: label, "aria-label": label, onclick }, icon(name));
}

/**
 * `count(2, "lap")` is "2 laps".
 * @param {number} number @param {string} noun
 */
export function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {number} milliseconds */
export function clock(milliseconds) {
  /** @type {Intl.DateTimeFormatOptions} */
  const options = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  return milliseconds ? new Date(milliseconds).toLocaleString("en", options) : "";
}

/** @param {number} value @param {number} low @param {number} high */
export function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}

/** @param {string} title @param {...Child} children */
export function section(title, ...children) {
  return h("section.section", h("h3", title), children);
}

/**
 * A sentence, with what it has in backticks set as code.
 * @param {string} text
 */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));
}
