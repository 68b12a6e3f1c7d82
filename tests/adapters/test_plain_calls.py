"""Calls of plain functions that have no state."""

import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from wavetrail import load, node, workflow


def test_parallel_calls_of_one_node_each_keep_their_arguments_and_result():
    together = Barrier(3)

    @node
    def double(n):
        together.wait(60)
        return n * 2

    @workflow
    def main():
        with ThreadPoolExecutor(3) as pool:
            return list(pool.map(double, [1, 2, 3]))

    assert main() == [2, 4, 6]
    run = load("last")
    calls = [run.state_at(at)["double()"] for at in range(3)]
    assert sorted((call["arguments"]["n"], call["result"]) for call in calls) == [(1, 2), (2, 4), (3, 6)]


def test_a_deep_recursion_leaves_a_readable_record():
    @node
    def count(n):
        return n and 1 + count(n - 1)

    assert workflow(lambda: count(150))() == 150
    assert load("last").status == "completed"


@pytest.mark.parametrize(("code", "status"), [(0, "completed"), (2, "cancelled")])
def test_an_exit_with_no_error_completes_the_run(code, status):
    with pytest.raises(SystemExit):
        workflow(lambda: sys.exit(code))()

    assert load("last").status == status
