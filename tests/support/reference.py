"""A serial reading of the rules for waves, joins, state and loops, for the engine to be checked against.

It shares no code with Wavetrail and is slow on purpose: it copies the whole state for every step, and
searches the graph afresh for every question. Keep it that plain, so that it can be checked by eye. It takes no notice
of declared reads and writes, which may change when a node starts and nothing else.
"""

import pickle
from collections import Counter, UserDict
from dataclasses import dataclass, field, replace

from tests.support.workflows import Guard, Shape, Workflow, reach

FUSE_LAPS = 100
LONGEST_CYCLE = 16


def deepcopy(value):
    """As `copy.deepcopy`, and several times faster on plain data."""
    return pickle.loads(pickle.dumps(value))


@dataclass(eq=False)
class Step:
    node: str
    wave: int
    earlier: set  # every step that this one is in sequence with
    item: int | None = None  # its position, under `each`
    arguments: tuple = ()  # its item, under `each`
    filling: str | None = None  # the `into` field, while later items have yet to add to it
    updates: list = field(default_factory=list)  # one dict, or one for each step of a subgraph
    inside: "Reference | None" = None
    touched: set = field(default_factory=set)
    failed: bool = False
    state: dict | None = None  # once this step has been applied

    @property
    def writes(self):
        return {name: value for update in self.updates for name, value in update.items()}


@dataclass
class LoopRun:
    head: str
    starts: list = field(default_factory=list)  # the state as each lap began, before any reset
    steps: list = field(default_factory=list)
    reason: str | None = None
    cut_short_in: int = 0  # the lap in which something inside it was stopped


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
        self.original, self.reads = state, reads
        self.copying = set()

    def keys(self):
        self.copying = set(self.data)  # `{**state}` passes the fields on, and that is no reading of them.
        return self.data.keys()

    def __getitem__(self, name):
        if name not in self.copying:
            self.reads.add(name)
        self.copying.discard(name)
        return self.data[name]


class Reference:
    """Runs a workflow. `status`, `state`, `steps`, `loop_runs` and `calls` are the result.

    `seen` names what happened.
    """

    def __init__(self, flow):
        self.flow = flow
        self.shape = Shape(flow)
        self.state = deepcopy(flow.input)
        self.steps = []
        self.loop_runs = []
        self.seen = set()
        self.calls = Counter()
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
        if self.flow.of(node).join == "any":
            return False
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
                    left = self.going.pop(head)
                    left.reason = None if left.cut_short_in == len(left.starts) else "exited"
            ready = [n for n in self.flow.nodes if n in self.triggered and (wave == 1 or not self.held(n))]
            assert ready or not self.triggered, "the rules hold every triggered node"
            stops = [(n, reason) for n in ready if n in self.going and (reason := self.reason_to_stop(n))]
            if not stops:
                break
            self.stop(*min(stops, key=lambda stop: stop[1] == "fuse"))
            if self.status == "failed":
                return []
        if ready and self.flow.max_waves is not None and wave > self.flow.max_waves:
            for loop_run in self.going.values():
                loop_run.reason = "fuse"
            self.end("failed", "max_waves")
            return []
        return ready

    # When a loop stops

    def reason_to_stop(self, head):
        loop_run, guard = self.going[head], self.flow.guards.get(head, Guard())
        if guard.patience is not None:
            fields = {name for step in loop_run.steps for name in step.touched} - set(guard.ignore)
            states = [{name: state.get(name) for name in fields} for state in [*loop_run.starts, self.state]]
            for period in range(1, LONGEST_CYCLE + 1):
                last = states[-(period * guard.patience + 1) :]
                if len(last) > period * guard.patience and last[period:] == last[:-period]:
                    return "converged" if period == 1 else "oscillating"
        if len(loop_run.starts) == guard.max_laps:
            return "max_laps"
        if len(loop_run.starts) == FUSE_LAPS and guard.max_laps is None and self.flow.max_waves is None:
            return "fuse"
        return None

    def stop(self, head, reason):
        loop_run = self.going.pop(head)
        loop_run.reason = reason
        trigger = self.triggered.pop(head)
        if reason == "fuse":
            self.end("failed", "fuse")
        elif head in self.shape.exits:
            self.seen.add("exit_to")
            self.fire(self.shape.exits[head], trigger.earlier | self.up_to(loop_run.steps))
        else:
            self.give_up(head, "stopped_loop")

    def give_up(self, node, why):
        self.end("stopped", why)
        for head, loop_run in self.going.items():
            if node in self.shape.loops[head]:
                loop_run.cut_short_in = len(loop_run.starts)
        self.cut_off |= reach([node], [link for link in self.shape.links if not self.shape.goes_round(link, node)])

    # What a wave does

    @staticmethod
    def up_to(steps):
        return set(steps).union(*(step.earlier for step in steps))

    def fire(self, index, earlier):
        target = self.shape.links[index][1]
        if target is not None:
            trigger = self.triggered.setdefault(target, Trigger())
            trigger.fired.add(index)
            trigger.earlier |= earlier

    def run_wave(self, wave, nodes):
        left = deepcopy(self.state)
        for head in [node for node in nodes if node in self.shape.loops]:
            if head in self.going:
                self.reset(self.going[head])
            else:
                self.going[head] = LoopRun(head)
                self.loop_runs.append(self.going[head])
            self.going[head].starts.append(left)
        self.run_nodes([self.begin(node, wave) for node in nodes], deepcopy(self.state))
        if self.clashed or any(step.failed for step in self.steps):
            self.status = "failed"

    def reset(self, loop_run):
        for name in self.flow.guards.get(loop_run.head, Guard()).reset:
            if self.state[name] != loop_run.starts[0][name]:
                self.seen.add("reset")
            self.state = self.state | {name: loop_run.starts[0][name]}

    def begin(self, node, wave):
        before = [step for step in self.steps if step.node == node]
        if node in self.going:
            before += self.going[node].steps
        return Step(node, wave, self.triggered.pop(node).earlier | self.up_to(before))

    def run_nodes(self, steps, began):
        for step in steps:
            self.run_node(step, began)

    def run_node(self, first, began, *, keep=list, deciding_on=None):
        """`keep` chooses the updates that count, and `deciding_on` replaces `began` for the conditions."""
        node, options = first.node, self.flow.of(first.node)
        steps, labels = [first], []
        if options.each:
            first.touched.add(options.each)
            self.seen.add("each" if began[options.each] else "no_items")
            steps = [replace(first, item=at, filling=options.into) for at in range(len(began[options.each]))] or steps
            steps[-1].filling = None
        own = deciding_on or began
        for step in steps:
            try:
                if self.flow.routes(node):
                    labels = self.choose(step, began)
                else:
                    step.updates = self.updates_of(step, began)
            except Exception as error:
                step.failed = True
                self.seen.add("refused" if isinstance(error, Refused) else "raised")
            own = self.merged(own, step)
            step.updates = keep(step.updates)
            self.apply(step)
        if any(step.failed for step in steps):
            return
        if first.inside and first.inside.status == "stopped":
            self.give_up(node, "stopped_inside")
            return
        self.decide(steps, own, labels)

    def decide(self, steps, state, labels):
        node, own = steps[0].node, Watched(state, steps[-1].touched)
        edges = {index: edge for index, edge in enumerate(self.flow.edges) if edge.source == node}
        taken = [i for i, e in edges.items() if (e.label in labels if e.label else e.cond is None or e.cond(own))]
        for index in taken:
            self.fire(index, self.up_to(steps))
        if len(edges) >= 2 and not taken:
            self.end("stopped", "dead_end")

    def apply(self, step):
        writes = step.writes
        could_clash = set(writes) - {*self.flow.reducers, step.filling}
        for other in [other for other in self.steps if other not in step.earlier] if could_clash else ():
            shared = could_clash & set(other.writes) - {other.filling}
            if any(writes[name] != other.writes[name] for name in shared):
                # Both writes stay in the record, so that they can be compared.
                self.clashed = True
                self.seen.add("conflict" if other.wave == step.wave else "conflict_across_waves")
        step.touched |= set(step.writes)
        self.state = self.merged(self.state, step)
        step.state = deepcopy(self.state)
        self.steps.append(step)
        for head, loop_run in self.going.items():
            if step.node in self.shape.loops[head]:
                loop_run.steps.append(step)

    # What a step does

    def call(self, step, *args):
        self.calls[step.node] += 1
        return self.flow.nodes[step.node](*args)

    def choose(self, step, began):
        answer = self.call(step, Watched(began, step.touched))
        routes, default = self.flow.routes(step.node), self.flow.of(step.node).default
        labels = answer if isinstance(answer, list) else [answer]
        if unknown := set(labels) - set(routes):
            self.seen.add("default" if default else "unknown_label")
            if not default:
                raise LookupError(unknown)
        self.seen.add("routed")
        return [label if label in routes else default for label in labels]

    def updates_of(self, step, began):
        node, options = self.flow.nodes[step.node], self.flow.of(step.node)
        if isinstance(node, Workflow):
            return self.run_inside(step, replace(node, input=began, max_waves=self.flow.max_waves))
        state = Watched(began, step.touched)
        if not options.each:
            return [self.writes_in(self.call(step, state), state, began)]
        if step.item is None:
            return [{options.into: []}] if options.into else []
        step.arguments = (began[options.each][step.item],)
        result = self.call(step, state, *step.arguments)
        if not options.into:
            return [self.writes_in(result, state, began)]
        self.seen.add("into")
        afresh = step.item == 0 or options.into in self.flow.reducers
        return [{options.into: [*([] if afresh else self.state[options.into]), result]}]

    def reference_inside(self, step, flow):
        return Reference(flow)

    def run_inside(self, step, flow):
        step.inside = inside = self.reference_inside(step, flow)
        self.seen.add("subgraph")
        self.calls += inside.calls
        step.touched.update(*(inner.touched for inner in inside.steps))
        if inside.status == "failed":
            raise RuntimeError(step.node)
        updates = [update for inner in inside.steps for update in inner.updates]
        return [{n: v if n in self.flow.reducers else inside.state[n] for n, v in each.items()} for each in updates]

    def writes_in(self, result, state, began):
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

    def merged(self, state, step):
        reducers = self.flow.reducers
        for update in step.updates:
            state = state | {n: reducers[n](state[n], v) if n in reducers else v for n, v in update.items()}
        return state
