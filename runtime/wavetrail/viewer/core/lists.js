// Long things stay cheap: a list draws only what is in view, and the rest of anything long is a click away.

/**
 * A scrolling list of `length` items that are each `size` pixels along its axis.
 * Returns `{element, redraw(length?), reveal(index)}`.
 */
function windowed({ length, size, render, horizontal = false }) {
  const [offset, extent, start, span] = horizontal
    ? ["scrollLeft", "clientWidth", "left", "width"]
    : ["scrollTop", "clientHeight", "top", "height"];
  const track = h(".track");
  const element = h(horizontal ? ".windowed.across" : ".windowed.down", { onscroll: draw }, track);
  const drawn = new Map();
  let wanted = null;

  function draw() {
    track.style[span] = `${length * size}px`;
    if (wanted !== null && element[extent]) {
      const margin = Math.min(size, (element[extent] - size) / 2);
      const [low, high] = [(wanted + 1) * size + margin - element[extent], wanted * size - margin];
      element[offset] = clamp(element[offset], low, high);
      wanted = null;
    }
    const first = Math.max(0, Math.floor(element[offset] / size) - 3);
    const last = Math.min(length, Math.ceil((element[offset] + element[extent]) / size) + 3);
    for (const [index, item] of drawn) {
      if (index >= first && index < last) continue;
      item.remove();
      drawn.delete(index);
    }
    for (let index = last - 1; index >= first; index--) {
      if (drawn.has(index)) continue;
      const item = render(index);
      Object.assign(item.style, { [start]: `${index * size}px`, [span]: `${size}px` });
      track.insertBefore(item, drawn.get(index + 1) ?? null);
      drawn.set(index, item);
    }
  }

  new ResizeObserver(draw).observe(element);
  return {
    element,
    redraw(newLength = length) {
      length = newLength;
      drawn.clear();
      fill(track);
      draw();
    },
    reveal(index) {
      wanted = index;
      draw();
    },
  };
}

/** The first `limit` items, and a button that adds a hundred more at a time. */
function folded(items, render, limit, from = 0) {
  const rest = items.length - from - limit;
  const more = (event) => {
    event.currentTarget.replaceWith(...folded(items, render, 100, from + limit));
  };
  const shown = items.slice(from, from + limit).map(render);
  return rest > 0
    ? [...shown, h("button.more", { onclick: more }, `${rest.toLocaleString("en")} more`)]
    : shown;
}

/** Text in full if it is short, and otherwise its start with a button for the rest. */
function longText(text, lines = 12, characters = 900) {
  const start = text.slice(0, characters).toWellFormed().split("\n").slice(0, lines).join("\n");
  if (text.length - start.length < 80) return text;
  const all = () => fill(element, text);
  const element = h("span", `${start}…`, h("button.more", { onclick: all }, "Show all"));
  return element;
}
