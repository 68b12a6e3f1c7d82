
// Joins the viewer to Streamlit, and keeps the URL naming the run and the step. It follows the viewer's script.

const mounted = new WeakMap();

function connect(parent) {
  const link = { text: null, turn: 0 };
  let timer;
  const writeUrl = ({ source, step }) => {
    const { run, file } = source ?? {};
    const named = run ? { run } : file ? { file } : null;
    const query = named ? `?${new URLSearchParams(step === null ? named : { ...named, step })}` : "";
    history.replaceState(history.state, "", location.pathname + query);
  };
  link.viewer = mountViewer(parent, {
    request: (message) => link.send("request", message),
    moved(state) {
      // Browsers limit how often the URL may change, and a held key or a drag would pass that.
      clearTimeout(timer);
      timer = setTimeout(writeUrl, 120, state);
    },
  });
  mounted.set(parent, link);
  return link;
}

export default function ({ parentElement, data, setTriggerValue }) {
  const first = !mounted.has(parentElement);
  const link = mounted.get(parentElement) ?? connect(parentElement);
  link.send = setTriggerValue;
  if (data.turn === link.turn) return;

  const { state } = link.viewer;
  const sameSource = JSON.stringify(data.source) === JSON.stringify(state.source);
  const replay = sameSource && data.replay === link.text ? state.replay : JSON.parse(data.replay);
  const named = Number.parseInt(new URLSearchParams(location.search).get("step"), 10);
  const step = first ? named : sameSource ? state.step : null;
  // With no run open the page asks again by itself, which must not take away a message that is being read.
  const notice = data.notice ?? (replay ? null : state.notice);
  Object.assign(link, { text: data.replay, turn: data.turn });
  link.viewer.show({ replay, step, notice, library: data.library, source: data.source });
}
