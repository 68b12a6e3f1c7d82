"""A node can wait for a person, and an answer reaches only the question that it was given to."""

import asyncio
import operator
from contextlib import suppress
from datetime import date
from pathlib import Path

import pytest
from opentelemetry.trace import StatusCode

from tests.support.graphs import both_ways, failure, loops, sketch, sync_run, waves
from tests.support.resume_methods import Calls, answering, every_way
from tests.support.spans import collected
from wavetrail import END, Graph, Retry, WavetrailError, ask, current, load


def asks(field):
    return lambda state: {field: ask(field)}


def questions(run):
    return [asked.question for asked in run.questions]


@both_ways
@every_way
def test_a_run_pauses_and_goes_on_with_the_answer_and_the_same_key(go, way):
    calls, keys = Calls(), []

    def approve(state):
        keys.append(current().key)
        return {"day": ask({"when": state["draft"]})}

    graph = sketch("write>approve>send", write=calls.node("write", {"draft": "hi"}), approve=approve)
    paused = go(graph)
    assert (paused.status, questions(load(paused.id))) == ("paused", [{"when": "hi"}])
    with pytest.raises(WavetrailError, match="paused, not completed"):
        paused["draft"]

    run = way(graph, "resume", paused.id, answers=answering(paused, lambda _: date(2026, 5, 17)))
    assert (run["day"], waves(run), run.questions) == (date(2026, 5, 17), "write | approve | send", [])
    assert (calls, len(keys), len(set(keys))) == ({"write": 1}, 2, 1)


@every_way
def test_parallel_questions_are_asked_at_once_and_can_be_answered_one_by_one(way):
    calls = Calls()
    graph = sketch("a>z b>z c>z", a=asks("a"), b=asks("b"), c=calls.node("c", {"c": 3}))
    run = graph.run()
    first, second = run.questions
    run = way(graph, "resume", run.id, answers={second.id: None})
    assert run.questions == [first]
    run = way(graph, "resume", run.id, answers={first.id: False})
    assert (run.state, waves(run), calls) == ({"a": False, "b": None, "c": 3}, "a b c | z", {"c": 1})


def test_each_item_has_its_own_question():
    graph = Graph().add_node("check", lambda s, item: item if item == "b" else ask(item), each="items", into="out")
    run = graph.run({"items": ["a", "b", "c"]})
    assert graph.resume(run.id, answers=answering(run, str.upper))["out"] == ["A", "b", "C"]


def test_a_repeated_answer_cannot_approve_the_next_lap():
    graph = Graph(reducers={"said": operator.add}).add_node("a", lambda s: {"said": [ask("More?")]})
    graph.add_edge("a", "a", cond=lambda s: s["said"][-1]).add_edge("a", END, cond=lambda s: not s["said"][-1])
    run = graph.run({"said": []})
    yes = answering(run, lambda _: True)
    run = graph.resume(run.id, answers=yes)
    for answers, why in (yes, "has been answered already"), ({"made-up": 1}, "'made-up' is not one that it asked"):
        with pytest.raises(WavetrailError, match=f"{why}. It waits on {run.questions[0].id}"):
            graph.resume(run.id, answers=answers)
        assert load(run.id).to_json() == run.to_json()
    run = graph.resume(run.id, answers=answering(run, lambda _: False))
    assert (run["said"], loops(run)) == ([True, False], [("a", 2, "exited")])


def test_an_answer_to_another_run_is_refused():
    graph = sketch(a=asks("a"))
    one, other = graph.run(), graph.run()
    with pytest.raises(WavetrailError, match="is not one that it asked"):
        graph.resume(other.id, answers=answering(one, str.upper))


def test_a_node_can_ask_several_times_and_keeps_its_answers_through_a_failure():
    graph = sketch(a=Calls().node("a", lambda s: {"both": [ask("x"), ask("y")]}, fails_on=[3]))
    run = graph.run()
    run = graph.resume(run.id, answers=answering(run, str.upper))
    with pytest.raises(WavetrailError, match="a is down"):
        graph.resume(run.id, answers=answering(run, str.upper))
    assert graph.resume(run.id)["both"] == ["X", "Y"]


def test_an_answer_can_come_with_an_edit_of_what_was_asked_about():
    graph = sketch(a=lambda s: {"sent": ask(f"Send {s['draft']}?") and s["draft"]})
    run = graph.run({"draft": "helo"})
    assert graph.resume(run.id, edit={"draft": "hello"}, answers=answering(run, bool))["sent"] == "hello"


@every_way
@pytest.mark.parametrize("made_at_run_time", [False, True])
def test_a_pause_in_a_subgraph_keeps_finished_steps_and_the_trace_and_is_no_error(way, made_at_run_time):
    calls = Calls()
    inner = sketch("deep>wait", deep=calls.node("deep", {"log": ["deep"]}), wait=lambda s: {"log": [ask("ok")]})
    middle = sketch("mid>inner", mid=calls.node("mid", {"log": ["mid"]}), inner=inner)
    sub = (lambda state: middle) if made_at_run_time else middle
    graph = sketch("top>sub top>side", {"log": operator.add}, sub=sub, side=calls.node("side", {"log": ["side"]}))
    with collected() as spans:
        paused = graph.run({"log": []})
        run = way(graph, "resume", paused.id, answers=answering(paused, str.upper))
    assert (run["log"], calls) == (["mid", "deep", "OK", "side"], {"deep": 1, "mid": 1, "side": 1})
    assert {f"{span.context.trace_id:032x}" for span in spans} == {paused.trace_id} == {run.trace_id}
    assert [span.name for span in spans if span.status.status_code is StatusCode.ERROR or span.events] == []
    assert (len(spans.named("deep")), paused.error, run.findings) == (1, None, [])


async def later(question, turns=0):
    for _ in range(turns):
        await asyncio.sleep(0)
    return ask(question)


def catching(state):
    try:
        return {"said": ask("q")}
    except Exception:
        return {"said": "swallowed"}


def catching_everything(state):
    with suppress(BaseException):
        return {"said": ask("q")}
    return {"said": "swallowed"}


def wrapping(state):
    try:
        return {"said": ask("q")}
    except BaseException as error:
        raise RuntimeError("the tool failed") from error


async def in_task_groups(state):
    async def inner():
        async with asyncio.TaskGroup() as group:
            task = group.create_task(later("q"))
        return task.result()

    async with asyncio.TaskGroup() as group:
        task = group.create_task(inner())
    return {"said": task.result()}


async def gathering_errors(state):
    return {"said": (await asyncio.gather(later("q"), return_exceptions=True))[0]}


async def on_a_thread(state):
    return {"said": await asyncio.to_thread(ask, "q")}


def returning_a_coroutine(state):
    async def rest():
        return {"said": ask("q")}

    return rest()


@both_ways
@pytest.mark.parametrize("guards", [{}, {"retry": Retry(backoff=0), "timeout": 60, "fallback": lambda s, e: None}])
@pytest.mark.parametrize(
    "node",
    [catching, catching_everything, wrapping, in_task_groups, gathering_errors, on_a_thread, returning_a_coroutine],
)
def test_a_pause_passes_through_handlers_retries_and_fallbacks(go, guards, node):
    graph = Graph().add_node("a", node, **guards)
    run = go(graph)
    (step,) = run.steps
    assert (run.status, step.status, step.attempts, step.errors, step.degraded) == ("paused", "paused", 1, [], None)
    assert graph.resume(run.id, answers=answering(run, str.upper))["said"] == "Q"


def test_questions_from_a_nodes_tasks_get_their_own_answers_in_any_order():
    turns = iter([0, 3, 3, 0])

    async def both(state):
        tasks = later("pay", next(turns)), later("delete", next(turns))
        return {"said": await asyncio.gather(*tasks, return_exceptions=True)}

    graph = sketch(a=both)
    run = graph.run()
    assert graph.resume(run.id, answers=answering(run, str.upper))["said"] == ["PAY", "DELETE"]


def test_a_fallback_is_not_given_the_answer_to_its_nodes_question():
    graph = Graph().add_node("a", lambda s: ask("Pay?") / 0, fallback=lambda s, error: {"said": ask("Pay twice?")})
    run = graph.run()
    run = graph.resume(run.id, answers=answering(run, bool))
    assert questions(run) == ["Pay twice?"]
    assert graph.resume(run.id, answers=answering(run, lambda _: False))["said"] is False


def test_a_router_and_a_condition_can_ask():
    graph = sketch("left right end").add_router("pick", lambda s: ask("Which?"), ["left", "right"])
    graph.add_edge("right", "end", cond=lambda s: ask("Sure?")).add_edge("left", "end")
    run = graph.run()
    run = graph.resume(run.id, answers=answering(run, lambda _: "right"))
    assert waves(graph.resume(run.id, answers=answering(run, bool))) == "pick | right | end"


def test_a_failure_beside_a_question_fails_the_run_and_the_question_comes_again():
    graph = sketch(a=asks("a"), b=Calls().node("b", fails_on=[1]))
    assert questions(graph.resume(failure(sync_run, graph).run.id)) == ["a"]


@both_ways
def test_a_run_that_is_not_saved_fails_instead_of_pausing(go):
    assert "could never be resumed" in str(failure(go, sketch(a=asks("a")), store="off"))
    Path(".wavetrail").write_text("in the way")
    assert "could never be resumed" in str(failure(go, sketch(a=asks("a"))))


@pytest.mark.parametrize("guards", [{}, {"fallback": lambda s, e: {"said": "fell back"}}])
def test_a_question_that_cannot_be_saved_is_not_swallowed(guards):
    graph = Graph().add_node("a", catching, **guards)
    assert "could never be resumed" in str(failure(sync_run, graph, store="off"))


def test_a_run_fails_if_its_folder_breaks_as_it_pauses():
    def break_then_ask(state):
        Path(".wavetrail/runs").rename("moved")
        Path(".wavetrail/runs").write_text("in the way")
        ask("q")

    assert "cannot be written" in str(failure(sync_run, sketch(a=break_then_ask)))


def test_asking_outside_a_node_is_refused():
    with pytest.raises(WavetrailError, match="outside a node"):
        ask("q")
