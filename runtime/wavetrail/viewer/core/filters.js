// Which runs the list shows. Each part of `state.filter` is optional.

/** @import { Filter, ListedRun } from "../app.js" */

const ENDED_BADLY = ["failed", "crashed", "stopped", "unreadable"];

/** @param {ListedRun} run */
export const needsALook = (run) => ENDED_BADLY.includes(run.status) || run.findings.length > 0;

/**
 * `idle_loop` is "idle loop".
 * @param {string} name
 */
export const spaced = (name) => name.replaceAll("_", " ");

/**
 * The runs that pass. `since` and `until` are days in the user's time zone, and both count.
 * @param {ListedRun[]} runs @param {Filter} filter
 */
export function filterRuns(runs, { text = "", look, status, finding, tag, session, user, since, until } = {}) {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  const from = since ? new Date(`${since}T00:00`).getTime() : -Infinity;
  const to = until ? new Date(`${until}T23:59:59.999`).getTime() : Infinity;
  const mentions = (/** @type {ListedRun} */ run, /** @type {string} */ word) =>
    run.id.toLowerCase().startsWith(word) ||
    [run.name, run.session, run.user, run.preview, ...run.tags].some((part) => part?.toLowerCase().includes(word));
  return runs.filter(
    (run) =>
      (!look || needsALook(run)) &&
      (!status || run.status === status) &&
      (!finding || run.findings.includes(finding)) &&
      (!tag || run.tags.includes(tag)) &&
      (!session || run.session === session) &&
      (!user || run.user === user) &&
      (!(since || until) || (run.start_ms >= from && run.start_ms <= to)) &&
      words.every((word) => mentions(run, word)),
  );
}
