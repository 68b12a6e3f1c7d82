// The graph with the path taken. It is drawn once; moving through the run only changes attributes.

const centre = (box) => ({ x: box.x + box.width / 2, y: box.y + box.height / 2 });
const rect = (selector, { x, y, width, height }, rx) => svg(selector, { x, y, width, height, rx });

function drawLoop(loop) {
  return svg("g.loop", { "data-tone": loop.tone }, rect("rect", loop.box, 14));
}

function drawLoopLabel(loop) {
  const { box, text } = loop.label;
  return svg(
    "g.loop-label",
    { "data-tone": loop.tone },
    rect("rect", box, box.height / 2),
    svg("text", centre(box), text),
  );
}

function drawEdge(edge) {
  const label = edge.label && svg("text", centre(edge.label.box), edge.label.text);
  return svg(
    "g.edge",
    { "data-kind": edge.kind, "data-count": edge.count },
    svg("title", edge.title),
    svg("path.edge-line", { d: edge.path }),
    svg("path.edge-arrow", { d: edge.arrow }),
    label,
  );
}

function drawTerminal({ box, kind, reached }) {
  const { x, y } = centre(box);
  const ring = kind === "end" && svg("circle.ring", { cx: x, cy: y, r: box.width / 2 - 1 });
  return svg("g.terminal", { "data-reached": `${reached}` }, ring, svg("circle", { cx: x, cy: y, r: 4 }));
}

function drawNode(node, onclick) {
  const { box } = node;
  const runs = node.steps.length;
  // Arrowheads land on top, or on the right when they go round a loop.
  const corner = { x: box.x + 2, y: box.y + box.height - 1 };
  const badge =
    node.status === "error" ? "!" : runs > 1 ? runs.toLocaleString("en", { notation: "compact" }) : "";
  const width = Math.max(17, badge.length * 6.5 + 9);
  const onkeydown = (event) => event.key === "Enter" && onclick();
  return svg(
    "g.node",
    {
      "data-status": node.status,
      "aria-label": node.name,
      ...(runs && { role: "button", tabindex: 0, onclick, onkeydown }),
    },
    svg("title", `${node.name}: ${runs ? count(runs, "step") : "did not run"}`),
    rect("rect.node-box", box, node.kind === "router" ? box.height / 2 : 8),
    svg("text.node-name", centre(box), node.text),
    badge
      ? svg(
          "g.badge",
          rect("rect", { x: corner.x - width / 2, y: corner.y - 8.5, width, height: 17 }, 8.5),
          svg("text", corner, badge),
        )
      : null,
  );
}

/** A click selects the node's latest step so far. More clicks go on through its steps. */
function stepFor(node, current) {
  const at = node.steps.indexOf(current);
  if (at >= 0) return node.steps[(at + 1) % node.steps.length];
  return node.steps.findLast((step) => step < current) ?? node.steps[0];
}

function legend() {
  const entry = (kind, text) => h("span", h("i", { "data-when": kind }), text);
  return h(".legend", entry("past", "taken"), entry("later", "taken later"), entry("never", "not taken"));
}

panel({
  slot: "stage",
  order: 10,
  title: "Path",
  mount(app) {
    const { diagram, steps, waves } = app.state.replay;
    const nodes = diagram.nodes.map((node) =>
      drawNode(node, () => app.select(stepFor(node, app.state.step))),
    );
    const edges = diagram.edges.map(drawEdge);
    const scene = svg(
      "g.scene",
      diagram.loops.map(drawLoop),
      svg(
        "g",
        edges.filter((_, index) => !diagram.edges[index].count),
      ),
      svg(
        "g",
        edges.filter((_, index) => diagram.edges[index].count),
      ),
      diagram.terminals.map(drawTerminal),
      diagram.loops.map(drawLoopLabel),
      nodes,
    );
    const frame = svg(
      "svg.diagram",
      { role: "group", "aria-label": "The path taken through the graph" },
      scene,
    );
    const camera = createCamera(frame, scene, diagram);

    app.watch(["step"], ({ step }) => {
      const current = steps[step];
      const wave = current?.wave ?? 0;
      const together = new Set(waves[current?.column]?.steps.map((index) => steps[index].node));
      diagram.nodes.forEach((node, index) => {
        const first = steps[node.steps[0]];
        const when = together.has(node.name)
          ? "now"
          : !first
            ? "never"
            : first.wave < wave
              ? "past"
              : "later";
        nodes[index].dataset.when = when;
        nodes[index].setAttribute("aria-current", node.name === current?.node);
      });
      diagram.edges.forEach((edge, index) => {
        edges[index].dataset.when = !edge.count ? "never" : edge.first_wave <= wave ? "past" : "later";
      });
      camera.follow(diagram.nodes.find((node) => node.name === current?.node)?.box);
    });

    const zoom = h(
      ".zoom",
      iconButton("minus", "Zoom out", () => camera.zoom(1 / 1.3)),
      iconButton("plus", "Zoom in", () => camera.zoom(1.3)),
      iconButton("fit", "Fit the whole graph", camera.fit),
    );
    return h(".path", frame, h(".path-tools", legend(), zoom));
  },
});
