"""Seeding `random` under the application's own tracer provider, whose ids come from it."""

import asyncio
import itertools
import random

import pytest
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from tests.support.spans import collected
from wavetrail import END, Graph, RunFailed, current, load


@pytest.fixture(autouse=True)
def own_sequence():
    before = random.getstate()
    yield
    random.setstate(before)


def count(state):
    random.seed(1)
    return {"n": state["n"] + 1}


SEEDING = (
    Graph()
    .add_node("count", count)
    .add_edge("count", "count", cond=lambda state: state["n"] < 4)
    .add_edge("count", END, cond=lambda state: state["n"] >= 4)
)


class Stamped(RandomIdGenerator):
    def generate_trace_id(self):
        return 0xABC


def test_a_node_that_seeds_loses_no_step_from_the_record():
    with collected():
        run = SEEDING.run({"n": 0})

    assert [step.lap for step in load(run.id).steps] == [1, 2, 3, 4]
    assert len({step.span_id for step in run.steps}) == 4


def test_a_resumed_run_that_seeds_keeps_its_earlier_steps():
    with collected():
        with pytest.raises(RunFailed) as failed:
            SEEDING.run({"n": 0}, max_waves=2)
        run = SEEDING.resume(failed.value.run)

    assert [step.lap for step in run.steps] == [1, 2, 3, 4]


def test_parallel_nodes_that_seed_each_keep_their_own_model_call():
    both_open = asyncio.Barrier(2)

    async def call(state):
        random.seed(1)
        with spans.tracer.start_as_current_span("chat", attributes={"gen_ai.request.model": current().node}):
            await both_open.wait()

    with collected() as spans:
        run = Graph().add_node("a", call).add_node("b", call).run()

    assert [[(span.model, span.parent_id) for span in step.spans] for step in run.steps] == [
        [(step.node, step.span_id)] for step in run.steps
    ]


def test_the_applications_generator_makes_the_ids_of_steps_too():
    class Counting(RandomIdGenerator):
        generate_span_id = itertools.count(1).__next__

    with collected(id_generator=Counting()):
        run = SEEDING.run({"n": 0})

    assert [int(step.span_id, 16) for step in run.steps] == [2, 3, 4, 5]


def test_a_chosen_generator_still_makes_the_trace_ids():
    with collected(id_generator=Stamped()):
        run = SEEDING.run({"n": 0})

    assert int(run.trace_id, 16) == 0xABC
    assert len(load(run.id).steps) == 4
