// The viewer's entry point. A host imports `mountViewer`, and hands the result its data.

/** @import { Host, Panel } from "./app.js" */

import { mountShell } from "./core/shell.js";
import { acrossPanel } from "./panels/across.js";
import { callPanel } from "./panels/call.js";
import { comparePanel } from "./panels/compare.js";
import { contextPanel } from "./panels/context.js";
import { conversationPanel } from "./panels/conversation.js";
import { fieldsPanel } from "./panels/fields.js";
import { findingsPanel, noticePanel } from "./panels/findings.js";
import { headerPanel } from "./panels/header.js";
import { lapsPanel } from "./panels/laps.js";
import { libraryPanel } from "./panels/library.js";
import { openerPanel } from "./panels/opener.js";
import { pathPanel } from "./panels/path.js";
import { forkPanel, questionsPanel } from "./panels/questions.js";
import { rerunPanel } from "./panels/rerun.js";
import { runPanel } from "./panels/run.js";
import { sessionPanel } from "./panels/session.js";
import { statePanel } from "./panels/state.js";
import { stepPanel } from "./panels/step.js";
import { timelinePanel } from "./panels/timeline.js";
import { transportPanel } from "./panels/transport.js";
import { wavesPanel } from "./panels/waves.js";
import { welcomePanel } from "./panels/welcome.js";

/** Within a slot, panels appear in this order. */
const PANELS = [
  libraryPanel,
  openerPanel,
  rerunPanel,
  headerPanel,
  noticePanel,
  questionsPanel,
  findingsPanel,
  forkPanel,
  conversationPanel,
  pathPanel,
  contextPanel,
  timelinePanel,
  lapsPanel,
  fieldsPanel,
  comparePanel,
  sessionPanel,
  acrossPanel,
  stepPanel,
  callPanel,
  statePanel,
  runPanel,
  transportPanel,
  wavesPanel,
  welcomePanel,
];

/**
 * Mounts the viewer in `parent`. It appears once its `show` is called.
 * @param {ParentNode} parent @param {Host} host @param {Panel[]} extraPanels
 */
export function mountViewer(parent, host = {}, extraPanels = []) {
  return mountShell(parent, host, [...PANELS, ...extraPanels]);
}
