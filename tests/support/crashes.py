"""Runs that die: forked children that send themselves SIGKILL at a chosen point, and a ledger of what they called.

A point is the moment just before or after a write to the store, or a call of a node.
"""

import asyncio
import itertools
import json
import os
import random
import signal
import time
import traceback
from collections import Counter
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import jsonpatch
from opentelemetry import trace

from tests.support.generated import build, workflow
from tests.support.graphs import PATIENCE, loops
from tests.support.workflows import Shape
from wavetrail import RunFailed, current, load
from wavetrail.stores import open_store


def fork(work):
    """Do `work` in a child, and give its process id. The child never returns into pytest."""
    if pid := os.fork():
        return pid
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(6 * PATIENCE)
        work()
    except BaseException:
        os.write(2, traceback.format_exc().encode())
        os._exit(1)
    os._exit(0)


def exit_code(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def left_behind(run_id, store):
    """A run once its store has seen that its owner is gone, or None if that died before it had written a line."""
    deadline = time.monotonic() + PATIENCE
    if open_store(store).revision(run_id) is None:
        return None
    while (run := load(run_id, store=store)).status == "running":
        assert time.monotonic() < deadline, "a dead owner's run still shows as running"
        time.sleep(0.002)
    return run


class JournalWithCrashPoints:
    """A journal with a point on each side of each write."""

    def __init__(self, journal, point):
        self._journal, self._point = journal, point

    def __getattr__(self, name):
        def write(*args, **options):
            self._point(f"before {name}")
            result = getattr(self._journal, name)(*args, **options)
            self._point(f"after {name}")
            return result

        found = getattr(self._journal, name)
        return write if callable(found) else found


@contextmanager
def points_in(store, point):
    kind = type(open_store(store))

    def with_crash_points(own):
        return lambda *args, **options: JournalWithCrashPoints(own(*args, **options), point)

    with patch.multiple(kind, begin=with_crash_points(kind.begin), take_over=with_crash_points(kind.take_over)):
        yield


class Call(NamedTuple):
    node: str
    key: str
    span_id: str


class Trial:
    """One run of a generated workflow, over as many lives as it takes. It is also the order that `build` takes."""

    def __init__(self, seed, store):
        self.flow, self.rng, self.store = workflow(seed), random.Random(f"trial {seed}"), store
        self.id = f"seed-{seed}-{os.urandom(4).hex()}"
        self.graph = build(self.flow, self)
        self._call_log = Path(f"{self.id}.calls")
        self.points = []
        self._point = self.points.append
        self.undisturbed = self.outcome(self.graph.run, deepcopy(self.flow.input))
        self.undisturbed_calls = self.calls()
        self._point = lambda what: None

    def wrap(self, node):
        delays = random.Random(self.rng.random()).choice([[0], [0, 1, 3], [0, 10, 40]])

        def called(*args):
            span_id = f"{trace.get_current_span().get_span_context().span_id:016x}"
            with self._call_log.open("a") as call_log:
                call_log.write(f"{node.name} {current().key} {span_id}\n")
            self._point("before node")
            result = node(*args)
            self._point("after node")
            return result

        async def dawdled(*args):
            for _ in range(self.rng.choice(delays)):
                await asyncio.sleep(0)
            return called(*args)

        return dawdled if node.is_async else called

    def calls(self):
        """Those since it was last asked."""
        self._call_log.touch()
        lines = self._call_log.read_text().split("\n")[:-1]
        self._call_log.unlink()
        return [Call(*line.split()) for line in lines]

    def outcome(self, method, *args, **options):
        try:
            with points_in(self.store, lambda what: self._point(what)):
                run = method(*args, max_waves=self.flow.max_waves, store=self.store, **options)
                return asyncio.run(run) if asyncio.iscoroutine(run) else run
        except RunFailed as failure:
            return failure.run

    def stored(self):
        return left_behind(self.id, self.store)

    def go_on(self, stored):
        """Start or resume it, in any of the ways that suit what is stored."""
        if stored and stored.status in ("crashed", "cancelled", "failed") and self.rng.random() < 0.7:
            return self.outcome(self.rng.choice([self.graph.resume, self.graph.aresume]), self.id)
        start = self.rng.choice([self.graph.run, self.graph.arun])
        return self.outcome(start, deepcopy(self.flow.input), run_id=self.id)

    def live_until(self, last, stored, end=die):
        """Go on in a child, which dies at the point with the number or name `last`. Gives its name, if it did."""
        numbers, crash_note = itertools.count(), Path(f"{self.id}.death")

        def point(what):
            if last in (next(numbers), what):
                crash_note.write_text(what)
                end()

        def work():
            self._point = point
            self.go_on(stored)

        crash_note.unlink(missing_ok=True)
        code = exit_code(fork(work))
        assert code in (0, -signal.SIGKILL, -signal.SIGTERM), "the child failed"
        return crash_note.read_text() if code else None


def trials(seeds, store):
    """Those whose graph is valid."""
    return (Trial(seed, store) for seed in seeds if Shape(workflow(seed)).valid())


@contextmanager
def noting(trial):
    try:
        yield
    except BaseException as error:
        error.add_note(f"{trial.id}: {trial.flow}")
        raise


def every_step(steps):
    for step in steps:
        yield step
        yield from every_step(step.steps)


def recorded_keys(run, calls):
    """The keys of the calls that the run shows as finished, at any depth."""
    done = {step.span_id for step in every_step([*run.steps, *run.snapshot.results]) if step.status == "ok"}
    return {call.key for call in calls if call.span_id in done}


def outline(steps):
    return [
        (step.wave, step.node, step.item, step.lap, step.status, step.after, step.edges, outline(step.steps))
        for step in steps
        if not step.ahead
    ]


def check_patches(run):
    stored = json.loads(run.to_json())
    patch = [op for step in stored["steps"] for op in step.get("patch", [])]
    assert jsonpatch.apply_patch(stored["input"], patch, in_place=True) == stored["state"]


def check_same_states(run, other, first=0):
    """The run's steps leave the states that the other's do, from its step `first` on."""
    for position in range(len(run.path)):
        if not position or run.steps[position].patch != other.steps[first + position].patch:
            assert run.state_at(position) == other.state_at(first + position)
    check_patches(run)


def check_same_end(run, undisturbed):
    assert run.status == undisturbed.status, run.error
    assert run.path == undisturbed.path, run.error
    assert loops(run) == loops(undisturbed)
    assert run.state == undisturbed.state
    assert outline(run.steps) == outline(undisturbed.steps)
    check_same_states(run, undisturbed)


def survive(trial, crashes, end=die):
    """Kill a run at each of `deaths` in turn, see it to its end, and check all of it. Gives where it died."""
    stored, died_at, calls, recorded, traces = None, [], [], set(), set()

    def take_calls():
        calls.extend(new := trial.calls())
        assert not [call for call in new if call.key in recorded], "a recorded step ran again"
        assert len({call.key for call in new}) == len(new), "a step ran twice in one process"
        return new

    for last in crashes:
        if what := trial.live_until(last, stored, end):
            died_at.append((what, "resuming" if stored else "running"))
        began, stored = stored is not None, trial.stored()
        new = take_calls()
        assert stored or not (began or new), "the record was lost"
        if stored:
            check_patches(stored)
            traces.add(stored.trace_id)
            steps = list(every_step([*stored.steps, *stored.snapshot.results]))
            assert {call.span_id for call in new} <= {step.span_id for step in steps}, "a step began unrecorded"
            recorded |= recorded_keys(stored, calls)

    run = trial.go_on(stored)
    take_calls()
    check_same_end(run, trial.undisturbed)
    check_same_end(load(trial.id, store=trial.store), trial.undisturbed)
    assert (run.id, traces - {run.trace_id}) == (trial.id, set())
    if run.status != "failed":  # How far a failing run gets ahead depends on timing.
        keys = {call.key: call.node for call in calls}
        assert Counter(keys.values()) == Counter(call.node for call in trial.undisturbed_calls), "a key changed"
    return died_at


def seeded_crashes(trial):
    """One anywhere in the run, and up to two more in what is left of it."""
    first = trial.rng.randrange(len(trial.points))
    left = len(trial.points) - first
    return [first, *(trial.rng.randrange(trial.rng.choice([6, left])) for _ in range(trial.rng.randrange(3)))]
