"""The snapshot format. These models define it, and its JSON Schema is published from them.

Applying the steps' patches in order to `input` gives `state`. Values are JSON as `record.encoder` writes
it, with secrets already masked. Times are nanoseconds since the Unix epoch.

Runs are written without these models (see `record.journal`), so only readers pay to import pydantic.
"""

from __future__ import annotations

from typing import Annotated, Any, Literal, NotRequired

from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from wavetrail.agents.prices import priced
from wavetrail.agents.usage import Usage

RunStatus = Literal["running", "completed", "stopped", "paused", "failed", "cancelled", "crashed", "unknown"]
StepStatus = Literal["running", "ok", "error", "paused", "cancelled"]
LoopReason = Literal["exited", "converged", "oscillating", "max_laps", "fuse"]
Time = Annotated[int, Field(ge=0, lt=2**63)]
Count = Annotated[int, Field(ge=0)]


class Op(TypedDict):
    """One RFC 6902 operation."""

    op: Literal["add", "replace", "remove"]
    path: str
    value: NotRequired[Any]


class Model(BaseModel):
    """A frozen part of a snapshot. `part["name"]` reads it as one would read the JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True, use_attribute_docstrings=True)

    def __getitem__(self, name: str) -> Any:
        return self.__dict__[name]


class Node(Model):
    name: str
    kind: Literal["node", "router", "subgraph"] = "node"
    graph: Shape | None = None
    """A subgraph's own shape."""


class Edge(Model):
    source: str
    target: str | None
    """Null for an edge to END."""
    kind: Literal["always", "condition", "route", "exit_to"] = "always"
    """An `exit_to` edge leads from a loop's head to where the loop goes when it is stopped."""
    label: str = ""
    """A condition's source text or name, or a route's label."""


class LoopShape(Model):
    head: str
    nodes: list[str]
    """Every node in the loop, with the head and the nodes of inner loops."""
    max_laps: int | None = None
    poll_interval: float | None = None
    """Set when the loop is declared to wait on the outside world."""


class Shape(Model):
    """A graph without its code."""

    nodes: list[Node] = []
    edges: list[Edge] = []
    entries: list[str] = []
    loops: list[LoopShape] = []
    """Outer loops come before the loops inside them."""
    reducers: list[str] = []
    """The fields that have a reducer."""

    def inside(self, step: Step) -> Shape:
        """The graph that a step's own steps belong to."""
        return step.graph or next((node.graph for node in self.nodes if node.name == step.node), None) or Shape()


class Loop(Model):
    """One stay in a loop. An inner loop has a stay for each time that it was entered."""

    head: str
    laps: int
    reason: LoopReason | None = None
    """Null while the loop is going, or if the run ended in the middle of it."""
    waves: list[int] = []
    """The wave in which each lap began."""
    last_wave: int | None = None
    """The wave of the loop's last step. Null while the loop is going."""
    exit_to: str | None = None
    """The node that the run went on with, if the loop was stopped and has one."""


class Error(Model):
    type: str
    message: str
    traceback: str = ""
    node: str | None = None
    """On a run's error, the node at fault, if there is one."""

    def __str__(self) -> str:
        return f"{self.type}: {self.message}"


class Span(Model):
    """A span that was opened inside a step, such as a model call. Its content is given as positions in `payloads`."""

    name: str
    span_id: str
    parent_id: str
    start_ns: Time
    end_ns: Time
    kind: Literal["model", "tool", "retrieval", "other"] = "other"
    source: str | None = None
    """The instrumentation that reported it."""
    model: str | None = None
    provider: str | None = None
    response_id: str | None = None
    input_tokens: int | None = None
    """Cached tokens included."""
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    from_cache: bool | None = None
    """Set if the application's own cache answered, so that its tokens were not spent."""
    price: dict[str, float] | None = None
    """What `configure(prices=)` gave its model. It is here so that a run that never ends has it too."""
    prompt: Count | None = None
    tools: Count | None = None
    reply: Count | None = None
    finish_reason: str | None = None
    tool: str | None = None
    call_id: str | None = None
    arguments: Count | None = None
    result: Count | None = None
    error: str | None = None
    attributes: dict[str, Any] = {}
    """Without those that hold a call's content."""
    traced: bool = True
    """False for a call that an adapter noted, which was never an OpenTelemetry span."""
    node: str | None = None
    """With `wave` and `item`, the step that it ran in. Only a span that is listed apart from its step has them."""
    wave: int | None = None
    item: int | None = None


class Step(Model):
    """One run of a node."""

    node: str
    wave: int
    span_id: str = ""
    status: StepStatus = "ok"
    patch: list[Op] = Field(default_factory=list)
    lap: int = 1
    """The lap of the innermost loop around the node, and 1 outside loops."""
    start_ns: Time = 0
    end_ns: Time | None = None
    queued_ns: Time = 0
    """How long a limit kept the step waiting before `start_ns`."""
    after: list[int] = Field(default_factory=list)
    """The steps that led directly to this one, as positions in the same list of steps."""
    reads: list[str] = Field(default_factory=list)
    """The fields that the node read."""
    writes: list[str] = Field(default_factory=list)
    """The fields that the node wrote, also where the value stayed the same."""
    sets: list[str] = Field(default_factory=list)
    """Those of them that it set past their reducer."""
    condition_reads: list[str] = Field(default_factory=list)
    """The fields that the conditions on its edges read."""
    edges: list[int] = Field(default_factory=list)
    """The edges taken, as positions in the graph's edges. The node's other conditions did not hold."""
    attempts: int = 1
    errors: list[Error] = Field(default_factory=list)
    """One for each attempt that failed."""
    degraded: Literal["fallback", "default"] | None = None
    """Set when a fallback or a router's default stood in for the node's own result."""
    item: int | None = None
    """The position of the step's item, in a fan-out over a list."""
    item_id: int | str | None = None
    """Set if an edit moved or added the item: its position before that, or a name for a new one."""
    update: dict[str, Any] | None = None
    """What the node wrote, if the step has finished but its wave has not, so that it has no patch yet."""
    last: bool = False
    """Set on a fan-out's last item, once they have all succeeded."""
    stopped: bool = False
    """Set if its subgraph was stopped, so that nothing after it ran."""
    answered: bool = False
    """Set if it, or a step of its subgraph, got a person's answer."""
    after_stall: str | None = None
    """The head of a loop with no `set_loop` that had been stopped by the end of this step. Resuming after `RunStopped`
    goes back to that stop, and uses the step's kept result."""
    ahead: bool = False
    """Set if it started before its wave, which the run then never reached. It is no part of the path."""
    preset: dict[str, Literal["reset", "edit", "lost"]] = Field(default_factory=dict)
    """The fields that were set just before it, by a loop's `reset` or by a person, or that steps which are missing
    from an imported trace may have set. Its patch includes that."""
    spans: list[Span] = Field(default_factory=list)
    steps: list[Step] = Field(default_factory=list)
    """A subgraph's own steps. They count their own waves, and their patches apply to the state that it began
    with, which is the state before step `base` of this step's list, patched with `opening`."""
    base: int | None = None
    """Null for this step's own position."""
    opening: list[Op] = Field(default_factory=list)
    loops: list[Loop] = Field(default_factory=list)
    """A subgraph's own loops."""
    graph: Shape | None = None
    """The subgraph's shape, if the node made it at run time."""


class Accepted(Model):
    """What a question accepts as its answer. With neither part, anything."""

    type: Literal["bool", "int", "float", "str", "list", "dict"] | None = None
    choices: list[Any] | None = None


class Question(Accepted):
    """A question that a paused run waits on."""

    id: str
    question: Any


class Result(Step):
    """A finished step of a wave that did not end well. It is kept so that `resume` need not run it again."""

    address: str
    """The waves, items and nodes that lead to it, through any subgraphs."""
    sets: list[str] = []
    """The fields of `update` that are new values. The others are for their reducers."""
    removes: list[str] = []
    before_edit: int | None = None
    """The first of its wave's edits that came after it, counted from 0. Its writes to their fields are dropped."""
    routes: list[tuple[str | None, str | None]] | None = None
    """The target and the route's label of each edge that it took. Null if its edges were not tested."""


class Edit(Model):
    """The fields that a person set, on resuming, before a step."""

    wave: int
    step: int
    values: dict[str, Any]
    subgraphs: dict[str, int | None] = {}
    """The wave that each subgraph had reached by then, by its step's address. Null for one that had finished."""


class Parent(Model):
    """The run that this one was forked from, at which step, and with what edit."""

    id: str
    step: int
    edit: dict[str, Any] = {}


class Gap(Model):
    """Something that the trace of an imported run did not hold."""

    kind: Literal["no_run_span", "lost_steps", "damaged", "keys_only", "cut", "mismatch", "lost_calls", "masked"]
    message: str


class Spending(Model):
    """The tokens of a run's calls of one model, within one tier of prices."""

    model: str | None = None
    provider: str | None = None
    calls: Annotated[int, Field(ge=1)]
    input_tokens: Count = 0
    output_tokens: Count = 0
    cached_tokens: Count = 0
    cache_write_tokens: Count = 0
    reasoning_tokens: Count = 0
    unreported: bool = False
    """Set if the calls succeeded and reported no tokens, so that their cost is not known."""
    price: dict[str, float] | None = None
    """The price that `configure(prices=)` gave the model, in US dollars for a million tokens."""


class Summary(Model):
    """What a list of runs shows. It is the first line of a stored snapshot."""

    format: Literal[1, 2]
    id: str
    trace_id: str
    name: str
    status: RunStatus
    source: str = "wavetrail"
    """What ran the workflow."""
    start_ns: Time = 0
    end_ns: Time | None = None
    step_count: int = 0
    tags: dict[str, Any] = {}
    parent_id: str | None = None
    """Set on a fork."""
    imported: bool = False
    """Set if it was rebuilt from a trace. Only then can its status be `unknown`."""
    stalled_loop: str | None = None
    """The head of a loop with no `set_loop` that the default detector stopped. The caller got `RunStopped`."""
    session: str | None = None
    user: str | None = None
    preview: str | None = None
    """The start of the user's last message before the run."""
    spent: list[Spending] | None = None
    """Null where only the whole snapshot can tell: in format 1, and in the summary of a run that has not ended."""

    @property
    def usage(self) -> Usage:
        """What `spent` adds up to, with its cost."""
        return Usage.total(priced(vars(spent), self.start_ns) for spent in self.spent or ())

    @property
    def can_fork(self) -> bool:
        """A watched workflow has no graph that Wavetrail could run, and a trace is too little to go on from."""
        return self.source == "wavetrail" and not self.imported

    @property
    def can_resume(self) -> bool:
        is_unfinished = self.status in ("paused", "failed", "cancelled", "crashed") or self.stalled_loop is not None
        return self.can_fork and is_unfinished


class Snapshot(Summary):
    """One run of a workflow."""

    span_id: str = ""
    parent_span_id: str | None = None
    sampled: bool = True
    """False if a sampler dropped the run's trace. A resumed run keeps to that."""
    graph: Shape
    input: dict[str, Any]
    state: dict[str, Any]
    loops: list[Loop] = []
    steps: list[Step]
    spans: list[Span] = []
    """The spans of no listed step: those of a workflow's own body, and of steps that were later run again."""
    payloads: list[Any] = []
    """The messages, prompts, tools, arguments and results of calls, each once. See `record.payloads`."""
    error: Error | None = None
    questions: list[Question] = []
    """Those that a paused run waits on."""
    answers: dict[str, Any] = {}
    """By the id of their question."""
    accepted: dict[str, Accepted] = {}
    """What the questions from before the last resume accept, by their ids. A fork's answers are checked against it."""
    edits: list[Edit] = []
    results: list[Result] = []
    objects: dict[str, Any] = {}
    """The attributes of the plain objects that a pause saved, by their `$number`."""
    parent: Parent | None = None
    gaps: list[Gap] = []
    """A value that is not known stands as `{"$type": "unknown"}`."""
