"""A serial reading of the rules for waves, joins, state and loops, for the engine to be checked against.

It shares no code with Wavetrail and is slow on purpose: it copies the whole state for every step, and
searches the graph afresh for every question. Keep it that plain, so that it can be checked by eye.
"""

from collections import UserDict
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field

FUSE_LAPS = 25
LONGEST_CYCLE = 16


@dataclass(frozen=True)
class Edge:
    source: str
    target: str | None  # None is END
    cond: Callable | None = None


@dataclass(frozen=True)
class Guard:
    """What `set_loop` was told. A patience of None turns convergence off."""

    max_laps: int | None = None
    exit_to: str | None = None
    patience: int | None = 2
    ignore: tuple = ()


@dataclass(frozen=True)
class Workflow:
    nodes: dict[str, Callable]
    edges: list[Edge]
    entries: list[str]
    input: dict
    reducers: dict[str, Callable] = field(default_factory=dict)
    guards: dict[str, Guard] = field(default_factory=dict)
    max_waves: int | None = None


@dataclass(eq=False)
class Step:
    node: str
    wave: int
    earlier: set  # every step that this one is in sequence with
    writes: dict = field(default_factory=dict)
    touched: set = field(default_factory=set)
    failed: bool = False
    state: dict | None = None  # once this step has been applied


@dataclass
class Stay:
    head: str
    starts: list = field(default_factory=list)  # the state as each lap began
    steps: list = field(default_factory=list)
    reason: str | None = None


@dataclass
class Trigger:
    fired: set = field(default_factory=set)  # positions in `Shape.links`
    earlier: set = field(default_factory=set)


class Refused(Exception):
    """An edit could mean two things to a reducer."""


class Watched(UserDict):
    """A private copy of the state that notes which fields are read."""

    def __init__(self, state, reads):
        super().__init__(deepcopy(state))
        self.reads = reads
        self.copying = set()

    def keys(self):
        self.copying = set(self.data)  # `{**state}` passes the fields on, and that is no reading of them.
        return self.data.keys()

    def __getitem__(self, name):
        if name not in self.copying:
            self.reads.add(name)
        self.copying.discard(name)
        return self.data[name]


def reach(starts, links):
    """The starts, and every node that the links lead to from them."""
    found = set(starts)
    while more := {target for source, target in links if source in found} - found:
        found |= more
    return found


def on_cycle(node, links):
    return node in reach([target for source, target in links if source == node], links)


def among(nodes, links):
    return [(source, target) for source, target in links if source in nodes and target in nodes]


class Shape:
    """A workflow's loops, as {head: nodes} with outer loops first, and whether it may run."""

    def __init__(self, flow):
        self.flow = flow
        self.links = [(edge.source, edge.target) for edge in flow.edges]
        self.exits = {}
        for head, guard in flow.guards.items():
            if guard.exit_to:
                self.exits[head] = len(self.links)
                self.links.append((head, guard.exit_to))
        self.order = []
        for entry in flow.entries:
            self._walk(entry)
        self.loops = {}
        self._find_loops(set(self.order))

    def _walk(self, node):
        if node is not None and node not in self.order:
            self.order.append(node)
            for source, target in self.links:
                if source == node:
                    self._walk(target)

    def _find_loops(self, nodes):
        links = among(nodes, self.links)
        for head in self.order:
            if head in nodes and on_cycle(head, links):
                loop = {node for node in reach([head], links) if head in reach([node], links)}
                self.loops[head] = loop
                self._find_loops(loop - {head})
                nodes = nodes - loop

    def valid(self):
        guards = self.flow.guards
        always = [(edge.source, edge.target) for edge in self.flow.edges if edge.cond is None]
        return (
            set(self.order) == set(self.flow.nodes)
            and all(head in self.loops and guards[head].exit_to not in self.loops[head] for head in guards)
            and all(head in guards or not on_cycle(head, among(loop, always)) for head, loop in self.loops.items())
        )

    def goes_round(self, link, node):
        """Whether the link leads back to the head of a loop around the node."""
        source, target = link
        return {source, node} <= self.loops.get(target, set())


class Reference:
    """Runs a workflow. `status`, `state`, `steps` and `stays` are the result; `seen` names what happened."""

    def __init__(self, flow):
        self.flow = flow
        self.shape = Shape(flow)
        self.state = deepcopy(flow.input)
        self.steps = []
        self.stays = []
        self.seen = set()
        self.triggered = {entry: Trigger() for entry in flow.entries}
        self.going = {}
        self.cut_off = set()
        self.clashed = False
        self.status = "completed" if self.shape.valid() else "invalid"
        wave = 1
        while self.status in ("completed", "stopped") and (nodes := self.next_wave(wave)):
            self.run_wave(wave, nodes)
            wave += 1

    def end(self, status, why):
        self.status = status
        self.seen.add(why)

    # Which nodes run

    def held(self, node):
        loops = self.shape.loops
        others = set(self.triggered) - {node}
        if node in self.going and others & loops[node]:
            self.seen.add("drain")
            return True
        # To run the head of a loop that is going is to start a new lap, whichever edge led there.
        heads = {head for head in self.going if head != node and node in loops[head]}
        links = {
            index: link
            for index, link in enumerate(self.shape.links)
            if not self.shape.goes_round(link, node) and link[0] not in heads
        }
        coming = reach(others, links.values())
        unfired = [link for index, link in links.items() if index not in self.triggered[node].fired]
        if any(target == node and source in coming for source, target in unfired):
            self.seen.add("held")
            return True
        return False

    def next_wave(self, wave):
        while True:
            self.triggered = {n: t for n, t in self.triggered.items() if n not in self.cut_off}
            for head in list(self.going):
                if not self.shape.loops[head] & set(self.triggered):
                    self.going.pop(head).reason = "exited"
            ready = [n for n in self.flow.nodes if n in self.triggered and (wave == 1 or not self.held(n))]
            assert ready or not self.triggered, "the rules hold every triggered node"
            stops = [(n, reason) for n in ready if n in self.going and (reason := self.reason_to_stop(n))]
            if not stops:
                break
            self.stop(*min(stops, key=lambda stop: stop[1] == "fuse"))
            if self.status == "failed":
                return []
        if ready and self.flow.max_waves is not None and wave > self.flow.max_waves:
            for stay in self.going.values():
                stay.reason = "fuse"
            self.end("failed", "max_waves")
            return []
        return ready

    # When a loop stops

    def reason_to_stop(self, head):
        stay, guard = self.going[head], self.flow.guards.get(head, Guard())
        if guard.patience is not None:
            fields = {name for step in stay.steps for name in step.touched} - set(guard.ignore)
            states = [{name: state.get(name) for name in fields} for state in [*stay.starts, self.state]]
            for period in range(1, LONGEST_CYCLE + 1):
                last = states[-(period * guard.patience + 1) :]
                if len(last) > period * guard.patience and last[period:] == last[:-period]:
                    return "converged" if period == 1 else "oscillating"
        if len(stay.starts) == guard.max_laps:
            return "max_laps"
        if len(stay.starts) == FUSE_LAPS and guard.max_laps is None and self.flow.max_waves is None:
            return "fuse"
        return None

    def stop(self, head, reason):
        stay = self.going.pop(head)
        stay.reason = reason
        trigger = self.triggered.pop(head)
        if reason == "fuse":
            self.end("failed", "fuse")
        elif head in self.shape.exits:
            self.seen.add("exit_to")
            self.fire(self.shape.exits[head], trigger.earlier | self.up_to(stay.steps))
        else:
            self.end("stopped", "stopped_loop")
            onward = [link for link in self.shape.links if not self.shape.goes_round(link, head)]
            self.cut_off |= reach([head], onward)

    # What a wave does

    @staticmethod
    def up_to(steps):
        return {earlier for step in steps for earlier in (step, *step.earlier)}

    def fire(self, index, earlier):
        target = self.shape.links[index][1]
        if target is not None:
            trigger = self.triggered.setdefault(target, Trigger())
            trigger.fired.add(index)
            trigger.earlier |= earlier

    def run_wave(self, wave, nodes):
        began = deepcopy(self.state)
        for head in nodes:
            if head in self.shape.loops:
                if head not in self.going:
                    self.going[head] = Stay(head)
                    self.stays.append(self.going[head])
                self.going[head].starts.append(began)
        steps = [self.begin(node, wave) for node in nodes]
        for step in steps:
            self.run_step(step, began)
            step.state = deepcopy(self.state)
            self.steps.append(step)
            for head, stay in self.going.items():
                if step.node in self.shape.loops[head]:
                    stay.steps.append(step)
        if self.clashed or any(step.failed for step in steps):
            self.status = "failed"

    def begin(self, node, wave):
        before = [step for step in self.steps if step.node == node]
        if node in self.going:
            before += self.going[node].steps
        return Step(node, wave, self.triggered.pop(node).earlier | self.up_to(before))

    def run_step(self, step, began):
        try:
            writes = self.writes_of(step, began)
        except Exception as error:
            step.failed = True
            self.seen.add("refused" if isinstance(error, Refused) else "raised")
            return
        for other in self.steps:
            shared = set(writes) & set(other.writes) - set(self.flow.reducers)
            if other not in step.earlier and any(writes[name] != other.writes[name] for name in shared):
                # Both writes stay in the record, so that they can be compared.
                self.clashed = True
                self.seen.add("conflict" if other.wave == step.wave else "conflict_across_waves")
        step.writes = writes
        step.touched |= set(writes)
        self.state = self.merged(self.state, writes)

        own = Watched(self.merged(began, writes), step.touched)
        edges = {index: edge for index, edge in enumerate(self.flow.edges) if edge.source == step.node}
        taken = [index for index, edge in edges.items() if edge.cond is None or edge.cond(own)]
        for index in taken:
            self.fire(index, self.up_to([step]))
        if len(edges) >= 2 and not taken:
            self.end("stopped", "dead_end")

    def writes_of(self, step, began):
        state = Watched(began, step.touched)
        result = self.flow.nodes[step.node](state)
        if result is None or result is state:
            result = state.data
        elif not set(began) <= set(result):
            return result
        writes = {name: value for name, value in result.items() if name not in began or value != began[name]}
        for name in set(writes) & set(self.flow.reducers):
            old, new = began[name], writes[name]
            if not isinstance(new, list) or new[: len(old)] != old:
                raise Refused(name)
            writes[name] = new[len(old) :]
        return writes

    def merged(self, state, writes):
        reducers = self.flow.reducers
        return state | {n: reducers[n](state[n], v) if n in reducers else v for n, v in writes.items()}
