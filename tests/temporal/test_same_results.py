"""An unchanged graph gives on two workers what it gives in one process."""

import asyncio
import os
from decimal import Decimal
from pathlib import Path

import pytest

import wavetrail
from tests.support.generated import workflow
from tests.temporal import graphs
from tests.temporal.graphs import calls
from wavetrail import RunFailed, WavetrailError


def finished(graph, state, **options):
    try:
        return graph.run(state, **options)
    except RunFailed as failure:
        return failure.run


def outline(steps):
    return [
        (step.wave, step.node, step.item, step.lap, step.status, step.attempts, step.patch, outline(step.steps))
        for step in steps
        if not step.ahead
    ]


def same_as_local(graph, state, remote, **options):
    there, here = finished(graph, state, **remote, **options), finished(graph, state, store="memory", **options)
    assert (there.status, there.path, there.state) == (here.status, here.path, here.state), there.error
    assert outline(there.steps) == outline(here.steps)
    assert [(loop.head, loop.laps, loop.reason) for loop in there.loops] == [
        (loop.head, loop.laps, loop.reason) for loop in here.loops
    ]
    assert wavetrail.load(there.id, store=remote["store"]).snapshot == there.snapshot
    return there


@pytest.mark.parametrize("seed", graphs.SEEDS)
def test_a_generated_graph_has_the_same_path_waves_and_state(seed, remote):
    flow = workflow(seed)
    same_as_local(getattr(graphs, f"seed_{seed}"), flow.input, remote, max_waves=flow.max_waves)


def test_arun_gives_the_same_with_its_tags(remote):
    run = asyncio.run(graphs.article.arun({"draft": "", "log": []}, tags={"user": "ann"}, **remote))
    assert run.path == [(1, "plan"), (2, "search"), (2, "recall"), (3, "write"), (4, "write"), (5, "publish")]
    assert (run["article"], run.tags) == ("xx", {"user": "ann"})


def test_a_retried_node_keeps_its_key_and_drops_the_edits_of_failed_attempts(remote, desk):
    run = same_as_local(graphs.retrying, desk, remote)
    assert run.state == desk | {"attempt": 3}
    assert [error.type for error in run.steps[0].errors] == ["ConnectionError"] * 2
    there = [call for call in calls(desk["desk"]) if int(call.pid) != os.getpid()]
    assert (len(there), len({call.key for call in there})) == (3, 1)


def test_a_failed_node_is_called_once_and_the_run_resumes_after_the_finished_ones(remote, desk):
    with pytest.raises(RunFailed, match="the tide is out") as failure:
        graphs.failing.run(desk, **remote)
    assert repr(failure.value.__cause__) == "ValueError('the tide is out')"
    Path(desk["desk"], "go").touch()

    run = graphs.failing.resume(failure.value.run.id, **remote)

    assert run["log"] == ["first", "mended"]
    assert [call.name for call in calls(desk["desk"])] == ["first", "broken", "broken"]


def test_sync_and_async_nodes_that_pass_their_time_limits_fall_back(remote):
    assert same_as_local(graphs.slow, {"log": []}, remote)["log"] == ["TimeoutError"] * 2


def test_the_runs_time_limit_ends_a_node_that_hangs(remote, desk):
    for seconds in (2, 10, 50):  # On a busy machine, a short limit can pass before the node that hangs has begun.
        with pytest.raises(RunFailed, match="time") as failure:
            graphs.hanging.run(desk, timeout=seconds, **remote)
        if failure.value.run.state["log"]:
            break
    assert failure.value.run.state["log"] == ["first"]
    assert wavetrail.load(failure.value.run.id, store=remote["store"]).status == "failed"


def test_the_items_of_each_are_spread_over_the_workers_and_collected_in_order(pool, remote, desk):
    run = graphs.spread.run(desk | {"items": list(range(30))}, **remote)
    assert run["squares"] == [item * item for item in range(30)]
    assert {int(call.pid) for call in calls(desk["desk"])} == {process.pid for process in pool.processes}


def test_a_limit_covers_a_runs_steps_on_all_workers(remote, desk):
    assert graphs.limited.run(desk | {"items": list(range(8))}, **remote)["done"] == list(range(8))


def test_subgraphs_run_whether_declared_or_returned_by_a_node(remote):
    assert same_as_local(graphs.nested, {"log": []}, remote)["log"] == ["one", "two", "three"]


def test_a_loop_that_has_converged_takes_its_exit(remote):
    run = same_as_local(graphs.stalling, {"attempts": 0}, remote)
    assert (run["escalated"], run.loops[0].reason) == (True, "converged")


def test_a_question_pauses_the_run_and_is_answered_once(remote, desk):
    paused = graphs.asking.run(desk, **remote)
    [asked] = paused.questions
    assert (paused.status, asked.question) == ("paused", "Refund?")

    run = graphs.asking.resume(paused.id, answers={asked.id: True}, **remote)

    assert (run["ok"], run.id, run.trace_id) == (True, paused.id, paused.trace_id)
    with pytest.raises(WavetrailError):
        graphs.asking.resume(paused.id, answers={asked.id: False}, **remote)
    assert [call.name for call in calls(desk["desk"])] == ["assess", "pay"]


@pytest.mark.parametrize("begins_on_workers", [True, False])
def test_a_paused_run_moves_between_the_workers_and_one_process(begins_on_workers, remote, desk):
    local = {"store": remote["store"]}
    first, second = (remote, local) if begins_on_workers else (local, remote)
    paused = graphs.asking.run(desk, **first)

    run = graphs.asking.resume(paused.id, answers={paused.questions[0].id: True}, **second)

    assert run["log"] == ["assess", "pay"]
    assert [int(call.pid) == os.getpid() for call in calls(desk["desk"])] == [not begins_on_workers, begins_on_workers]


def test_nodes_get_real_values_and_the_record_gets_no_secret(remote):
    run = graphs.typed.run({"api_key": graphs.KEY}, **remote)
    assert (run["year"], run["twice"], run["pair"], run["real"]) == (2030, Decimal("2.20"), (1, {2}), True)
    assert isinstance(run["invoice"], graphs.Invoice)
    assert graphs.KEY.encode() not in run.to_json()


def test_a_repeated_request_gets_real_secrets_and_no_mask(remote):
    first, second = (graphs.typed.run({"api_key": graphs.KEY}, run_id="order-16", **remote) for _ in range(2))
    assert first["api_key"] == second["api_key"] == graphs.KEY


def test_a_repeated_request_starts_nothing_twice(remote, desk):
    Path(desk["desk"], "go").touch()
    first, second = (graphs.holding.run(desk, run_id="order-17", **remote) for _ in range(2))
    assert first.state == second.state
    assert [call.name for call in calls(desk["desk"])] == ["first", "held", "last"]


def test_a_fork_runs_on_the_workers_from_the_edited_state(remote):
    parent = graphs.article.run({"draft": "", "log": []}, **remote)
    fork = graphs.article.fork(parent.id, step=3, edit={"draft": "yy"}, **remote)
    assert (fork["article"], fork.path, fork.summary.parent_id) == ("yyx", [(3, "write"), (4, "publish")], parent.id)


def test_a_stop_that_nobody_asked_for_raises_also_when_the_request_is_repeated(remote):
    for _ in range(2):
        with pytest.raises(wavetrail.RunStopped, match=r"set_loop\('try'\)") as caught:
            graphs.stalls_inside.run(run_id="stalled-1", **remote)
        assert caught.value.run.summary.can_resume


def test_answers_are_checked_and_are_progress(remote):
    run = graphs.patient.run(**remote)
    with pytest.raises(WavetrailError, match="True or False"):
        graphs.patient.resume(run, answers={run.questions[0].id: "no"}, **remote)
    for go in (False, False, False, False, True):
        run = graphs.patient.resume(run, answers={run.questions[0].id: go}, **remote)
    assert run.status == "completed"
