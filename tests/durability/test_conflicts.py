"""Parallel writes are judged the same, whether or not the run was interrupted between them."""

import asyncio
import operator

import pytest

from tests.support.graphs import failure, nothing, sketch, sync_run
from wavetrail import Graph, Replace, RunFailed


def broken(state):
    raise ValueError("not yet")


def rivals(third):
    return sketch(one=lambda s: {"x": 1}, two=lambda s: {"x": 2}, third=third)


def test_a_conflict_beside_a_node_that_failed_is_not_forgotten_once_the_node_is_mended():
    run = failure(sync_run, rivals(broken)).run

    with pytest.raises(RunFailed, match="'one' and 'two' ran in parallel"):
        rivals(nothing).fork(run.id, step=2)
    with pytest.raises(RunFailed, match="'one' and 'two' ran in parallel"):
        rivals(nothing).resume(run.id)


def test_an_edit_of_the_field_settles_it():
    run = failure(sync_run, rivals(broken)).run

    assert rivals(nothing).fork(run.id, step=2, edit={"x": 3})["x"] == 3
    assert rivals(nothing).resume(run.id, edit={"x": 3})["x"] == 3


def test_a_field_that_was_replaced_before_the_interruption_still_conflicts_with_a_parallel_update():
    def graph(late):
        return sketch("early>late", {"log": operator.add}, clears=lambda s: {"log": Replace([])}, late=late)

    run = failure(sync_run, graph(broken), {"log": ["old"]}).run

    with pytest.raises(RunFailed, match="one replaced 'log'"):
        graph(lambda s: {"log": ["new"]}).resume(run.id)


def test_parallel_writes_of_one_value_agree_across_a_fork_and_its_resumption():
    def graph(last):
        return sketch("a>b>last", first=lambda s: {"x": [1]}, b=lambda s: {"x": [1]}, last=last)

    parent = graph(nothing).run()
    with pytest.raises(RunFailed) as caught:
        graph(broken).fork(parent.id, step=2)

    assert graph(lambda s: {"x": [1]}).resume(caught.value.run.id)["x"] == [1]


def test_a_step_that_ran_ahead_and_finished_after_the_run_had_failed_does_not_run_again():
    calls, began = [], asyncio.Event()

    async def slow(state):
        await began.wait()
        raise ValueError("not yet")

    async def ahead(state):
        calls.append("ahead")
        began.set()
        await asyncio.sleep(0.05)

    def graph(slow):
        declared = Graph().add_node("slow", slow, reads=[], writes=["x"]).add_node("quick", nothing, writes=["y"])
        return declared.add_node("ahead", ahead, reads=[], writes=["z"]).add_edge("quick", "ahead")

    run = failure(sync_run, graph(slow)).run

    assert (graph(nothing).resume(run.id).status, calls) == ("completed", ["ahead"])
