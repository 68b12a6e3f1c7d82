"""Generated graphs run as the serial reference says they should, whichever node finishes first."""

import asyncio
import json
import random
from collections import Counter
from copy import deepcopy
from functools import cache
from pathlib import Path

import jsonpatch
import pytest

from tests.support.generated import INPUT, REDUCERS, Body, build, workflow
from tests.support.markers import is_quick, seeds
from tests.support.orders import Dawdling, Order, ShuffledWaves, Straggler
from tests.support.reference import Reference
from tests.support.workflows import Edge, Guard, Workflow
from wavetrail import GraphError, RunFailed

SEEDS = range(400)
BATCH = 50


@cache
def reference(seed):
    return Reference(workflow(seed))


def run_on_engine(expected, how, order):
    flow = expected.flow
    graph = build(flow, order)
    state = deepcopy(flow.input)
    options = {"max_waves": flow.max_waves, "store": "store"}
    try:
        run = graph.run(state, **options) if how == "run" else asyncio.run(graph.arun(state, **options))
    except RunFailed as failure:
        run = failure.run
    assert state == flow.input, "the caller's input was edited"
    return run


def check(expected, how, order):
    if expected.status == "invalid":
        with pytest.raises(GraphError):
            run_on_engine(expected, how, order)
        return

    run = run_on_engine(expected, how, order)
    assert not order.stuck, "a step that the rules let start did not"
    assert run.path == [(step.wave, step.node) for step in expected.steps], run.error
    assert run.status == expected.status, run.error
    assert run.state == expected.state
    loops = [(loop_run.head, len(loop_run.starts), loop_run.reason) for loop_run in expected.loop_runs]
    assert [(loop.head, loop.laps, loop.reason) for loop in run.loops] == loops
    if expected.status == "failed":
        assert order.calls >= expected.calls
    else:
        assert order.calls == expected.calls

    stored = json.loads(Path("store", "runs", f"{run.id}.json").read_text("utf-8"))
    assert stored["status"] == expected.status
    assert check_steps(stored["steps"], stored["input"], expected) == stored["state"]


def check_steps(steps, state, expected):
    """Returns the state that the patches give."""
    steps, ahead = steps[: len(expected.steps)], steps[len(expected.steps) :]
    assert all(step.get("ahead") and not step.get("patch") and expected.status == "failed" for step in ahead)
    for step, right in zip(steps, expected.steps, strict=True):
        assert (step["node"], step["wave"], step.get("item")) == (right.node, right.wave, right.item)
        assert (step["status"] == "error") == right.failed
        if right.inside:
            inner = [(each["wave"], each["node"]) for each in step["steps"] if not each.get("ahead")]
            assert inner == [(each.wave, each.node) for each in right.inside.steps]
        state = jsonpatch.apply_patch(state, step.get("patch", []))
        assert state == right.state
    return state


def check_seed(seed, how, kind):
    expected = reference(seed)
    try:
        check(expected, how, kind(expected, random.Random(f"{seed} {how}")))
    except BaseException as error:
        error.add_note(f"Seed {seed}: {expected.flow}")
        raise


@pytest.mark.parametrize("kind", [ShuffledWaves, Dawdling, Straggler])
@pytest.mark.parametrize("first", seeds(SEEDS[::BATCH], quick=1))
def test_a_run_and_its_stored_patches_agree_with_the_reference(first, kind):
    for seed in range(first, first + BATCH):
        check_seed(seed, random.Random(f"{seed} {kind.__name__}").choice(["run", "arun"]), kind)


def test_the_patch_of_a_step_that_adds_to_a_list_just_reset_adds_once():
    node = Body("head", (("append", "log"), ("count",)))
    guard = Guard(max_laps=3, reset=("log",))
    expected = Reference(Workflow({"head": node}, [Edge("head", "head")], ["head"], INPUT, REDUCERS, {"head": guard}))
    check(expected, "run", Order())


def features(result):
    yield result.status
    yield from result.seen
    yield from (loop_run.reason for loop_run in result.loop_runs)
    for step in result.steps:
        node = result.flow.nodes[step.node]
        if step.writes and not isinstance(node, Workflow):
            yield node.style
            yield "async" if node.is_async else "sync"
    if max(Counter(step.wave for step in result.steps).values(), default=0) >= 3:
        yield "wide_wave"
    loops = result.shape.loops
    for step in Straggler(result, random.Random(0)).overtakers:
        yield "ahead_in_loop" if any(step.node in loop for loop in loops.values()) else "ahead"
    for loop_run in result.loop_runs:
        loop = loops[loop_run.head]
        if any(loop < loops[outer.head] for outer in result.loop_runs if len(outer.starts) > 1):
            yield "nested"
        if any(source not in loop and target in loop - {loop_run.head} for source, target in result.shape.links):
            yield "irreducible"


@pytest.mark.skipif(is_quick, reason="It checks the whole set of seeds, which --quick does not use.")
def test_the_generated_graphs_reach_every_kind_of_outcome():
    reached = Counter(feature for seed in SEEDS for feature in set(features(reference(seed))))
    kinds = [
        *("completed", "stopped", "failed", "invalid"),
        *("exited", "converged", "oscillating", "max_laps", "fuse", "max_waves", "exit_to", "stopped_loop"),
        *("held", "drain", "wide_wave", "nested", "irreducible", "dead_end"),
        *("raised", "refused", "conflict", "conflict_across_waves"),
        *("update", "copy", "edit", "edit_and_return", "sync", "async"),
        *("routed", "default", "unknown_label", "each", "no_items", "into", "subgraph", "stopped_inside", "reset"),
        *("ahead", "ahead_in_loop"),
    ]
    assert {kind: reached[kind] for kind in kinds if reached[kind] < 5} == {}
