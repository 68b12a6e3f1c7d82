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

from tests.support.generated import FinishingOrder, build, workflow
from tests.support.reference import Reference
from wavetrail import GraphError, RunFailed

SEEDS = range(600)
BATCH = 50


@cache
def reference(seed):
    return Reference(workflow(seed))


def run_on_engine(expected, how, rng):
    flow = expected.flow
    graph = build(flow, FinishingOrder(expected.steps, rng))
    state = deepcopy(flow.input)
    options = {"max_waves": flow.max_waves, "store": "store"}
    try:
        run = graph.run(state, **options) if how == "run" else asyncio.run(graph.arun(state, **options))
    except RunFailed as failure:
        run = failure.run
    assert state == flow.input, "the caller's input was edited"
    return run


def check(expected, how, rng):
    if expected.status == "invalid":
        with pytest.raises(GraphError):
            run_on_engine(expected, how, rng)
        return

    run = run_on_engine(expected, how, rng)
    assert run.path == [(step.wave, step.node) for step in expected.steps]
    assert run.status == expected.status
    assert run.state == expected.state
    loops = [(stay.head, len(stay.starts), stay.reason) for stay in expected.stays]
    assert [(loop.head, loop.laps, loop.reason) for loop in run.loops] == loops

    stored = json.loads(Path("store", "runs", f"{run.id}.json").read_text("utf-8"))
    assert stored["status"] == expected.status
    rebuilt = stored["input"]
    for step, right in zip(stored["steps"], expected.steps, strict=True):
        rebuilt = jsonpatch.apply_patch(rebuilt, step.get("patch", []))
        assert (step["node"], step["status"]) == (right.node, "error" if right.failed else "ok")
        assert rebuilt == right.state
    assert rebuilt == stored["state"]


@pytest.mark.parametrize("how", ["run", "arun"])
@pytest.mark.parametrize("first", SEEDS[::BATCH])
def test_a_run_and_its_stored_patches_agree_with_the_reference(first, how):
    for seed in range(first, first + BATCH):
        try:
            check(reference(seed), how, random.Random(f"{seed} {how}"))
        except BaseException as error:
            error.add_note(f"Seed {seed}: {workflow(seed)}")
            raise


def features(result):
    yield result.status
    yield from result.seen
    yield from (stay.reason for stay in result.stays)
    for step in result.steps:
        node = result.flow.nodes[step.node]
        if step.writes:
            yield node.style
            yield "async" if node.is_async else "sync"
    if max(Counter(step.wave for step in result.steps).values(), default=0) >= 3:
        yield "wide_wave"
    loops = result.shape.loops
    for stay in result.stays:
        loop = loops[stay.head]
        if any(loop < loops[outer.head] for outer in result.stays if len(outer.starts) > 1):
            yield "nested"
        if any(source not in loop and target in loop - {stay.head} for source, target in result.shape.links):
            yield "irreducible"


def test_the_generated_graphs_reach_every_kind_of_outcome():
    reached = Counter(feature for seed in SEEDS for feature in set(features(reference(seed))))
    kinds = [
        *("completed", "stopped", "failed", "invalid"),
        *("exited", "converged", "oscillating", "max_laps", "fuse", "max_waves", "exit_to", "stopped_loop"),
        *("held", "drain", "wide_wave", "nested", "irreducible", "dead_end"),
        *("raised", "refused", "conflict", "conflict_across_waves"),
        *("update", "copy", "edit", "edit_and_return", "sync", "async"),
    ]
    assert {kind: reached[kind] for kind in kinds if reached[kind] < 5} == {}
