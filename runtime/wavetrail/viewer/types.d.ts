// The JSON that Python gives the viewer. A test checks real output against these types, so they cannot drift.
// A step is named by its position in `Replay.steps`. Optional parts are left out when they are empty.

/** One run, from `insight.replay.replay`. */
export interface Replay {
  run: RunHeading & { trace_id: string; duration: string | null; waves: number; tags: NamedText[] };
  alerts: Alert[];
  can: { resume: boolean; fork: boolean };
  questions: Question[];
  /** The edits and answers that people gave the run, in titled groups. */
  supplied: [title: string, values: NamedText[]][];
  fork: { parent: string; origin: string } | null;
  diagram: Diagram;
  waves: Wave[];
  input: KeyedTree;
  steps: Step[];
  /** The messages in the states, which trees and changes name by position. */
  state_messages: StateMessage[];
  /** The lists that `Step.exits` points into. */
  exits: Exit[][];
  fields: FieldHistory[];
  grids: Grid[];
  timeline: Timeline | null;
  /** Null for a run with no message and no call. */
  chat: Chat | null;
  /** Null if the run called no model. */
  cost: (Cost & { nodes: NamedUsage[] }) | null;
  /** The step to show first. */
  opening: number | null;
  /** All the runs in the same trace. The dashboard adds this. */
  siblings?: RunHeading[];
}

export interface RunHeading {
  id: string;
  name: string;
  status: string;
  start_ms: number;
  steps: number;
  parent: string | null;
  imported?: boolean;
  session?: string;
  user?: string;
  /** The start of the user's message. */
  preview?: string;
}

export type NamedText = [name: string, text: string];
export type Tone = "calm" | "idle" | "warning" | "error";

export interface Alert {
  tone: Exclude<Tone, "idle">;
  label: string;
  message: string;
  fix?: string;
  step?: number | null;
  /** The title of the tab that shows the alert best. */
  stage?: string;
  /** Whether the message is shown in full, however long it is. */
  whole?: boolean;
  /** Of an error that no step raised. */
  traceback?: string;
}

export interface Question {
  /** As recorded, to send back with the answer. `label` is the same id, made safe to show. */
  id: string;
  label: string;
  text: string;
  hint: string;
}

// Steps

export interface Step {
  node: string;
  wave: number;
  status: "ok" | "error" | "running" | "paused" | "cancelled";
  item?: number;
  lap?: number;
  /** For a step inside a subgraph: its name, such as `4.1`, and the subgraph's step. */
  name?: string;
  parent?: number;
  inner?: number[];
  duration?: string;
  delays?: string;
  degraded?: "fallback" | "default";
  ahead?: boolean;
  notes?: string[];
  errors?: StepError[];
  changes?: Change[];
  patch?: Operation[];
  /** A subgraph began with the state before the step that is `back` places earlier, patched with `opening`. */
  opening?: Operation[];
  back?: number;
  rewrote?: string[];
  reads?: string[];
  tested?: [field: string, value: string | null][];
  /** The edges that the step took, by their position in its graph. */
  edges?: number[];
  exits?: number;
  spans?: Span[];
  /** The calls that the step made before a resume ran it again. */
  before_rerun?: Span[];
  models?: string;
}

export interface StepError {
  title: string;
  type: string;
  message: string;
  traceback: string;
}

export interface Change {
  path: string;
  /** Left out if it equals `path`. */
  field?: string;
  kind: string;
  old?: string;
  new?: string;
  /** Replaces `old` and `new` for a revised text. */
  edits?: TextEdit[];
  /** The sides that are messages, as positions in `Replay.state_messages`. A string is an item that is no message. */
  messages?: { old?: (number | string)[]; new?: (number | string)[] };
  /** Replaces `old` and `new` for a message of which several parts changed. */
  parts?: Change[];
}

export type TextEdit = [same: string, removed: string, inserted: string];

export interface Exit {
  edge: number;
  target: string | null;
  condition: string;
}

export interface Span {
  name: string;
  kind: string;
  depth: number;
  duration: string;
  /** In percent of the step's duration. */
  bar: [start: number, length: number];
  model: string | null;
  usage: string;
  /** The call that it reports, as a position in `Chat.calls`. */
  call: number | null;
  error: string | null;
  attributes: NamedText[];
}

// Messages, from `insight.replay.messages`

export interface ChatMessage {
  /** `system`, `developer`, `user`, `assistant`, `tool` or `unknown`. */
  role: string;
  name?: string;
  parts: MessagePart[];
}

export type MessagePart = TextPart | ToolCallPart | ToolResultPart | ImagePart | FilePart;

export interface TextPart {
  /** A `value` is anything that is not text, such as a block of a shape that is not known. */
  type: "text" | "reasoning" | "value";
  text: string;
}

export interface ToolCallPart {
  type: "tool_call";
  id?: string;
  name: string;
  arguments: NamedText[];
}

export interface ToolResultPart {
  type: "tool_result";
  id?: string;
  parts: MessagePart[];
  failed?: boolean;
}

/** An image whose bytes are in the record, in base64. `text` describes it. */
export interface ImagePart {
  type: "image";
  mime: "image/png" | "image/jpeg" | "image/gif" | "image/webp";
  data: string;
  text: string;
}

/** Any other file, or the address of one. */
export interface FilePart {
  type: "file";
  kind: string;
  text: string;
}

// The conversation and the calls, from `insight.replay.chat`. Messages, calls and tools are named by their positions.

export interface Chat {
  turns: Turn[];
  calls: Call[];
  messages: ChatMessage[];
  /** The exact JSON of each message in a prompt, unless it is only text that is shown as it was. */
  sources: Record<string, string>;
  tools: { name: string; description: string; source: string }[];
  toolsets: number[][];
  /** The positions in `messages` of those that the run began with. Empty unless a call has `left_out`. */
  history: number[];
  /** The word diffs of rewritten messages. Null where the two versions read better whole. */
  revisions: (TextEdit[] | null)[];
}

/** A message, or a call that left none. */
export interface Turn {
  message?: number;
  step?: number;
  call?: number;
  /** The sub-agents that it is inside, outermost first. `key` tells one run of an agent from the next. */
  agents?: [name: string, key: string][];
  /** Whether it is from before the message that the run answers. */
  history?: boolean;
  /** One for each of the message's tool calls. */
  requests?: ToolRequest[];
  /** Whether it failed or was cut off in this run. */
  problem?: boolean;
}

/** What came of a request for a tool. `message` is its result. */
export interface ToolRequest {
  problem?: boolean;
  message?: number;
  step?: number;
  call?: number;
  /** What was said inside the tool. */
  turns?: Turn[];
}

export interface Call {
  kind: "model" | "tool" | "retrieval";
  name: string;
  step?: number;
  duration: string;
  error?: string;
  /** The tool call in which it was made. */
  inside?: number;
  /** A model's reply, or a message that holds a tool's result. */
  reply?: number;
  // Of a tool or a retriever:
  arguments?: NamedText[];
  asked_by?: number;
  // Of a model:
  speaker?: string;
  tokens?: string;
  cost?: string;
  finish?: string;
  /** Why the reply is not whole. */
  cut?: string;
  /** The call whose prompt this one's is made from. */
  earlier?: number;
  /** Left out if no prompt was recorded. The earlier prompt's messages after the last edit are kept. */
  prompt?: PromptEdit[];
  /** For a call with no earlier one, the stretches of `Chat.history` that its prompt lacks. */
  left_out?: [start: number, stop: number][];
  /** A position in `Chat.toolsets`. */
  tools?: number;
  /** How the tools on offer differ from the earlier call's. */
  tool_changes?: [name: string, change: "added" | "dropped" | "rewritten"][];
  context?: ContextUse;
}

/** What became of the next `length` messages. Those that are added are `first` and the ones that follow it. */
export type PromptEdit = [
  change: "kept" | "added" | "dropped" | "rewritten",
  length: number,
  first?: number,
  revision?: number,
];

export interface ContextUse {
  tokens: number;
  /** Set if the call reported no input tokens. */
  guessed?: boolean;
  cached: number;
  split?: [system: number, tools: number, history: number, results: number];
  largest: [position: number, tokens: number][];
}

// Tokens and dollars, from `insight.replay.costs`

export interface Usage {
  /** `$0.0123`, `≥ $0.0123` or `unknown`. */
  cost: string;
  /** The part of the cost that is known. It is for the length of a bar, and never to be shown. */
  dollars: number;
  calls: number;
  tokens: [input: number, output: number];
  cached?: number;
  reasoning?: number;
  /** All of this in one line. */
  text: string;
  /** Why the cost is not known in full. */
  unpriced?: string;
}

export interface NamedUsage {
  name: string;
  usage: Usage;
}

export interface Cost {
  /** `$0.0123`, `at least $0.0123` or `unknown`. */
  phrase: string;
  total: Usage;
  models: NamedUsage[];
}

// A session, from `insight.replay.transcript`

export interface Transcript {
  session: string;
  turns: SessionTurn[];
  cost: Cost | null;
  /** How many of its runs have not been read yet. */
  pending: number;
  /** For each run that cannot be read, the reason. */
  unreadable: string[];
}

export interface SessionTurn {
  run: RunHeading;
  duration: string;
  messages: TurnMessage[];
  /** What a paused run asked. */
  questions: string[];
  usage?: Usage;
  error?: string;
}

export interface TurnMessage extends ChatMessage {
  /** Set on what the user did not see, such as a system prompt. Those in a row with one title are folded together. */
  aside?: string;
}

// States

/** A recorded value with text for its leaves. */
export type Tree = string | Tree[] | KeyedTree;

export interface KeyedTree {
  /** Pairs in the JSON, since a browser reorders an object's keys. A patched copy holds a Map. */
  entries: [key: string, value: Tree][] | Map<string, Tree>;
  /** The class of a value that is not a plain dict, or `$text` for a long text whose `$value` lists its pieces. */
  type?: string;
  /** If the value is a message, its position in `Replay.state_messages`. */
  message?: number;
}

/** One that was edited from the message at `base` has only the parts after the first `kept`. */
export interface StateMessage extends ChatMessage {
  line: string;
  /** For the result of a tool, the call on one line. */
  answers?: string;
  base?: number;
  kept?: number;
  /** Whether the text of its first part goes on from that of the part it replaces. */
  grows?: boolean;
}

export type Operation = [op: string, keys: string[], value: Tree];

// Waves, fields and laps

export interface Wave {
  number: number;
  steps: number[];
  lap?: { head: string; tone: Tone; number: number; starts: boolean };
  /** The stretches of alike laps that start at this wave, outermost first. */
  folds?: Fold[];
  /** The waves of each subgraph that ran in this wave, by its step. */
  inside?: Record<number, Wave[]>;
}

export interface Fold {
  head: string;
  tone: Tone;
  /** The number of the first lap. */
  from: number;
  laps: number;
  /** How many waves each lap has. */
  period: number;
}

export interface FieldHistory {
  name: string;
  summary: string;
  /** How many steps wrote the field, and how many of those values were overwritten unread. */
  count: number;
  lost: number;
  writes: FieldWrite[];
}

export interface FieldWrite {
  /** Null for the run's input. */
  step: number | null;
  kind: "input" | "reset" | "set" | "replaced" | "merged" | "appended" | "edited" | "removed" | "unchanged";
  readers?: number[];
  /** The step that overwrote the value. */
  by?: number;
  lost?: boolean;
}

export interface Grid {
  title: string;
  reason: string | null;
  fields: GridField[];
  laps: GridLap[];
}

export interface GridField {
  name: string;
  tested: boolean;
  before: string;
}

export interface GridLap {
  number: number;
  steps: number[];
  cells: [column: number, move: Move, step: number | null, value: string | null][];
}

export type Move = "changed" | "grew" | "counted" | "repeated" | "same" | "untouched";

// The timeline. Times are microseconds from the start of the run.

export interface Timeline {
  duration: number;
  queued: number;
  between: number;
  nodes: { title: string; running: number; waiting: number; share: string; usage?: Usage }[];
  bars: Bar[];
  /** The calls of no listed step, such as those of a workflow's own body. With the nodes, they add up to the run. */
  stepless: (NamedUsage & { spans: SpanBar[] })[];
}

export interface Interval {
  start: number;
  end: number;
}

export interface Bar extends Interval {
  step: number;
  /** A position in `Timeline.nodes`. */
  node: number;
  critical?: boolean;
  queue?: number;
  barrier?: Interval & { for: number };
  usage?: Usage;
  spans?: SpanBar[];
}

export interface SpanBar extends Interval {
  name: string;
  depth?: number;
  usage?: Usage;
  failed?: boolean;
}

// Diagrams, from `insight.diagram`

export interface Diagram {
  width: number;
  height: number;
  nodes: DiagramNode[];
  edges: DiagramEdge[];
  loops: DiagramLoop[];
  terminals: DiagramTerminal[];
  /** Why the diagram is empty, if the graph is too large to draw. */
  missing?: string;
}

export interface Box {
  x: number;
  y: number;
  width: number;
  height: number;
}

/** In a comparison, which of the two runs used a node or an edge. */
export type Side = "a" | "b" | "both" | "neither";

export interface DiagramNode {
  name: string;
  /** The subgraph nodes around it. */
  scope: string[];
  key: string;
  text: string;
  kind: string;
  title: string;
  box: Box;
  steps: number[];
  status?: string | null;
  note?: string;
  stacked?: boolean;
  badge?: string;
  badge_on_top?: boolean;
  /** Its first step that failed. */
  failed?: number;
  members?: string[];
  /** The tools that its steps ran, as a table at the bottom of its box. */
  tools?: { width: number; height: number; rows: DiagramTool[] };
  /** What its calls cost in this run, and all that they used. Its box has room for the cost beside `note`. */
  cost?: string;
  usage?: string;
  inside?: Diagram;
  side?: Side;
}

export interface DiagramTool {
  text: string;
  times: string;
  title: string;
  /** Measured from the table's corner. */
  box: Box;
  steps: number[];
  /** The first step in which it failed. */
  failed?: number;
}

export interface DiagramEdge {
  kind: string;
  scope: string[];
  title: string;
  count: number;
  /** The step after which it first fired. */
  first: number | null;
  label: { text: string; box: Box } | null;
  // An edge from the start has none of these.
  index?: number;
  source?: string;
  target?: string | null;
  condition?: string;
  refused?: number;
  // Of the edges to a stack, only the one that is drawn has these.
  path?: string;
  arrow?: string;
  /** Positions in the diagram's nodes followed by its terminals. */
  ends?: [source: number, target: number];
  merged?: number[];
  side?: Side;
}

export interface DiagramLoop {
  head: string;
  scope: string[];
  tone: Tone;
  box: Box;
  label: { text: string; box: Box };
  /** Only in a comparison. */
  caption?: string;
}

export interface DiagramTerminal {
  kind: "start" | "end";
  reached: boolean;
  box: Box;
}

// Two runs, from `insight.replay.comparison`

export interface Comparison {
  a: RunHeading;
  b: RunHeading;
  same: boolean;
  headline: string;
  context: string[];
  /** The row at which the runs first diverge. */
  opening: number | null;
  rows: ComparisonRow[];
  input: Differences | null;
  state: Differences | null;
  diagram: Diagram;
}

export interface ComparisonRow {
  label: string;
  /** The `key` of its node in the diagram. */
  key: string;
  kind: "same" | "values" | "order" | "route" | "outcome" | "only_a" | "only_b" | "before_fork";
  a?: ComparedStep;
  b?: ComparedStep;
  lap?: number;
  note?: string;
  deciding?: Differences;
  wrote?: Differences;
}

export interface ComparedStep {
  index: number;
  name: string;
  status: string;
  took: string;
}

export interface Differences {
  shown: Difference[];
  more: number;
}

export interface Difference {
  path: string;
  noise: boolean;
  sides?: [a: string | null, b: string | null];
  edits?: TextEdit[];
}

// Many runs, from `insight.across`

export interface Across {
  runs: number;
  statuses: Share[];
  findings: Share[];
  nodes: { name: string; runs: number }[];
  edges: AcrossEdge[];
  loops: AcrossLoop[];
  /** Null if no run called a model. */
  cost: AcrossCost | null;
}

export interface AcrossCost extends Cost {
  /** How many runs called a model, and how many of those are forks. */
  runs: number;
  forks: number;
  /** Null unless every run's cost is known. */
  median: string | null;
  by: { user: CostGroup[]; session: CostGroup[]; run: CostGroup[] };
}

export interface CostGroup extends NamedUsage {
  runs: number;
  /** The id of its newest run. A row that adds up the rest has none. */
  example?: string;
  /** The user's first message. */
  preview?: string;
}

export interface Share {
  name: string;
  count: number;
  /** The id of the newest such run. */
  example: string | null;
}

export interface AcrossEdge {
  source: string;
  target: string | null;
  runs: number;
  times: number;
  example: string | null;
}

export interface AcrossLoop {
  head: string;
  /** How often the loop was entered. */
  entered: number;
  median_laps: number;
  most_laps: number;
  endings: Share[];
}
