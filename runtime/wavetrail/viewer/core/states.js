// Rebuilds the state around any step from the input and the patches, and draws a state as a tree.

/** @import { App, Child } from "../app.js" */
/** @import { KeyedTree, Operation, Replay, Step, Tree } from "../types.js" */

import { count, elementOf, fill, h, icon } from "./dom.js";
import { folded, longText } from "./lists.js";
import { rawSwitch, stateMessageView } from "./state-messages.js";
import { fieldLink } from "./values.js";

/** @typedef {string | number} Label A key, or a position in a list. */
/** @typedef {Tree[] | {type?: string, message?: number, entries: Map<string, Tree>}} Container */

/**
 * `tree` after `patches`, sharing with it all that they left alone. See `insight/replay/states.py`.
 * @param {KeyedTree} tree @param {Operation[][]} patches
 * @returns {KeyedTree}
 */
export function patchedTree(tree, patches) {
  const copies = new Set();
  /**
   * Copies a container the first time that a patch touches it.
   * @param {Tree} part @returns {Container}
   */
  function own(part) {
    if (copies.has(part)) return /** @type {Container} */ (part);
    const keyed = /** @type {KeyedTree | undefined} */ (part);
    const copy = Array.isArray(part) ? [...part] : { type: keyed?.type, entries: new Map(keyed?.entries) };
    copies.add(copy);
    return copy;
  }
  const root = own(tree);
  for (const [op, keys, value] of patches.flat()) {
    /** @type {Container} */
    let parent = root;
    for (const key of op === "message" ? keys : keys.slice(0, -1)) {
      const child = own(Array.isArray(parent) ? parent[Number(key)] : parent.entries.get(key));
      if (Array.isArray(parent)) parent[Number(key)] = child;
      else parent.entries.set(key, child);
      // An edited value may be a message no longer. If it still is, a later operation says how it reads.
      if (op !== "message" && !Array.isArray(child)) child.message = undefined;
      parent = child;
    }
    if (op === "message") {
      Object.assign(parent, { message: /** @type {KeyedTree} */ (value).message });
      continue;
    }
    const key = keys.at(-1);
    const [added, dropped] = [op === "remove" ? [] : [value], op === "add" ? 0 : 1];
    if (Array.isArray(parent)) parent.splice(key === "-" ? parent.length : Number(key), dropped, ...added);
    else if (op === "remove") parent.entries.delete(key);
    else parent.entries.set(key, value);
  }
  return /** @type {KeyedTree} */ (root);
}

/**
 * The state before the step at `index`, or at the end of the run if that is null.
 * @param {Replay} replay @param {number} index
 * @returns {KeyedTree}
 */
export function stateBefore(replay, index) {
  const parent = replay.steps[index]?.parent;
  const patchesOf = (/** @type {Step[]} */ steps) => steps.map((step) => step.patch ?? []);
  if (parent == null) {
    const earlier = replay.steps.slice(0, index ?? Infinity).filter((step) => step.parent == null);
    return patchedTree(replay.input, patchesOf(earlier));
  }
  // A subgraph began with the state before the step that is `back` places earlier, patched with `opening`.
  const { opening = [], back = 0, inner, parent: outer } = replay.steps[parent];
  const siblings = replay.steps[outer]?.inner;
  const base = siblings ? siblings[siblings.indexOf(parent) - back] : parent - back;
  const earlier = inner.slice(0, inner.indexOf(index)).map((at) => replay.steps[at]);
  return patchedTree(stateBefore(replay, base), [opening, ...patchesOf(earlier)]);
}

/** The keys of a recorded object that only resuming needs. See `record/links.py`. */
const RESTORING_KEYS = ["$attrs", "$same", "$unset", "$lost"];

/**
 * The text of a leaf, or null if the tree has parts. A long text that is recorded in pieces is one leaf.
 * @param {Tree} tree
 * @returns {string | null}
 */
export function leafText(tree) {
  if (typeof tree === "string") return tree;
  if (Array.isArray(tree) || tree.type !== "$text") return null;
  return /** @type {string[]} */ (new Map(tree.entries).get("$value")).join("");
}

/**
 * A tree's `[key or position, tree]` parts, without the wrapper that a tuple or a set is recorded in.
 * @param {Tree} tree
 * @returns {[Label, Tree][]}
 */
export function partsOf(tree) {
  if (typeof tree === "string") return [];
  if (Array.isArray(tree)) return [...tree.entries()];
  const entries = new Map(tree.entries);
  if (!tree.type) return [...entries];
  if (tree.type === "$text") return [];
  if (entries.has("$value")) return partsOf(entries.get("$value"));
  return [...entries].filter(([key]) => !RESTORING_KEYS.includes(key));
}

/** @param {Tree} tree */
const messageOf = (tree) => /** @type {KeyedTree} */ (tree).message;

/** @param {Tree} tree @returns {tree is Tree[]} */
const isHistory = (tree) => Array.isArray(tree) && tree.length > 0 && messageOf(tree.at(-1)) != null;

/**
 * The last `limit` rows of a history, under a button that adds the fifty before them.
 * @param {[Label, Tree][]} parts @param {(part: [Label, Tree]) => Child} render @returns {Child[]}
 */
function latest(parts, render, limit = 4) {
  const earlier = parts.slice(0, parts.length > limit + 2 ? -limit : 0);
  const more = (/** @type {Event} */ event) =>
    elementOf(event).replaceWith(...h("div", latest(earlier, render, 50)).childNodes);
  const button = earlier.length > 0 && h("button.more", { onclick: more }, count(earlier.length, "earlier message"));
  return [button, parts.slice(earlier.length).map(render)];
}

/**
 * About `room` characters of a tree, on one line. With no `replay` to look them up in, messages are written raw.
 * @param {Replay | null} replay @param {Tree} tree
 * @returns {string}
 */
export function treeLine(replay, tree, room = 90) {
  if (replay && messageOf(tree) != null) return replay.state_messages[messageOf(tree)].line;
  if (replay && isHistory(tree)) return `${tree.length > 1 ? "… " : ""}${treeLine(replay, tree.at(-1))}`;
  if (typeof tree === "string" || leafText(tree) !== null) return leafText(tree).slice(0, room).toWellFormed();
  const [opening, closing] = Array.isArray(tree) ? "[]" : tree.type ? [`${tree.type}(`, ")"] : "{}";
  const words = [];
  for (const [label, part] of partsOf(tree)) {
    if (room <= 0) return `${opening}${[...words, "…"].join(", ")}${closing}`;
    words.push((typeof label === "number" ? "" : `${label}: `) + treeLine(replay, part, room - 4));
    room -= words.at(-1).length + 2;
  }
  return opening + words.join(", ") + closing;
}

/**
 * A state, with each part drawn when it is opened. `changed` has the fields to mark, and `opened` keeps what is
 * open from one drawing to the next.
 * @param {App} app @param {KeyedTree} state
 */
export function stateRows(app, state, { changed = new Set(), opened = new Set() } = {}) {
  const { replay } = app.state;
  /** @param {[Label, Tree]} part @param {Label[]} way @returns {Child} */
  function row([label, tree], way) {
    const path = JSON.stringify([...way, label]);
    const name = way.length ? h("code.field-name", `${label}`) : fieldLink(app, `${label}`, ".field-name");
    const marks = { "data-changed": !way.length && changed.has(label) };
    const parts = partsOf(tree);
    const inner = (/** @type {[Label, Tree]} */ part) => row(part, [...way, label]);
    const rows = () => (isHistory(tree) ? latest(parts, inner) : folded(parts, inner, 30));
    if (messageOf(tree) != null) {
      const raw = rawSwitch(() => h(".field-parts", rows()), { opened, key: path });
      const kind = /** @type {KeyedTree} */ (tree).type;
      const message = stateMessageView(replay, messageOf(tree), { lines: 4, kind, tools: raw.button });
      return h(".field-message", h(".field", marks, name, message), raw.element);
    }
    if (!parts.length) {
      const text = leafText(tree);
      return h(
        ".field",
        marks,
        name,
        h("code.field-value", text === null ? treeLine(replay, tree) : longText(text, 4, 240)),
      );
    }
    const inside = h(".field-parts");
    const draw = () => inside.firstChild ?? fill(inside, rows());
    const ontoggle = (/** @type {Event} */ event) =>
      elementOf(event).hasAttribute("open") ? opened.add(path) && draw() : opened.delete(path);
    if (opened.has(path)) draw();
    const size = h("span.field-size", icon("forward"), parts.length.toLocaleString("en"));
    const line = h("span.field-line", size, h("code.clip", treeLine(replay, tree)));
    return h("details", { ontoggle, open: opened.has(path) }, h("summary.field", marks, name, line), inside);
  }
  const fields = [...state.entries];
  return h(".state", fields.length ? folded(fields, (field) => row(field, []), 40) : h("p.muted", "No fields."));
}
