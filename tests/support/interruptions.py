"""Generated workflows that are interrupted, and what the serial reference makes of an edit at the interruption."""

import asyncio
import random
from collections import Counter
from copy import deepcopy
from dataclasses import replace

from tests.support.generated import build
from tests.support.reference import Reference, Watched
from tests.support.workflows import Options, Workflow
from wavetrail import RunFailed, ask, current


def paths_of(reference, around=()):
    """Where each call of a node happened: the wave, node and item of each step on the way to it."""
    for step in reference.steps:
        here = (*around, (step.wave, step.node, step.item))
        if step.inside:
            yield from paths_of(step.inside, here)
        elif step.item is not None or not reference.flow.of(step.node).each:
            yield here


def reasons_in(reference):
    """Why its loops ended, at any depth."""
    inner = (reason for step in reference.steps if step.inside for reason in reasons_in(step.inside))
    return {*(loop_run.reason for loop_run in reference.loop_runs), *inner}


def in_step_with_waves(flow):
    """The workflow with no declared reads, so that no step runs ahead of its wave."""
    nodes = {
        name: in_step_with_waves(node) if isinstance(node, Workflow) else node for name, node in flow.nodes.items()
    }
    options = {name: replace(flow.options.get(name, Options()), reads=None) for name in flow.nodes}
    return replace(flow, nodes=nodes, options=options)


class Outage(Exception):
    """A failure that goes away when the run is resumed."""


class Interrupter:
    """Builds a workflow whose nodes finish in a seeded order, after `interrupt(name, item)` has had its say."""

    def __init__(self, flow, rng, interrupt):
        self.flow, self.rng, self.interrupt = flow, rng, interrupt
        self.finished = Counter()
        self.graph = build(flow, self)

    def wrap(self, node):
        delays = self.rng.choice([[0], [0, 1, 3], [0, 10, 40]])

        async def dawdle(state, *item):
            for _ in range(self.rng.choice(delays)):
                await asyncio.sleep(0)
            self.interrupt(node.name, *item)
            result = node(state, *item)
            self.finished[current().key] += 1
            return result

        return dawdle

    def outcome(self, verb, *args, **options):
        """The run that `run` or `resume` gives or raises, sync or async as the seed has it."""
        options |= {"max_waves": self.flow.max_waves, "store": "memory"}
        try:
            if self.rng.random() < 0.5:
                return getattr(self.graph, verb)(*args, **options)
            return asyncio.run(getattr(self.graph, f"a{verb}")(*args, **options))
        except RunFailed as failure:
            return failure.run

    def start(self):
        return self.outcome("run", deepcopy(self.flow.input))


def ask_about_itself(name, item=None):
    """Ask a question that only this step asks, and check that the answer is the one meant for it."""
    question = repr((name, current().wave, item))
    assert ask(question) == question, "an answer reached another step"


def chance(seed, name, item):
    """A number from 0 to 1 that is the same each time that a step runs, in any process."""
    return random.Random(repr((seed, name, current().wave, item))).random()


class Edited(Reference):
    """The reference for a run whose call at `path` was interrupted, and then resumed with `edit`.

    Every other step of that wave had finished, at each depth. Those saw the old values, and lose their writes to the
    edited fields. The interrupted step, and items that the edit added, see the edit.
    """

    def __init__(self, flow, path, edit):
        self.path, self.edit = path, edit
        super().__init__(flow)

    def run_nodes(self, steps, began):
        if steps[0].wave != self.path[0][0]:
            return super().run_nodes(steps, began)
        for step in self.steps:  # An edit settles any conflict over its fields, and is all that passes out of them.
            step.updates = self.without_edited(step.updates)
        self.state = self.state | self.edit
        for step in steps:
            self.run_edited_node(step, began)

    def reset(self, loop_run):
        """A reset that undoes the edit passes out of a subgraph, as a write does."""
        before = self.state
        super().reset(loop_run)
        self.steps[-1].updates.append(
            {name: self.state[name] for name in self.edit if self.state[name] != before[name]}
        )

    def without_edited(self, updates, spared=None):
        return [{n: value for n, value in each.items() if n not in self.edit or n == spared} for each in updates]

    def run_edited_node(self, first, began):
        options, edited = self.flow.of(first.node), began | self.edit
        _, node, interrupted_item = self.path[0]
        if options.each:
            self.run_edited_items(first, began, interrupted_item if first.node == node else None)
        elif first.node != node:
            self.run_node(first, began, keep=self.without_edited)
        else:
            self.run_node(first, edited if len(self.path) == 1 else began, deciding_on=edited)

    def run_edited_items(self, first, began, interrupted):
        options, edited = self.flow.of(first.node), began | self.edit
        old, steps, results = list(enumerate(began[options.each])), [], []
        for at, item in enumerate(edited[options.each]):
            was = next((pair for pair in old if pair[1] == item), None)
            if was:
                old.remove(was)
            had_finished = was is not None and was[0] != interrupted
            state = Watched(began if had_finished else edited, first.touched)
            result = self.call(first, state, item)
            updates = [{options.into: [result]} if options.into else self.writes_in(result, state, state.original)]
            results.append((updates, had_finished))
            steps.append(replace(first, item=at, filling=options.into))
        if not steps:
            steps, results = [first], [([{options.into: []}] if options.into else [], not began[options.each])]
        steps[-1].filling = None
        first.touched.add(options.each)
        into, spared = options.into, options.into if options.into == options.each else None
        adds_to_edit = into in self.edit and not spared and any(had_finished for _, had_finished in results)
        was_decided = all(had_finished for _, had_finished in results) and options.each not in self.edit
        own, gathered = began if was_decided else edited, self.state[into] if adds_to_edit else []
        own_gathered = []
        for step, (updates, had_finished) in zip(steps, results, strict=True):
            step.updates = self.without_edited(updates, spared) if had_finished else updates
            whole = replace(step, updates=updates)
            if into and into not in self.flow.reducers:
                own_gathered = own_gathered + updates[0][into]
                whole.updates = [{into: own_gathered}]
                if into in step.writes:
                    gathered = gathered + step.writes[into]
                    step.updates = [{into: gathered}]
            self.apply(step)
            own = self.merged(own, whole if was_decided else step)
        self.decide(steps, own, [])

    def reference_inside(self, step, flow):
        if (step.wave, step.node) != self.path[0][:2]:
            return super().reference_inside(step, flow)
        return Edited(flow, self.path[1:], self.edit)
