// What the panels share to show steps, fields and values: links between them, changes, and the state as a tree.

/** `search[3]` for an item's step. */
function stepTitle(step) {
  return step.item == null ? step.node : `${step.node}[${step.item}]`;
}

/** "wave 7 · lap 2 · step 8". */
function stepPlace(replay, index) {
  const step = replay.steps[index];
  return [`wave ${step.wave}`, step.lap && `lap ${step.lap}`, `step ${step.name ?? index}`].filter(Boolean).join(" · ");
}

function stepLink(app, index) {
  const { replay } = app.state;
  const onclick = (event) => {
    event.stopPropagation();
    app.select(index);
  };
  return h("button.step-link", { onclick, title: stepPlace(replay, index) }, stepTitle(replay.steps[index]));
}

/** A field's name, or a path in it, that opens the field's history. */
function fieldLink(app, field, selector = "", label = field) {
  const onclick = (event) => {
    event.preventDefault(); // It may stand in a <summary>.
    app.set({ field, query: "", stage: "Fields" });
  };
  return h(`button.field-link${selector}`, { onclick, title: `Who wrote ${field}?` }, label);
}

/** A change's whole `old` or `new` text, if it has one. */
function sideOf(change, side) {
  return change.edits?.map(([same, old, fresh]) => same + (side === "old" ? old : fresh)).join("") ?? change[side];
}

/** Rows of names and texts. */
function pairRows(pairs) {
  const row = ([name, text]) => h(".field", h("code.field-name", name), h("code.field-value", longText(text, 6, 400)));
  return folded(pairs, row, 30);
}

/** `tree` after `patches`, sharing with it all that they left alone. See `insight/replay/states.py`. */
function patchedTree(tree, patches) {
  const copies = new Set();
  const own = (part) => {
    if (copies.has(part)) return part;
    const copy = Array.isArray(part) ? [...part] : { type: part?.type, entries: new Map(part?.entries) };
    copies.add(copy);
    return copy;
  };
  const root = own(tree);
  for (const [op, keys, value] of patches.flat()) {
    let parent = root;
    for (const key of keys.slice(0, -1)) {
      const child = own(Array.isArray(parent) ? parent[key] : parent.entries.get(key));
      if (Array.isArray(parent)) parent[key] = child;
      else parent.entries.set(key, child);
      parent = child;
    }
    const key = keys.at(-1);
    const [added, dropped] = [op === "remove" ? [] : [value], op === "add" ? 0 : 1];
    if (Array.isArray(parent)) parent.splice(key === "-" ? parent.length : Number(key), dropped, ...added);
    else if (op === "remove") parent.entries.delete(key);
    else parent.entries.set(key, value);
  }
  return root;
}

/** The state before the step at `index`, or at the end of the run if that is null. */
function stateBefore(replay, index) {
  const parent = replay.steps[index]?.parent;
  const patchesOf = (steps) => steps.map((step) => step.patch ?? []);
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

/** A tree's `[key or position, tree]` parts, without the wrapper that a tuple or a set is recorded in. */
function partsOf(tree) {
  if (Array.isArray(tree)) return [...tree.entries()];
  const entries = new Map(tree.entries);
  if (!tree.type) return [...entries];
  if (entries.has("$value")) return partsOf(entries.get("$value"));
  return [...entries].filter(([key]) => !RESTORING_KEYS.includes(key));
}

/** About `room` characters of a tree, on one line. */
function treeLine(tree, room = 90) {
  if (typeof tree === "string") return tree.slice(0, room).toWellFormed();
  const [opening, closing] = Array.isArray(tree) ? "[]" : tree.type ? [`${tree.type}(`, ")"] : "{}";
  const words = [];
  for (const [label, part] of partsOf(tree)) {
    if (room <= 0) return `${opening}${[...words, "…"].join(", ")}${closing}`;
    words.push((typeof label === "number" ? "" : `${label}: `) + treeLine(part, room - 4));
    room -= words.at(-1).length + 2;
  }
  return opening + words.join(", ") + closing;
}

/**
 * A state, with each part drawn when it is opened. `changed` has the fields to mark, and `opened` keeps what is
 * open from one drawing to the next.
 */
function stateRows(app, state, { changed = new Set(), opened = new Set() } = {}) {
  function row([label, tree], way) {
    const path = JSON.stringify([...way, label]);
    const name = way.length ? h("code.field-name", `${label}`) : fieldLink(app, label, ".field-name");
    const marks = { "data-changed": !way.length && changed.has(label) };
    const parts = typeof tree === "string" ? [] : partsOf(tree);
    if (!parts.length) {
      const text = typeof tree === "string" ? longText(tree, 4, 240) : treeLine(tree);
      return h(".field", marks, name, h("code.field-value", text));
    }
    const inside = h(".field-parts");
    const draw = () => inside.firstChild ?? fill(inside, folded(parts, (part) => row(part, [...way, label]), 30));
    const ontoggle = ({ target }) => (target.open ? opened.add(path) && draw() : opened.delete(path));
    if (opened.has(path)) draw();
    const size = h("span.field-size", icon("forward"), parts.length.toLocaleString("en"));
    const line = h("span.field-line", size, h("code.clip", treeLine(tree)));
    return h("details", { ontoggle, open: opened.has(path) }, h("summary.field", marks, name, line), inside);
  }
  const fields = [...state.entries];
  return h(".state", fields.length ? folded(fields, (field) => row(field, []), 40) : h("p.muted", "No fields."));
}
