// Starts the viewer in an exported HTML file, which holds the replay. The address's fragment names the step.

import { mountViewer } from "./index.js";

const step = Number.parseInt(new URLSearchParams(location.hash.slice(1)).get("step"), 10);
const replay = JSON.parse(document.getElementById("replay").textContent);
// A notebook's frame has no address to keep the step in. It may well lack a diagram too, for want of Graphviz.
const framed = location.protocol === "about:";
const stage = framed && replay.diagram.missing && !replay.chat?.turns.length ? "Timeline" : undefined;
let timer = 0;

mountViewer(document.body, {
  moved(state) {
    clearTimeout(timer); // Browsers limit how often the URL may change.
    if (state.step !== null && !framed)
      timer = setTimeout(() => history.replaceState(null, "", `#step=${state.step}`), 120);
  },
}).show({ replay, step, stage });
