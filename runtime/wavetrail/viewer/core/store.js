// The state that panels share. Panels never call each other: they set state and watch it.

function createStore(state) {
  const watchers = new Set();
  return {
    state,
    set(changes) {
      const changed = Object.keys(changes).filter((key) => state[key] !== changes[key]);
      Object.assign(state, changes);
      for (const watcher of [...watchers]) {
        // An earlier watcher may have unmounted this one's panel.
        if (watchers.has(watcher) && watcher.keys.some((key) => changed.includes(key))) watcher.run(state);
      }
    },
    /** Calls `run` now, and whenever one of `keys` changes, until `signal` aborts. */
    watch(keys, run, signal) {
      const watcher = { keys, run };
      watchers.add(watcher);
      signal.addEventListener("abort", () => watchers.delete(watcher));
      run(state);
    },
  };
}
