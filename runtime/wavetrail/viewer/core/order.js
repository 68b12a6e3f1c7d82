// The order of a replay's steps across subgraphs, worked out once for each replay.

/** @import { StepOrder, WavePlace } from "../app.js" */
/** @import { Replay, Wave } from "../types.js" */

const STEP_ORDERS = new WeakMap();

/**
 * Orders the steps of a replay. The result is kept for as long as the replay is.
 * @param {Replay} replay
 * @returns {StepOrder}
 */
export function stepOrder(replay) {
  if (STEP_ORDERS.has(replay)) return STEP_ORDERS.get(replay);
  const all = /** @type {number[]} */ ([]);
  const rank = /** @type {number[]} */ ([]);
  const places = /** @type {WavePlace[]} */ ([]);
  const insides = /** @type {Wave[][]} */ ([]);
  /** @param {Wave[]} waves */
  function visit(waves) {
    for (const [column, wave] of waves.entries()) {
      const place = { waves, column };
      for (const step of wave.steps) {
        rank[step] = all.push(step) - 1;
        places[step] = place;
        insides[step] = wave.inside?.[step];
        if (insides[step]) visit(insides[step]);
      }
    }
  }
  visit(replay.waves);
  /** @type {StepOrder["lineage"]} */
  const lineage = (step) => (replay.steps[step] ? [...lineage(replay.steps[step].parent), step] : []);
  /** @type {StepOrder} */
  const order = { all, rank, lineage, placeOf: (step) => places[step], wavesIn: (step) => insides[step] };
  return STEP_ORDERS.set(replay, order).get(replay);
}
