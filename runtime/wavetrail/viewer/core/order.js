// The order of a replay's steps across subgraphs, worked out once for each replay.

const STEP_ORDERS = new WeakMap();

/**
 * `all` lists the steps with each subgraph's step just before those inside it, and `rank[step]` is a place in it.
 * `wavesIn(step)` gives a subgraph step's own waves, and `placeOf(step)` the `{waves, column}` that it is among.
 */
function stepOrder(replay) {
  if (STEP_ORDERS.has(replay)) return STEP_ORDERS.get(replay);
  const [all, rank, places, insides] = [[], [], [], new Map()];
  const visit = (waves) =>
    waves.forEach((wave, column) => {
      const place = { waves, column };
      for (const step of wave.steps) {
        rank[step] = all.push(step) - 1;
        places[step] = place;
        if (wave.inside?.[step]) visit(insides.set(step, wave.inside[step]).get(step));
      }
    });
  visit(replay.waves);
  /** A step, after the subgraph steps around it. */
  const lineage = (step) => (replay.steps[step] ? [...lineage(replay.steps[step].parent), step] : []);
  const order = { all, rank, lineage, placeOf: (step) => places[step], wavesIn: (step) => insides.get(step) };
  return STEP_ORDERS.set(replay, order).get(replay);
}
