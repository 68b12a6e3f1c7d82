"""A generated run that is paused, failed or killed anywhere and then resumed ends as the serial reference says."""

import random
from collections import Counter
from contextlib import contextmanager

import pytest

from tests.support.crashes import Trial
from tests.support.generated import workflow
from tests.support.graphs import loops
from tests.support.interruptions import (
    Edited,
    Interrupter,
    Outage,
    ask_about_itself,
    chance,
    in_step_with_waves,
    paths_of,
    reasons_in,
)
from tests.support.markers import seeds
from tests.support.reference import Reference
from tests.support.resume_methods import answering
from wavetrail import ask, current, load

BATCH = 50
LONGEST = 60
"""Each interruption replays the run so far, so longer runs would make these tests slow."""

EDITS = [
    {"a": 2},
    {"b": 0, "count": 1},
    {"log": ["edited"]},
    {"total": 4},
    {"notes": ["edited"], "log": []},
    {"results": ["edited"]},
    {"items": [3, 1]},
    {"items": [7, 2, 3, 1, 2], "a": 1},
    {"items": []},
]


def cases(first, prepare=lambda flow: flow):
    """Each seed of a batch whose workflow is short and does not fail by itself, with its reference."""
    for seed in range(first, first + BATCH):
        expected = Reference(prepare(workflow(seed)))
        if expected.status in ("completed", "stopped") and 0 < len([*paths_of(expected)]) <= LONGEST:
            yield seed, expected


def may_ask(expected):
    """An answer is progress, so a question would change how a stalled loop ends."""
    return reasons_in(expected) <= {"exited", "max_laps"}


@contextmanager
def noting(*facts):
    try:
        yield
    except BaseException as error:
        error.add_note(repr(facts))
        raise


def check_end(run, expected):
    assert run.status == expected.status, run.error
    assert run.path == [(step.wave, step.node) for step in expected.steps]
    assert run.state == expected.state
    assert loops(run) == [(loop_run.head, len(loop_run.starts), loop_run.reason) for loop_run in expected.loop_runs]
    assert load(run.id, store="memory").state == expected.state


def pause_and_fail(seed, expected, met):
    rng, failed = random.Random(seed), set()

    def interrupt(name, item=None):
        if chance(seed, name, item) < 0.3 and may_ask(expected):
            ask_about_itself(name, item)
        if current().key not in failed and rng.random() < 0.15:
            failed.add(current().key)
            raise Outage

    trial = Interrupter(expected.flow, rng, interrupt)
    run = trial.start()
    while run.status == "paused" or (run.error and run.error.type == "Outage"):
        met[run.status] += 1
        answers = [*answering(run, str).items()]
        run = trial.outcome("resume", run.id, answers=dict(rng.sample(answers, min(len(answers), rng.randint(1, 3)))))
    check_end(run, expected)
    assert set(trial.finished.values()) == {1}, "a step that had finished ran again"


@pytest.mark.parametrize("first", seeds(range(0, 400, BATCH), quick=1))
def test_a_run_that_pauses_and_fails_anywhere_ends_as_one_that_ran_straight_through(first):
    met = Counter()
    for seed, expected in cases(first):
        with noting(seed, expected.flow):
            pause_and_fail(seed, expected, met)
    assert min(met["paused"], met["failed"]) >= 5


class AskingTrial(Trial):
    """A trial in which some steps ask a question first. Each life answers all that is waiting."""

    def __init__(self, seed, store):
        self.asking = False
        super().__init__(seed, store)
        self.seed, self.asking = seed, True

    def wrap(self, node):
        def ask_first(state, *item):
            if self.asking and chance(self.seed, node.name, item) < 0.4:
                ask_about_itself(node.name, *item)
            return node(state, *item)

        ask_first.name, ask_first.is_async = node.name, node.is_async
        return super().wrap(ask_first)

    def go_on(self, stored):
        if stored and stored.status == "paused":
            return self.outcome(self.graph.resume, self.id, answers=answering(stored, str))
        return super().go_on(stored)


def test_a_run_that_asks_and_is_killed_in_every_other_life_ends_as_one_that_ran_straight_through():
    deaths = 0
    for seed, expected in seeds([case for case in cases(0) if may_ask(case[1])], quick=6):
        trial, stored = AskingTrial(seed, "store"), None
        with noting(seed, expected.flow):
            while stored is None or stored.status in ("paused", "crashed"):
                deaths += trial.live_until(trial.rng.choice([trial.rng.randrange(14), None]), stored) is not None
                stored = trial.stored()
            assert (stored.status, stored.state) == (expected.status, expected.state)
    assert deaths >= 10


def resume_with_edit(seed, flow, path, item, edit):
    wave, node, position = path[-1]
    interrupted = []

    def interrupt(name, *given):
        if (name, current().wave, given) == (node, wave, item) and not interrupted:
            interrupted.append(name)
            if position is not None or seed % 2:  # A failure would keep the other items from starting.
                ask("Go on?")
            raise Outage

    trial = Interrupter(flow, random.Random(seed), interrupt)
    run = trial.outcome("resume", trial.start().id, edit=edit)
    assert set(trial.finished.values()) <= {1}, "a step that had finished ran again"
    return run


def calls_that_stand_out(expected):
    """The path and the item of each call that a node can tell from all others by its name, its wave and its item."""
    calls = [(path, item_at(expected, path)) for path in paths_of(expected)]
    looks = Counter(repr((path[-1][:2], item)) for path, item in calls)
    return [(path, item) for path, item in calls if looks[repr((path[-1][:2], item))] == 1]


def item_at(expected, path):
    step = next(step for step in expected.steps if (step.wave, step.node, step.item) == path[0])
    return item_at(step.inside, path[1:]) if step.inside else step.arguments


@pytest.mark.parametrize("first", seeds(range(0, 800, BATCH), quick=1))
def test_a_run_that_is_resumed_with_an_edit_ends_as_the_reference_does_with_that_edit(first):
    checked = 0
    for seed, straight in cases(first, in_step_with_waves):
        rng, calls = random.Random(seed), calls_that_stand_out(straight)
        rare = [call for call in calls if len(call[0]) > 1 or call[1]]
        for path, item in rng.sample(calls, min(len(calls), 2)) + rng.sample(rare, min(len(rare), 3)):
            edit = rng.choice(EDITS)
            expected = Edited(straight.flow, path, edit)
            if expected.status != "failed":
                with noting(seed, path, edit, straight.flow):
                    check_end(resume_with_edit(seed, straight.flow, path, item, edit), expected)
                checked += 1
    assert checked >= 20
