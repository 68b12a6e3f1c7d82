// The whole state before or after the selected step, with the fields that the step changed marked.

/** @import { Panel } from "../app.js" */
/** @import { Replay } from "../types.js" */

import { fill, h } from "../core/dom.js";
import { patchedTree, stateBefore, stateRows } from "../core/states.js";
import { stepPlace, stepTitle } from "../core/values.js";

const SIDES = ["Before", "After"];

/**
 * Whether a sibling's update is in the state before the step, though the step never saw it.
 * @param {Replay} replay @param {number} index
 */
function followsSibling(replay, index) {
  const { wave, parent } = replay.steps[index];
  return replay.steps.some((step, at) => at < index && step.patch && step.wave === wave && step.parent === parent);
}

/** @type {Panel} */
export const statePanel = {
  slot: "inspector",
  title: "State",
  when: ({ replay }) => replay.steps.length > 0,
  mount(app) {
    const element = h(".sheet");
    const opened = new Set();
    app.watch(["step", "stateSide"], ({ replay, step: index, stateSide = "After" }) => {
      const step = replay.steps[index];
      if (!step) return;
      const patch = step.patch ?? [];
      const before = stateBefore(replay, index);
      const choice = (/** @type {string} */ side) =>
        h("button", { "aria-pressed": `${side === stateSide}`, onclick: () => app.set({ stateSide: side }) }, side);
      const changed = new Set(patch.map(([, keys]) => keys[0]));
      fill(
        element,
        h(
          ".step-head",
          h("h2.clip", stepTitle(step)),
          h(".state-sides", SIDES.map(choice)),
          h("p.step-facts", stepPlace(replay, index)),
        ),
        followsSibling(replay, index) &&
          h("p.muted", "This includes updates from earlier steps of the same wave, which this step did not see."),
        stateRows(app, stateSide === "Before" ? before : patchedTree(before, [patch]), { changed, opened }),
      );
      element.dataset.side = stateSide;
    });
    return element;
  },
};
