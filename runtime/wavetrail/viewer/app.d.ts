// The types of the viewer's own parts: its state, its panels, and what it asks of a host.

import type {
  Across,
  Box,
  Comparison,
  DiagramEdge,
  DiagramLoop,
  DiagramNode,
  DiagramTerminal,
  DiagramTool,
  NamedText,
  PromptEdit,
  Replay,
  RunHeading,
  Tone,
  Transcript,
  Wave,
} from "./types.js";

/** Everything that the panels share. */
export interface State {
  replay: Replay | null;
  step: number | null;
  playing: boolean;
  /** Whether a request to the host is under way. */
  busy: boolean;
  theme: "light" | "dark" | null;
  /** Whether the selection follows the latest step of a run in progress. */
  following?: boolean;
  speed?: number;
  /** The titles of the two open tabs. */
  stage?: string;
  inspector?: string;
  field?: string | null;
  query?: string;
  stateSide?: string;
  /** Whether the Fields tab shows messages as they were recorded. */
  rawFields?: boolean;
  /** The call that was chosen. It holds while its step is selected. `position` is a message of its prompt to show. */
  call?: { run: string; step: number | null; number: number; position?: number };
  promptView?: "Changes" | "Whole";
  /** The node whose calls the context chart shows, if not all. */
  speaker?: string;
  timeView?: "By node" | "By step";
  timeWindow?: { run: string; from: number; length: number | null };
  // The rest is set only under a host that offers other runs.
  source?: Source;
  library?: Library;
  filter?: Filter;
  filtering?: boolean;
  notice?: string | null;
  pollError?: string | null;
  /** The id of the run that the open one is compared with. */
  compare?: string | null;
  comparison?: Comparison | null;
  across?: Across | null;
  acrossView?: "Paths" | "Cost";
  transcript?: Transcript;
  rerun?: { step?: number } | null;
}

/** Where the open run comes from. `pick` chooses among the runs of a trace. */
export type Source = { run?: string; file?: string; upload?: string; pick?: string };

export interface Library {
  runs: ListedRun[];
  /** How many runs have not been checked for findings yet. */
  pending: number;
  location: string;
  store?: string | null;
  graphs?: string[];
  upload_limit?: number;
  jaeger?: string;
}

export interface ListedRun extends RunHeading {
  order: number;
  tags: string[];
  findings: string[];
  /** These two come with the findings, for a run that called a model. */
  cost?: string;
  usage?: string;
  /** Why the run cannot be read. Such a run has no start, steps or parent. */
  reason?: string;
}

export interface Filter {
  text?: string;
  look?: boolean;
  status?: string;
  finding?: string;
  tag?: string;
  session?: string;
  user?: string;
  since?: string;
  until?: string;
}

export interface Action {
  verb: "resume" | "fork";
  run?: string;
  step?: number;
  edit?: NamedText[];
  answers?: NamedText[];
}

/** What each kind of request carries. */
export interface Requests {
  run: { id: string };
  file: { path: string };
  upload: { file: File };
  pick: { id: string };
  trace: { id: string };
  compare: { id: string | null };
  refresh: object;
  across: { ids: string[] };
  session: { id: string };
  values: { step?: number };
  act: Action;
  download: { format: string };
}

/** A `quiet` request does not dim the page while it waits. */
export type Message<Kind extends keyof Requests = keyof Requests> = {
  [K in Kind]: { kind: K; quiet?: boolean } & Requests[K];
}[Kind];

/** `values` gives each field as text to edit, and `act` the reason if it was refused. */
export type Reply<Kind> = Kind extends "values" ? NamedText[] : Kind extends "act" ? string | undefined : unknown;

export interface Host {
  /** Asks for other data. Without it, the viewer shows one run and no list. */
  request?(message: Message): Promise<unknown>;
  /** Hears of each change to the open run or the selection. */
  moved?(state: State): void;
}

export type Watcher = (state: State) => unknown;

/** What a panel is given. Whatever it watches ends when `signal` aborts. */
export interface App {
  signal: AbortSignal;
  state: State;
  set(changes: Partial<State>): void;
  /** Calls `run` now, and again whenever one of `keys` changes. */
  watch(keys: (keyof State)[], run: Watcher): void;
  select(step: number): void;
  request<M extends Message>(message: M): Promise<Reply<M["kind"]>>;
}

export type Slot = "side" | "head" | "alerts" | "stage" | "inspector" | "foot" | "empty";

/** Panels outside `side` are mounted afresh for each replay, and a tab only while it is shown. */
export interface Panel {
  slot: Slot;
  /** The tab's title, for the slots `stage` and `inspector`. */
  title?: string;
  when?(state: State): boolean;
  mount(app: App): Element;
}

/** The waves of the graph or subgraph that a step is in, and the position of the step's own wave. */
export interface WavePlace {
  waves: Wave[];
  column: number;
}

export interface StepOrder {
  /** Every step, with each subgraph's step just before those inside it. */
  all: number[];
  /** Each step's position in `all`. */
  rank: number[];
  /** The subgraph steps around a step, outermost first, and then the step. */
  lineage(step: number): number[];
  placeOf(step: number): WavePlace;
  /** The waves inside a subgraph's step. */
  wavesIn(step: number): Wave[] | undefined;
}

/** A message of a prompt, and what became of it since the call before. A dropped one has no position. */
export interface PromptRow {
  change: PromptEdit[0];
  message: number;
  position: number | null;
  /** For a rewritten message, its earlier version and its word diff. */
  was?: number;
  revision?: number;
}

// Elements

export type Child = Node | string | number | boolean | null | undefined | Child[];

export type Attributes = {
  [Name in keyof HTMLElementEventMap as `on${Name}`]?: (event: HTMLElementEventMap[Name]) => void;
} & Record<string, unknown>;

type TagOf<Selector> = Selector extends `${infer Tag}.${string}` ? Tag : Selector;

export type ElementOf<Selector> =
  TagOf<Selector> extends keyof HTMLElementTagNameMap ? HTMLElementTagNameMap[TagOf<Selector>] : HTMLElement;

// Drawing diagrams

export type Point = { x: number; y: number };

/** How a panel wants one node, edge or loop drawn. A class may set `--stroke` on an edge and `--mark` on a node. */
export interface Marks {
  /** Called when one of the tools in a node's box is clicked. */
  ontool?: (tool: DiagramTool) => void;
  class?: string;
  /** Bold, pale, dashed, or for a node, highlighted. */
  when?: "past" | "later" | "never" | "now";
  title?: string;
  label?: string;
  badge?: string;
  /** What follows a node's own note, under its name. */
  note?: string;
  width?: number;
  tone?: Tone;
  onclick?: () => void;
}

/** Keeps the pan, the zoom and the unfolded nodes from one drawing to the next. */
export interface DiagramMemory {
  view?: [x: number, y: number, scale: number] | null;
  opened?: Set<string>;
}

export interface DiagramOptions {
  label?: string;
  node?(node: DiagramNode): Marks | null;
  edge?(edge: DiagramEdge): Marks;
  loop?(loop: DiagramLoop): Marks;
  /** `key` goes in the bottom left corner, and `tools` beside the zoom buttons. */
  key?: Element;
  tools?: Element;
  memory?: DiagramMemory;
  /** Called after folding has redrawn the diagram. It may return a box to keep in view. */
  drawn?(): Box | undefined;
}

/** A diagram's parts, moved to make room for the nodes that are unfolded. */
export interface PlacedDiagram {
  width: number;
  height: number;
  nodes: PlacedNode[];
  terminals: PlacedTerminal[];
  edges: PlacedEdge[];
  loops: PlacedLoop[];
}

export type PlacedNode = { view: DiagramNode; box: Box; inside?: PlacedDiagram };
export type PlacedTerminal = { view: DiagramTerminal; box: Box };
export type PlacedEdge = { view: DiagramEdge; path: string; arrow: string; label: Point };
export type PlacedLoop = { view: DiagramLoop; box: Box; label: Box };

/** The nodes and edges that are drawn now. */
export interface DrawnParts {
  nodes: { view: DiagramNode; element: SVGElement; box: Box }[];
  edges: { view: DiagramEdge; element: SVGElement }[];
}
