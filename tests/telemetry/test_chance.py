"""Seeding `random` under the application's own tracer provider, whose ids come from it."""

import random

import pytest
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from tests.support.spans import collected
from wavetrail import END, Graph, load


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
    with collected() as spans:
        first, second = SEEDING.run({"n": 0}), SEEDING.run({"n": 0})

    assert len(load(first.id).steps) == 4
    assert len({span.context.span_id for span in spans}) == 10
    assert first.trace_id != second.trace_id


def test_a_run_draws_nothing_from_the_sequence():
    with collected():
        before = random.getstate()
        Graph().add_node("a", lambda state: None).run()

    assert random.getstate() == before


def test_a_chosen_generator_still_makes_the_trace_ids():
    with collected(id_generator=Stamped()):
        run = SEEDING.run({"n": 0})

    assert int(run.trace_id, 16) == 0xABC
    assert len(load(run.id).steps) == 4
