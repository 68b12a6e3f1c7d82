"""A fork is a new run from any step of another, which it leaves as it is."""

import operator
import threading
from typing import Annotated

import pydantic
import pytest

from tests.support.graphs import failure, loops, sketch, sync_run, waves
from tests.support.resume_methods import Calls, answering, every_way
from tests.support.servers import python
from wavetrail import END, Graph, RunFailed, WavetrailError, ask, current, load, runs

KEY = "plum-tree-4711"


def logging_graph(paths, calls):
    names = sorted(set(paths) - set("> "))
    nodes = {name: calls.node(name, lambda s, name=name: {"log": [f"{name}{s['n']}"]}) for name in names}
    return sketch(paths, {"log": operator.add}, **nodes)


@every_way
def test_a_fork_begins_with_its_step_and_records_its_parent_and_edit(way):
    calls = Calls()
    graph = logging_graph("a>b>c", calls)
    parent = graph.run({"n": 1, "log": []}, tags={"team": "x"})
    fork = way(graph, "fork", parent.id, step=1, edit={"n": 2})
    assert (fork["log"], fork.path, calls) == (["a1", "b2", "c2"], [(2, "b"), (3, "c")], {"a": 1, "b": 2, "c": 2})
    assert load(fork.id).snapshot.parent.model_dump() == {"id": parent.id, "step": 1, "edit": {"n": 2}}
    assert (fork.tags, load(parent.id).to_json()) == ({"team": "x"}, parent.to_json())


def test_a_fork_from_any_step_with_no_edit_ends_as_its_parent_did():
    graph = logging_graph("a>b>d a>c>e>d", Calls())
    graph.add_node("fan", lambda s, item: len(s["log"]) + item, each="items", into="out").add_edge("d", "fan")
    graph.add_node("sub", sketch("x", x=lambda s: {"log": ["x"]})).add_edge("fan", "sub")
    graph.add_edge("sub", "a", cond=lambda s: s["n"]).add_edge("sub", END, cond=lambda s: not s["n"])
    parent = graph.set_loop("a", max_laps=2).run({"n": 1, "log": [], "items": [1, 2]})
    for step in range(len(parent.steps)):
        fork = graph.fork(parent.id, step=step)
        assert (fork.state, fork.path, fork.status) == (parent.state, parent.path[step:], "stopped"), step
        assert [reason for _, _, reason in loops(fork)] == ["max_laps"]


def test_an_edit_can_change_the_route_and_is_set_past_the_reducer():
    graph = sketch("low high", {"n": operator.add}).add_router(
        "pick", lambda s: "low" if s["n"] < 5 else "high", ["low", "high"]
    )
    fork = graph.fork(graph.run({"n": 1}), step=0, edit={"n": 7})
    assert (waves(fork), fork["n"]) == ("pick | high", 7)


def test_a_forks_steps_have_keys_of_their_own():
    graph = sketch(a=lambda s: {"step": current().key})
    parent = graph.run()
    assert graph.fork(parent.id, step=0)["step"] != parent["step"]


def test_a_fork_asks_for_masked_and_live_values():
    seen, lock = [], threading.Lock()
    graph = sketch("a>b", b=lambda s: seen.append((s["api_key"], s["lock"])))
    parent = graph.run({"api_key": KEY, "lock": lock})
    with pytest.raises(WavetrailError, match=r"'api_key' holds a secret.*'lock' holds a live object.*Pass edit="):
        graph.fork(parent.id, step=1)
    assert len(runs()) == 1
    fork = graph.fork(parent.id, step=1, edit={"api_key": KEY, "lock": lock})
    assert seen == [(KEY, lock)] * 2
    assert KEY.encode() not in load(fork.id).to_json()


def test_a_fork_can_fail_be_resumed_and_be_forked_in_another_process():
    graph = sketch("a>b>c", b=lambda s: {"out": 6 // s["n"]})
    with pytest.raises(RunFailed):
        graph.fork(graph.run({"n": 1}).id, step=1, edit={"n": 0}, run_id="f")
    assert graph.resume("f", edit={"n": 2})["out"] == 3
    program = """
        from wavetrail import Graph
        graph = Graph("g").add_node("a", print).add_node("b", print).add_node("c", lambda s: {"out": s["out"] + 1})
        run = graph.add_edge("a", "b").add_edge("b", "c").fork("f", step=-1)
        print(run["out"], run.path)
    """
    assert python(program).stdout == "4 [(3, 'c')]\n"


def test_a_fork_asks_afresh_unless_it_is_given_answers_to_its_parents_questions():
    graph = sketch("a>b", b=lambda s: {"said": [ask("x"), ask("y")]})
    parent = graph.run()
    other = answering(parent, lambda _: "other")
    graph.resume(parent.id, answers=answering(parent, str.upper))
    assert [asked.question for asked in graph.fork(parent.id, step=1).questions] == ["x"]
    fork = graph.fork(parent.id, step=1, answers=other)
    assert graph.resume(fork.id, answers=answering(fork, str.upper))["said"] == ["other", "Y"]
    with pytest.raises(WavetrailError, match="'made-up' is not one that it asked"):
        graph.fork(parent.id, step=1, answers={"made-up": 1})


def test_a_repeated_request_for_a_fork_is_harmless_and_another_is_refused():
    calls = Calls()
    graph = sketch("a>b", b=calls.node("b", lambda s: {"out": 1 / s["n"]}))
    parent = graph.run({"n": 1})
    assert [graph.fork(parent.id, step=1, edit={"n": 2}, run_id="f")["out"] for _ in range(2)] == [0.5, 0.5]
    for other in {"step": 0, "edit": {"n": 2}}, {"step": 1, "edit": {"n": 3}}:
        with pytest.raises(WavetrailError, match="its own run_id"):
            graph.fork(parent.id, run_id="f", **other)
    for _ in range(2):
        with pytest.raises(RunFailed, match="division"):
            graph.fork(parent.id, step=1, edit={"n": 0}, run_id="g")
    assert calls == {"b": 3}


def test_an_edit_is_checked_by_the_schema():
    class State(pydantic.BaseModel):
        n: Annotated[int, pydantic.Field(gt=0)]

    graph = Graph(state=State).add_node("a", lambda s: None)
    parent = graph.run({"n": 1})
    assert graph.fork(parent.id, step=0, edit={"n": "2"})["n"] == 2
    for edit, why in ({"n": 0}, "greater than 0"), ({"m": 1}, "'m', which State does not have"):
        with pytest.raises(WavetrailError, match=why):
            graph.fork(parent.id, step=0, edit=edit)


@pytest.mark.parametrize(("step", "why"), [(9, "has no step 9"), ("1", "has no step '1'"), (1, "'a', did not finish")])
def test_a_step_that_cannot_be_forked_from_is_named(step, why):
    graph = sketch("a b", a=lambda s: 1 / 0)
    with pytest.raises(WavetrailError, match=why):
        graph.fork(failure(sync_run, graph).run.id, step=step)


def test_a_change_of_shape_before_the_step_is_refused_by_name():
    with pytest.raises(WavetrailError, match="a → b"):
        sketch("a>x>c").fork(sketch("a>b>c").run().id, step=2)
