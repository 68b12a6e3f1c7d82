// Joins the viewer to the server (api.py): serves its requests, keeps the list and a running run up to
// date, and keeps the URL naming the run and the step.

/** @import { Library, ListedRun, Message, Requests, Source, State } from "wavetrail/viewer/app.js" */
/** @import { Replay } from "wavetrail/viewer/types.js" */

import { h } from "wavetrail/viewer/core/dom.js";
import { mountViewer } from "wavetrail/viewer/index.js";

/** @typedef {Record<string, string>} Query */
/** @typedef {{source: Source, revision: string, replay: Replay}} Opened */

const POLL_MS = 1000;
const NO_ANSWER = "The dashboard's server does not answer. Start it again with `wavetrail dashboard`.";

/** @param {string} question @param {Query} query @param {BodyInit} [body] */
async function post(question, query, body) {
  const url = `/wavetrail/${question}?${new URLSearchParams(query)}`;
  const response = await fetch(url, { method: "POST", body }).catch(() => {
    throw new Error(NO_ANSWER);
  });
  if (response.ok) return response;
  throw new Error(response.status === 422 ? await response.json() : NO_ANSWER);
}

/** The key that lets this browser run code. It comes once, in the printed address, and is then kept out of sight. */
function takeKey() {
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (key) localStorage.setItem("wavetrail-key", key);
  return localStorage.getItem("wavetrail-key") ?? "";
}

/** @param {string} question @param {Query} query @param {BodyInit} [body] */
const ask = async (question, query, body) => (await post(question, query, body)).json();

/** Gives a function that fetches the list's news, and returns the same object for as long as there is none. */
function followLibrary() {
  /** @type {Map<string, ListedRun>} */
  const rows = new Map();
  let seen = { epoch: "", tick: 0 };
  /** @type {Library} */
  let library = null;
  return async (extra = {}) => {
    /** @type {Omit<Library, "runs"> & {epoch: string, tick: number, rows: ListedRun[]}} */
    const { epoch, tick, rows: changed, ...about } = await ask("runs", { ...seen, tick: `${seen.tick}`, ...extra });
    const same = epoch === seen.epoch;
    if (same && (tick < seen.tick || !changed.length)) return library;
    if (!same) rows.clear();
    seen = { epoch, tick };
    for (const row of changed) rows.set(row.id, row);
    library = { ...about, runs: [...rows.values()].sort((a, b) => b.order - a.order) };
    return library;
  };
}

/** @param {State} state */
function writeUrl({ source, step, compare, replay, following, stage }) {
  // A run that is being followed has no step of its own, so that a reload goes on following it.
  const pinned = following && replay?.run.status === "running" ? null : step;
  const session = stage === "Session" ? replay?.run.session : null;
  const parts = Object.entries({ ...source, step: pinned, compare, session }).filter(([, value]) => value != null);
  const query =
    source && !source.upload ? `?${new URLSearchParams(parts.map(([name, value]) => [name, `${value}`]))}` : "";
  history.replaceState(history.state, "", location.pathname + query);
}

/** @param {ParentNode} parent */
async function connect(parent) {
  const readLibrary = followLibrary();
  /** @type {Record<string, object>} */
  const turns = {};
  takeKey();
  addEventListener("hashchange", takeKey);
  let revision = "";
  let uploaded = /** @type {Blob | undefined} */ (undefined);
  let urlTimer = 0;

  /**
   * Asks, and gives null if the same question was asked again meanwhile, or another run was opened.
   * @param {string} question @param {Query} query @param {BodyInit} [body]
   */
  async function latest(question, query, body) {
    const [turn, source] = [{}, state.source];
    turns[question] = turn;
    const answer = await ask(question, query, body);
    return turns[question] === turn && (question === "open" || source === state.source) ? answer : null;
  }

  /** @param {Source} source @param {Partial<State> & {file?: Blob}} options */
  async function open(source, { file, step, ...rest } = {}) {
    /** @type {Opened | null} */
    const answer = await latest("open", source, file);
    if (!answer) return;
    [revision, uploaded] = [answer.revision, file];
    /** @type {Partial<State>} */
    const cleared = { notice: null, compare: null, comparison: null, across: null };
    viewer.show({ replay: answer.replay, source: answer.source, step, ...cleared, ...rest });
  }

  /** @param {string} id */
  async function compare(id) {
    turns.compare = null;
    /** @type {Partial<State>} */
    const stopped = { compare: null, comparison: null };
    viewer.set((id ? await latest("compare", { ...state.source, with: id }, uploaded) : stopped) ?? {});
  }

  /** @type {{[Kind in keyof Requests]: (message: Requests[Kind]) => Promise<unknown>}} */
  const serve = {
    run: ({ id }) => open({ run: id }),
    file: ({ path }) => open({ file: path }),
    upload: ({ file }) => open({ upload: file.name }, { file }),
    pick: ({ id }) => open({ ...state.source, pick: id }, { file: uploaded }),
    trace: async ({ id }) => open({ upload: `Trace ${id}` }, { file: await (await post("trace", { id })).blob() }),
    compare: ({ id }) => compare(id),
    refresh: async () => viewer.set({ library: await readLibrary({ fresh: "1" }) }),
    async across({ ids }) {
      const across = await latest("across", state.source, JSON.stringify(ids));
      if (across) viewer.set({ across });
    },
    async session({ id }) {
      const transcript = await latest("session", { id });
      if (transcript) viewer.set({ transcript });
    },
    values: ({ step }) => ask("values", { ...state.source, step: `${step ?? ""}` }),
    /** Resumes or forks, and opens what comes of it. Gives the reason if it is refused. */
    async act({ verb, run, step, edit, answers }) {
      const body = JSON.stringify({ key: takeKey(), step, edit, answers });
      const { id, message } = await ask(verb, { run }, body).catch((error) => error);
      if (!id) return message;
      await serve.refresh({});
      await open({ run: id });
      if (verb === "fork") await compare(run).then(() => viewer.set({ stage: "Compare" }));
    },
    async download({ format }) {
      const download = `${state.replay.run.id}.${format}`;
      const response = await post("download", { ...state.source, format }, uploaded);
      const href = URL.createObjectURL(await response.blob());
      h("a", { href, download }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    },
  };

  /** @template {keyof Requests} Kind @param {Message<Kind>} message */
  const dispatch = (message) => serve[message.kind](message);
  const report = (/** @type {Error} */ error) => viewer.set({ notice: error.message });
  const viewer = mountViewer(parent, {
    request: (message) => dispatch(message).catch(report),
    moved() {
      // Browsers limit how often the URL may change, and a held key or a drag would pass that.
      clearTimeout(urlTimer);
      urlTimer = setTimeout(writeUrl, 120, state);
    },
  });
  const { state } = viewer;

  /**
   * Takes in what the open run has done since it was read. The list tells of a run that was resumed.
   * It stands back while a request is under way, since that request decides what is shown next, and at which step.
   */
  async function catchUp() {
    const { source, replay, library } = state;
    if (state.busy) return;
    if (!replay) return library.runs.some((run) => !run.reason) && !state.notice && open({});
    const listed = library.runs.find((run) => run.id === source.run);
    const { status, steps } = replay.run;
    const behind = listed && !listed.reason && (listed.status !== status || listed.steps !== steps);
    if (source.upload || !(behind || status === "running" || status === "paused")) return;
    /** @type {Opened | null} */
    const answer = await ask("open", { ...source, revision });
    if (!answer || state.busy || state.source !== source || !viewer.update(answer.replay)) return;
    revision = answer.revision;
    if (state.compare) await compare(state.compare);
  }

  async function poll() {
    const began = performance.now();
    try {
      if (!document.hidden) {
        viewer.set({ library: await readLibrary() });
        await catchUp();
      }
      viewer.set({ pollError: null });
    } catch (error) {
      viewer.set({ pollError: error.message });
    }
    // A large run is asked for less often, so that the page stays free for the user.
    const rest = Math.max(POLL_MS, 3 * (performance.now() - began));
    setTimeout(poll, state.library.pending && !state.pollError && !document.hidden ? 50 : rest);
  }

  const url = Object.fromEntries(new URLSearchParams(location.search));
  viewer.set({ library: { location: "", runs: [], pending: 0 } });
  await serve.refresh({}).catch(report);
  const run = url.run ?? (url.session && state.library.runs.find(({ session }) => session === url.session)?.id);
  if (url.session && run == null) viewer.set({ notice: `No stored run belongs to the session ${url.session}.` });
  const named = run != null ? { run } : "file" in url ? { file: url.file, pick: url.pick ?? "" } : {};
  const first = { step: Number.parseInt(url.step, 10), compare: url.compare, notice: state.notice };
  await open(named, { ...first, stage: url.session && run ? "Session" : undefined }).catch(report);
  if (!state.replay) viewer.show({ replay: null });
  else if (url.compare)
    await compare(url.compare).then(
      () => viewer.set({ stage: "Compare" }),
      (error) => viewer.set({ notice: error.message, compare: null }),
    );
  poll();
}

const connected = new WeakSet();

/** @param {{parentElement: ParentNode}} options */
export default function ({ parentElement }) {
  if (!connected.has(parentElement)) connect(parentElement);
  connected.add(parentElement);
}
