// The state that panels share. Panels never call each other: they set state and watch it.

/** @import { State, Watcher } from "../app.js" */

/** @param {State} state */
export function createStore(state) {
  /** @type {Set<{keys: (keyof State)[], run: Watcher}>} */
  const watchers = new Set();
  return {
    state,
    /** @param {Partial<State>} changes */
    set(changes) {
      const keys = /** @type {(keyof State)[]} */ (Object.keys(changes));
      const changed = keys.filter((key) => state[key] !== changes[key]);
      Object.assign(state, changes);
      for (const watcher of [...watchers]) {
        // An earlier watcher may have unmounted this one's panel.
        if (watchers.has(watcher) && watcher.keys.some((key) => changed.includes(key))) watcher.run(state);
      }
    },
    /**
     * Calls `run` now, and whenever one of `keys` changes, until `signal` aborts.
     * @param {(keyof State)[]} keys @param {Watcher} run @param {AbortSignal} signal
     */
    watch(keys, run, signal) {
      const watcher = { keys, run };
      watchers.add(watcher);
      signal.addEventListener("abort", () => watchers.delete(watcher));
      run(state);
    },
  };
}
