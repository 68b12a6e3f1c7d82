"""A guard that nobody asked for never ends a run quietly, and the run can go on once its loop is declared."""

import asyncio
import operator
import pickle

import pytest

from tests.support.graphs import both_ways, loops
from wavetrail import END, Graph, Retry, RunFailed, RunStopped, WavetrailError, ask, load

KEY = "sk-" + "tide" * 8


class Table:
    """Rows outside the state, which its graph deletes 100 at a time."""

    def __init__(self, rows=1000):
        self.rows = rows
        self.graph = (
            Graph("purge")
            .add_node("delete", self.delete)
            .add_edge("delete", "delete", cond=lambda s: s["deleted"] > 0)
            .add_edge("delete", END, cond=lambda s: s["deleted"] == 0)
        )

    def delete(self, state):
        deleted = min(self.rows, 100)
        self.rows -= deleted
        return {"deleted": deleted}


def stopped(call, *args, **options):
    with pytest.raises(RunStopped) as caught:
        call(*args, **options)
    return caught.value


async def drained(events):
    return [event async for event in events]


@pytest.mark.parametrize(
    "go",
    [
        lambda graph: graph.run(),
        lambda graph: asyncio.run(graph.arun()),
        lambda graph: [*graph.stream()],
        lambda graph: asyncio.run(drained(graph.astream())),
    ],
    ids=["run", "arun", "stream", "astream"],
)
def test_it_is_raised_with_the_finding_and_the_line_for_each_case(go):
    error = stopped(go, Table().graph)

    assert isinstance(error, RunFailed)
    assert (error.run.status, loops(error.run)) == ("stopped", [("delete", 3, "converged")])
    assert error.run.findings[0].what in str(error)
    assert "set_loop('delete') " in str(error)
    assert "set_loop('delete', converge=None, max_laps=…)" in str(error)
    assert type(pickle.loads(pickle.dumps(error))) is RunStopped


def test_a_declared_loops_stop_is_returned_and_is_final():
    graph = Table().graph.set_loop("delete")
    run = graph.run()

    assert (run.status, run.summary.can_resume) == ("stopped", False)
    with pytest.raises(WavetrailError, match="nothing to resume"):
        graph.resume(run)


def test_it_resumes_with_its_secrets_once_the_loop_is_declared():
    table = Table()
    run = stopped(table.graph.run, {"api_key": KEY}).run
    assert load(run.id).summary.can_resume

    stopped(table.graph.resume, run)
    assert table.rows == 700
    run = table.graph.set_loop("delete", converge=None).resume(run)

    assert (table.rows, run["api_key"], loops(run)) == (0, KEY, [("delete", 11, "exited")])
    assert not load(run.id).summary.can_resume


def test_a_repeated_request_and_a_fork_raise_it_too():
    table = Table()
    first = stopped(table.graph.run, run_id="purge-1")

    assert str(stopped(table.graph.run, run_id="purge-1")) == str(first)
    assert table.rows == 700
    assert stopped(table.graph.fork, "purge-1", step=2).run.summary.parent_id == "purge-1"


def beside_a_long_branch(table, calls, *, inside, last=lambda: None):
    """The loop, or a subgraph that has it, and a branch that outlasts its stop. `report` joins the two."""
    graph = Graph("outer", reducers={"log": operator.add}).add_node("a", lambda s: calls.append("a") or {"log": ["a"]})
    if inside:
        graph.add_node("delete", table.graph, retry=Retry(attempts=3), fallback=lambda s, error: {"fell_back": True})
        graph.add_edge("delete", "report")
    else:
        graph.add_node("delete", table.delete).add_edge("delete", "delete", cond=lambda s: s["deleted"] > 0)
        graph.add_edge("delete", "report", cond=lambda s: s["deleted"] == 0)
    for before, name in zip("abcde", "bcdef", strict=True):
        graph.add_node(name, lambda s, name=name: calls.append(name) or {"log": [name]}).add_edge(before, name)
    graph.add_node("g", lambda s: {"last": last()}).add_edge("f", "g").add_edge("g", "report")
    return graph.add_node("report", lambda s: {"log": ["report"]}).set_entry("a", "delete")


@both_ways
@pytest.mark.parametrize("inside", [False, True], ids=["loop", "subgraph"])
def test_other_branches_finish_and_resuming_ends_as_an_unstopped_run_does(go, inside):
    def declared(table, calls):
        table.graph.set_loop("delete", converge=None)
        graph = beside_a_long_branch(table, calls, inside=inside)
        return graph if inside else graph.set_loop("delete", converge=None)

    table, calls = Table(), []
    run = stopped(go, beside_a_long_branch(table, calls, inside=inside), {"log": []}).run
    assert run.state == {"log": [*"abcdef"], "deleted": 100, "last": None}

    resumed, straight = declared(table, calls).resume(run), declared(Table(), []).run({"log": []})

    assert (table.rows, calls) == (0, [*"abcdef"])
    assert (resumed.status, resumed.state, resumed.path) == ("completed", straight.state, straight.path)


@pytest.mark.parametrize("inside", [False, True], ids=["loop", "subgraph"])
def test_a_pause_after_the_stop_neither_hides_it_nor_repeats_a_step(inside):
    table, calls = Table(), []
    graph = beside_a_long_branch(table, calls, inside=inside, last=lambda: ask("Go on?"))
    paused = graph.run({"log": []})

    run = stopped(graph.resume, paused, answers={paused.questions[0].id: "yes"}).run

    assert (table.rows, calls, run.state["last"]) == (700, [*"abcdef"], "yes")

    table.graph.set_loop("delete", converge=None)
    graph = beside_a_long_branch(table, calls, inside=inside, last=lambda: ask("Go on?"))
    run = (graph if inside else graph.set_loop("delete", converge=None)).resume(run)

    assert (table.rows, calls, run["log"]) == (0, [*"abcdef"], [*"abcdef", "report"])


def test_going_back_past_an_edit_is_refused_with_the_step_to_fork_from():
    table = Table()
    graph = beside_a_long_branch(table, [], inside=False, last=lambda: ask("Go on?"))
    paused = graph.run({"log": []})
    run = stopped(graph.resume, paused, answers={paused.questions[0].id: "yes"}, edit={"log": []}).run
    assert run.state["log"] == []

    with pytest.raises(WavetrailError, match="Fork it from step 6"):
        graph.set_loop("delete", converge=None).resume(run)
    graph.fork(run, step=6, answers={paused.questions[0].id: "yes"})
    assert table.rows == 0


@both_ways
def test_a_stop_inside_one_item_of_a_fan_out_raises_and_resumes(go):
    tables = [Table(100), Table(1000), Table(0)]
    graph = Graph().add_node("purge", lambda s, at: tables[at].graph, each="tables", into="done")
    error = stopped(go, graph, {"tables": [0, 1, 2]})
    assert "Inside purge" in str(error)

    tables[1].graph.set_loop("delete", converge=None)

    assert graph.resume(error.run)["done"] == [{"deleted": 0}] * 3
    assert [table.rows for table in tables] == [0, 0, 0]


@pytest.mark.parametrize("inside", [False, True], ids=["loop", "subgraph"])
def test_an_edit_can_give_the_loop_something_new(inside):
    loop = Graph().add_node("try", lambda s: {"ok": s["mended"]}).add_edge("try", "try", cond=lambda s: not s["ok"])
    graph = Graph().add_node("outer", loop) if inside else loop
    run = stopped(graph.run, {"mended": False}).run

    assert graph.resume(run, edit={"mended": True})["ok"] is True
