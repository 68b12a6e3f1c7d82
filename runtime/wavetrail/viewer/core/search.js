// Finds text anywhere in a replay. It runs in the browser, so that an exported page can search too.

/** @import { Replay, Step, Tree } from "../types.js" */

import { stepOrder } from "./order.js";
import { leafText, partsOf } from "./states.js";
import { sideOf, stepTitle } from "./values.js";

/** @typedef {[place: string, text: string, searchPlaceToo?: boolean]} Searchable */

/**
 * Yields a step's texts. A value is found where it was written, not where it was replaced.
 * @param {Step} step
 * @returns {Iterable<Searchable>}
 */
function* textsOf(step) {
  yield ["node", stepTitle(step)];
  // A subgraph's step repeats the changes of the steps inside it.
  for (const change of step.inner ? [] : (step.changes ?? []).flatMap((one) => one.parts ?? one)) {
    yield [change.path, sideOf(change, "new") ?? "removed", true];
  }
  for (const error of step.errors ?? []) yield ["error", `${error.type}: ${error.message}\n${error.traceback}`];
  for (const span of step.spans ?? []) {
    yield ["span", [span.name, span.model, span.error].filter(Boolean).join(" · ")];
    for (const [name, text] of span.attributes) yield [name, text, true];
  }
}

/** @param {Tree} tree @param {string} path @returns {Iterable<Searchable>} */
function* leavesOf(tree, path) {
  const text = leafText(tree);
  if (text !== null) return yield [path, text, true];
  for (const [label, part] of partsOf(tree)) {
    yield* leavesOf(part, !path ? `${label}` : typeof label === "number" ? `${path}[${label}]` : `${path}.${label}`);
  }
}

/**
 * `{step, place, before, match, after}` for each text that has `query` in it, in any case. The input's step is null.
 * @param {Replay} replay @param {string} query
 */
export function searchReplay(replay, query) {
  const pattern = new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
  /** @type {{step: number | null, place: string, before: string, match: string, after: string}[]} */
  const hits = [];
  const look = (/** @type {number} */ step, /** @type {Iterable<Searchable>} */ texts) => {
    for (const [place, text, searchPlaceToo] of texts) {
      const found = pattern.exec(text);
      if (!found && !(searchPlaceToo && pattern.test(place))) continue;
      const [start, match] = [found?.index ?? 0, found?.[0] ?? ""];
      const before = (start > 24 ? "…" : "") + text.slice(Math.max(0, start - 24), start).toWellFormed();
      const after = text.slice(start + match.length, start + match.length + 200).toWellFormed();
      hits.push({ step, place, before, match, after });
    }
  };
  look(null, leavesOf(replay.input, ""));
  for (const index of stepOrder(replay).all) look(index, textsOf(replay.steps[index]));
  return hits;
}
