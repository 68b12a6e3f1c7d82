"""Finishing orders for a generated workflow. Each wraps the nodes, counts their calls, and makes some of them wait.

A turn is a node's name and the number of its call. A wait for a turn that never comes is noted in `stuck`.
"""

import asyncio
import threading
from collections import Counter, defaultdict
from concurrent.futures import Future, wait
from itertools import groupby, pairwise

from tests.support.workflows import Guard, Workflow, reach

STUCK_SECONDS = 10


def turns_of(expected):
    """The turn of each step that calls a function of its own."""
    calls, turns = Counter(), {}
    for step in expected.steps:
        if not step.inside and (step.item is not None or not expected.flow.of(step.node).each):
            calls[step.node] += 1
            turns[step] = step.node, calls[step.node]
    return turns


class Order:
    def __init__(self):
        self.calls = Counter()
        self.stuck = []
        self.waits_for = {}
        self._done = defaultdict(Future)
        self._lock = threading.Lock()

    def wrap(self, node):
        def start():
            with self._lock:
                self.calls[node.name] += 1
                turn = node.name, self.calls[node.name]
                return {self._done[other]: other for other in self.waits_for.get(turn, ())}, self._done[turn]

        def finish(before, done, args):
            self.stuck += [turn for future, turn in before.items() if not future.done()]
            try:
                return node(*args)
            finally:
                done.set_result(None)

        def in_thread(*args):
            before, done = start()
            wait(before, STUCK_SECONDS)
            return finish(before, done, args)

        async def in_task(*args):
            before, done = start()
            if before:
                await asyncio.wait(map(asyncio.wrap_future, before), timeout=STUCK_SECONDS)
            return finish(before, done, args)

        return in_task if node.is_async else in_thread


class ShuffledWaves(Order):
    """Each step waits for the one before it in a shuffle of its wave, so a wave that is not concurrent gets stuck."""

    def __init__(self, expected, rng):
        super().__init__()
        for _, wave in groupby(turns_of(expected).items(), key=lambda pair: pair[0].wave):
            turns = [turn for _, turn in wave]
            rng.shuffle(turns)
            self.waits_for |= {later: [earlier] for earlier, later in pairwise(turns)}


class Dawdling(Order):
    """Every node is async and takes a random number of turns of the event loop, which serve as a virtual clock.

    It assumes nothing about what may start, so whatever the engine does start early gets to overtake, in subgraphs too.
    """

    def __init__(self, expected, rng):
        super().__init__()
        self.rng = rng

    def wrap(self, node):
        delays = self.rng.choice([[0], [0, 1, 3], [0, 10, 40], [60]])

        async def dawdle(*args):
            self.calls[node.name] += 1
            for _ in range(self.rng.choice(delays)):
                await asyncio.sleep(0)
            return node(*args)

        return dawdle


class Straggler(Order):
    """One step waits until the steps of later waves that need not wait for it are done: its `overtakers`."""

    def __init__(self, expected, rng):
        super().__init__()
        turns = turns_of(expected) if expected.status != "failed" else {}
        found = {slow: overtakers(expected, slow) for slow in rng.sample(list(turns), min(len(turns), 6))}
        slow = max(found, key=lambda step: len(found[step]), default=None)
        self.overtakers = [step for step in found.get(slow, ()) if step in turns]
        if slow:
            self.waits_for[turns[slow]] = [turns[step] for step in self.overtakers]


def overtakers(expected, slow):
    """The steps of later waves that can be known to be due, and to read nothing stale, however `slow` turns out.

    It errs towards too few: whatever an unfinished step can lead to counts as due at once.
    """
    flow, shape = expected.flow, expected.shape
    unfinished, found = {slow.node}, []
    # A loop that only its head lets into is held in its lap by the slow step, so the way round it does not count.
    in_lap = {head for head, loop in shape.loops.items() if slow.node in loop - {head} and is_sealed(shape, head)}

    def due(heads):
        links = [link for link in shape.links if not (link[1] in heads and link[0] in shape.loops[link[1]])]
        nodes = reach(unfinished, links)
        for head in heads:
            nodes |= reach(reach(unfinished, shape.links) - shape.loops[head], links)
        nodes -= {None, *heads}
        # Whether a loop goes round again is open while what it compares may yet change.
        going = {head for head in shape.loops if head not in nodes | heads and must_wait(expected, head, nodes)}
        if going <= unfinished:
            return nodes
        unfinished.update(going)
        return due(heads)

    for step in [step for step in expected.steps if step.wave > slow.wave]:
        in_lap.discard(step.node)
        nodes = due({head for head in in_lap if step.node in shape.loops[head]})
        if step.node in nodes or must_wait(expected, step.node, nodes):
            unfinished.add(step.node)
        elif not isinstance(flow.nodes[step.node], Workflow):
            found.append(step)
    return found


def is_sealed(shape, head):
    loop = shape.loops[head]
    entered = {target for source, target in shape.links if source not in loop} | set(shape.flow.entries)
    return entered & loop == {head}


def must_wait(expected, node, due):
    """Whether one of the due nodes may change a field that has to be settled before this one starts."""
    flow, needs = expected.flow, set()
    loop = expected.shape.loops.get(node)
    for member in loop or [node]:
        if flow.of(member).reads is None:
            return True
        needs |= set(flow.of(member).reads)
        # A condition may read what its node writes, and a loop compares all that it touches.
        if loop or any(edge.cond for edge in flow.edges if edge.source == node):
            if (writes := may_write(flow, member)) is None:
                return True
            needs |= writes
    return any((writes := may_write(flow, other)) is None or writes & needs for other in due)


def may_write(flow, node):
    """None for any field."""
    writes = flow.of(node).writes
    return None if writes is None else {*writes, *flow.guards.get(node, Guard()).reset}
