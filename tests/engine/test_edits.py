"""An edit on resuming wins over the steps that had finished, and results, answers and keys stay with their items."""

import asyncio
import operator
import threading
import time

import pytest

from tests.support.graphs import PATIENCE, failure, sketch, sync_run
from tests.support.resume_methods import Calls, answering
from wavetrail import END, Graph, Retry, WavetrailError, ask, current, load


def failed(graph, state=None, **options):
    return failure(sync_run, graph, state, **options).run


def inside(graph, **options):
    return Graph("outer").add_node("sub", graph, **options)


at_any_depth = pytest.mark.parametrize("wrap", [lambda graph: graph, inside], ids=["top", "subgraph"])


@at_any_depth
@pytest.mark.parametrize("slow", "abc")
def test_a_paused_fan_out_keeps_every_result_whichever_item_finishes_last(wrap, slow):
    async def check(state, item):
        await asyncio.sleep(0.01 * (item == slow))
        return item if item == "b" else ask(item)

    graph = wrap(Graph().add_node("check", check, each="items", into="out"))
    run = graph.run({"items": [*"abc"], "out": ["old"]})
    assert graph.resume(run.id, answers=answering(run, str.upper))["out"] == ["A", "b", "C"]


@at_any_depth
@pytest.mark.parametrize(
    ("docs", "counts", "run_again"),
    [
        (["a b", "c", "d e f"], [2, 1, 3], []),
        (["5", "a b", "c", "d e f"], [1, 2, 1, 3], ["5"]),
        (["d e f", "new one", "a b", "a b"], [3, 2, 2, 2], ["a b", "new one"]),
        ([], [], []),
    ],
)
def test_results_stay_with_their_items_when_the_list_is_edited(wrap, docs, counts, run_again):
    calls = []

    async def count(state, doc):
        calls.append(doc)
        await asyncio.sleep(0)
        return len(doc.split())

    graph = wrap(Graph().add_node("count", count, each="docs", into="counts"))
    run = failed(graph, {"docs": [5, "a b", "c", "d e f"]})
    calls.clear()
    run = graph.resume(run.id, edit={"docs": docs})
    assert (run["counts"], load(run.id)["counts"], sorted(calls)) == (counts, counts, run_again)


@at_any_depth
def test_answers_and_keys_stay_with_their_items_through_several_edits(wrap):
    keys = {}

    def approve(state, order):
        assert keys.setdefault(order, current().key) == current().key
        return f"{order}: {ask(order)}"

    graph = wrap(Graph().add_node("approve", approve, each="orders", into="verdicts"))
    run = graph.run({"orders": ["ada", "bob", "cy"]})
    ids = {asked.question: asked.id for asked in run.questions}
    run = graph.resume(run.id, edit={"orders": ["dee", "bob", "cy"]}, answers={ids["ada"]: "yes", ids["cy"]: "no"})
    assert [asked.question for asked in run.questions] == ["dee", "bob"]
    run = graph.resume(run.id, edit={"orders": ["cy", "bob", "dee"]}, answers={run.questions[0].id: "maybe"})
    run = graph.resume(run.id, answers={ids["bob"]: "yes"})
    assert run["verdicts"] == ["cy: no", "bob: yes", "dee: maybe"]
    assert len(set(keys.values())) == 4


def test_items_that_are_subgraphs_keep_their_own_progress():
    calls = Calls()
    each = sketch("draft>check", draft=calls.node("draft", lambda s: {"text": s["item"].upper()}))
    each.add_node("approve", lambda s: {"ok": ask(s["text"])}).add_edge("check", "approve")
    graph = inside(each, each="names", into="out")
    run = graph.run({"names": ["ada", "bob"], "text": ""})
    run = graph.resume(run.id, edit={"names": ["bob"], "text": "the parent's"}, answers=answering(run, str.lower))
    assert (run["out"], run["text"], calls) == ([{"text": "BOB", "ok": "bob"}], "the parent's", {"draft": 2})


def test_every_fan_out_of_the_wave_follows_the_edited_list():
    graph = Graph().add_node("name", lambda s, doc: str(doc), each="docs", into="names")
    graph.add_node("size", lambda s, doc: len(doc), each="docs", into="sizes")
    run = graph.resume(failed(graph, {"docs": ["ab", 5]}).id, edit={"docs": ["ab"]})
    assert (run["names"], run["sizes"]) == (["ab"], [2])


@at_any_depth
@pytest.mark.parametrize("order", ["abc", "bac", "acb"])
def test_an_edit_is_followed_only_by_the_updates_of_steps_that_run_after_it(wrap, order):
    nodes = {name: Calls().node(name, {"notes": [name], name: 1}, fails_on=[1] * (name == "b")) for name in order}
    graph = Graph(reducers={"notes": operator.add}).add_node("sub", sketch(**nodes))
    graph = graph if wrap is inside else sketch(reducers={"notes": operator.add}, **nodes)
    run = graph.resume(failed(graph, {"notes": []}).id, edit={"notes": ["a", "c", "mine"], "c": "edited"})
    assert run.state == load(run.id).state == {"notes": ["a", "c", "mine", "b"], "a": 1, "b": 1, "c": "edited"}


def test_a_subgraph_takes_the_edit_where_it_had_got_to():
    calls = Calls()
    inner = sketch(count=calls.node("count", lambda s: {"n": s["n"] + 1}), send=lambda s: {"sent": (ask("?"), s["n"])})
    inner.add_edge("count", "count", cond=lambda s: s["n"] < 5).add_edge("count", "send", cond=lambda s: s["n"] >= 5)
    graph = inside(inner)
    run = graph.run({"n": 0})
    run = graph.resume(run.id, edit={"n": 1}, answers=answering(run, bool))
    assert (run.state, calls) == ({"n": 1, "sent": (True, 1)}, {"count": 5})


def test_an_edit_of_what_is_collected_is_added_to():
    calls = Calls()
    graph = Graph().add_node("a", lambda s, n: calls.node(n, n, fails_on=[1] * (n == 1))(), each="ns", into="out")
    assert graph.resume(failed(graph, {"ns": [1, 2]}).id, edit={"out": ["two"]})["out"] == ["two", 1]


@pytest.mark.parametrize(("edit", "title", "runs"), [({"topic": "waves"}, "WAVES", 2), ({"other": 1}, "TIDES", 1)])
def test_a_step_that_ran_ahead_runs_again_only_if_it_read_what_was_edited(edit, title, runs):
    calls, titled = Calls(), threading.Event()

    def search(state):
        titled.wait(PATIENCE)
        time.sleep(0.02)
        return calls.node("search", fails_on=[1])()

    graph = Graph().add_node("search", search, writes=()).add_node("draft", lambda s: None, writes=())
    graph.add_node("title", calls.node("title", lambda s: titled.set() or {"title": s["topic"].upper()}), reads="topic")
    run = graph.add_edge("draft", "title").resume(failed(graph, {"topic": "tides"}).id, edit=edit)
    assert (run["title"], calls["title"]) == (title, runs)


def test_a_retried_subgraph_goes_on_from_its_latest_attempt():
    calls = Calls()
    inner = sketch("a>b>c", a=calls.node("a", fails_on=[1]), b=calls.node("b"), c=lambda s: {"ok": ask("?")})
    graph = inside(inner, retry=Retry(backoff=0))
    run = graph.run()
    assert (graph.resume(run.id, answers=answering(run, bool))["ok"], calls) == (True, {"a": 2, "b": 1})


def test_a_fork_does_not_hand_answers_or_results_to_other_items():
    graph = Graph().add_node("check", lambda s, name: ask(name), each="names", into="out").add_edge("check", END)
    run = graph.run({"names": ["ada", "bob"]})
    answers = answering(run, str.upper)
    graph.resume(run.id, answers=answers)
    with pytest.raises(WavetrailError, match=r"edit of 'names' changes items.*no answers="):
        graph.fork(run.id, step=0, edit={"names": ["bob"]}, answers=answers)
    with pytest.raises(WavetrailError, match=r"edit of 'names' changes items.*first item"):
        graph.fork(run.id, step=1, edit={"names": ["bob", "cy"]})
    fork = graph.fork(run.id, step=0, edit={"names": ["ada", "bob", "cy"]}, answers=answers)
    assert [asked.question for asked in fork.questions] == ["cy"]


@pytest.mark.parametrize("step", [0, 1])
def test_a_fork_refuses_answers_for_items_that_its_parents_edit_had_moved(step):
    graph = Graph().add_node("check", lambda s, name: (name, ask("Pay?")), each="names", into="out")
    run = graph.run({"names": ["ada", "bob", "cy"]})
    answers = {run.questions[1].id: True, run.questions[2].id: False}
    assert graph.resume(run.id, edit={"names": ["bob", "cy"]}, answers=answers)["out"] == [("bob", True), ("cy", False)]
    with pytest.raises(WavetrailError, match=r"resumed with an edit of 'names'.*no answers="):
        graph.fork(run.id, step=step, answers=answers)
    assert len(graph.fork(run.id, step=step).questions) == 2 - step


class Document:
    def __init__(self, text):
        self.text = text


@at_any_depth
def test_items_that_the_record_cannot_tell_apart_never_get_each_others_results(wrap):
    broken = {"c"}

    async def shout(state, document):
        assert document.text not in broken
        return document.text.upper()

    graph = wrap(Graph().add_node("shout", shout, each="documents", into="out"))
    run = failed(graph, {"documents": [*map(Document, "abc")]})
    broken.clear()

    assert graph.resume(run.id, edit={"documents": [*map(Document, "cba")]})["out"] == ["C", "B", "A"]


@at_any_depth
def test_a_step_whose_update_a_reducer_refused_runs_again_and_its_sibling_does_not(wrap):
    calls, update = [], [5]
    graph = Graph(reducers={"log": operator.add}).add_node("start", lambda state: None)
    graph.add_node("good", lambda state: calls.append("good") or {"log": ["good"]}).add_edge("start", "good")
    graph.add_node("bad", lambda state: calls.append("bad") or {"log": update[0]}).add_edge("start", "bad")
    run = failed(graph := wrap(graph), {"log": []})
    calls.clear()
    update[0] = ["mended"]

    assert (graph.resume(run.id)["log"], calls) == (["good", "mended"], ["bad"])
