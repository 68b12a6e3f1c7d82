// Starts the viewer in an exported HTML file, which holds the replay. The address's fragment names the step.

import { mountViewer } from "./index.js";

const step = Number.parseInt(new URLSearchParams(location.hash.slice(1)).get("step"), 10);
let timer = 0;

mountViewer(document.body, {
  moved(state) {
    clearTimeout(timer); // Browsers limit how often the URL may change.
    if (state.step !== null) timer = setTimeout(() => history.replaceState(null, "", `#step=${state.step}`), 120);
  },
}).show({ replay: JSON.parse(document.getElementById("replay").textContent), step });
