// Finds text anywhere in a replay. It runs in the browser, so that an exported page can search too.

/** Every `[place, text, placeIsUsers]` of a step. A value is found where it was written, not where it was replaced. */
function* textsOf(step) {
  yield ["node", stepTitle(step)];
  // A subgraph's step repeats the changes of the steps inside it.
  for (const change of step.inner ? [] : (step.changes ?? [])) {
    yield [change.path, sideOf(change, "new") ?? "removed", true];
  }
  for (const error of step.errors ?? []) yield ["error", `${error.type}: ${error.message}\n${error.traceback}`];
  for (const span of step.spans ?? []) {
    yield ["span", [span.name, span.model, span.error].filter(Boolean).join(" · ")];
    for (const [name, text] of span.attributes) yield [name, text, true];
  }
}

function* leavesOf(tree, path) {
  if (typeof tree === "string") return yield [path, tree, true];
  for (const [label, part] of partsOf(tree)) {
    yield* leavesOf(part, !path ? label : typeof label === "number" ? `${path}[${label}]` : `${path}.${label}`);
  }
}

/** `{step, place, before, match, after}` for each text that has `query` in it, in any case. The input's step is null. */
function searchReplay(replay, query) {
  const pattern = new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
  const hits = [];
  const look = (step, texts) => {
    for (const [place, text, placeIsUsers] of texts) {
      const found = pattern.exec(text);
      if (!found && !(placeIsUsers && pattern.test(place))) continue;
      const [start, match] = [found?.index ?? 0, found?.[0] ?? ""];
      const before = (start > 24 ? "…" : "") + text.slice(Math.max(0, start - 24), start).toWellFormed();
      const after = text.slice(start + match.length, start + match.length + 200).toWellFormed();
      hits.push({ step, place, before, match, after });
    }
  };
  const visit = (index) => {
    look(index, textsOf(replay.steps[index]));
    replay.steps[index].inner?.forEach(visit);
  };
  look(null, leavesOf(replay.input, ""));
  replay.steps.forEach((step, index) => step.parent == null && visit(index));
  return hits;
}
