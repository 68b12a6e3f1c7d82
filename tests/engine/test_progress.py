"""Progress that the state does not show: a live object's contents, and a person's answer."""

import queue
from dataclasses import dataclass
from datetime import date
from enum import Enum
from uuid import UUID

import pytest

from tests.support.graphs import loops
from wavetrail import END, Graph, RunFailed, RunStopped, Unchanged, WavetrailError, ask, laps, load, node, workflow


def looping(work, done):
    graph = Graph().add_node("work", work).add_edge("work", "work", cond=lambda s: not done(s))
    return graph.add_edge("work", END, cond=done)


def jobs(count=10):
    waiting = queue.Queue()
    for job in range(count):
        waiting.put(job)
    return waiting


class Chat:
    def __init__(self):
        self.turns = []


@dataclass
class Holder:
    inside: list


def take(waiting):
    waiting.get()


UNSEEN = {
    "queue": (jobs, take, lambda it: it.empty()),
    "chat": (Chat, lambda it: it.turns.append("hi"), lambda it: len(it.turns) == 10),
    "nested": (
        lambda: {"a": Holder([jobs()])},
        lambda it: take(it["a"].inside[0]),
        lambda it: it["a"].inside[0].empty(),
    ),
}
unseen = pytest.mark.parametrize(("make", "work", "done"), UNSEEN.values(), ids=UNSEEN)


@unseen
@pytest.mark.parametrize("counts", [False, True])
def test_a_loop_on_a_live_object_finishes_with_no_finding(make, work, done, counts):
    graph = looping(lambda s: work(s["it"]) or {"n": s["n"] + counts, "ok": True}, lambda s: done(s["it"]))
    run = graph.run({"it": make(), "n": 0})

    assert (run.status, loops(run), run.findings) == ("completed", [("work", 10, "exited")], [])


@unseen
def test_so_does_one_under_laps(make, work, done):
    @node
    def step(state):
        work(state["it"])

    @workflow
    def drain(state):
        for _ in laps(state):
            step(state)
            if done(state["it"]):
                break

    drain(state := {"it": make()})

    assert done(state["it"])
    assert (load("last").status, load("last").findings) == ("completed", [])


def test_a_loop_that_shrinks_a_data_frame_finishes_with_no_finding():
    pandas = pytest.importorskip("pandas")
    graph = looping(lambda s: {"table": s["table"].iloc[1:]}, lambda s: s["table"].empty)
    run = graph.run({"table": pandas.DataFrame({"row": range(10)})})

    assert (loops(run), run.findings) == ([("work", 10, "exited")], [])


def test_a_real_stall_on_a_live_object_meets_the_fuse():
    with pytest.raises(RunFailed) as caught:
        looping(lambda s: None, lambda s: s["it"].empty()).run({"it": jobs()})
    assert [finding.kind for finding in caught.value.run.findings] == ["lap_limit"]

    with pytest.raises(WavetrailError, match=r"100 times.*max_laps="):
        [*laps({"it": jobs()})]
    assert len([*laps({"it": jobs()}, max_laps=150)]) == 150
    assert len([*laps({"it": jobs(), "n": 0}, converge=Unchanged(ignore="it"))]) == 2


@pytest.mark.parametrize("value", [date(2026, 5, 17), UUID(int=1), Enum("Tone", "dry").dry, (1, {2})])
def test_immutable_values_are_seen_and_an_untouched_live_object_does_not_matter(value):
    with pytest.raises(RunStopped):
        looping(lambda s: {"value": value}, lambda s: s["value"] is None).run({"client": Chat()})


def ready(state):
    return {"reply": ask("Ready?")}


def answered(graph, replies, state=None):
    run = graph.run(state)
    for reply in replies:
        run = graph.resume(run, answers={run.questions[0].id: reply})
    return run


askers = pytest.mark.parametrize("work", [ready, Graph().add_node("ask", ready)], ids=["node", "subgraph"])


@askers
@pytest.mark.parametrize("replies", [["not yet"] * 5, ["soon", "later"] * 4])
def test_the_same_answer_again_is_progress(work, replies):
    run = answered(looping(work, lambda s: s["reply"] == "go"), [*replies, "go"])

    assert (run.status, run.findings) == ("completed", [])


def sometimes(state):
    """Asks in laps 60 and 120."""
    return {"n": state["n"] + 1} | (ready(state) if state["n"] in (59, 119) else {})


@pytest.mark.parametrize("work", [sometimes, Graph().add_node("ask", sometimes)], ids=["node", "subgraph"])
def test_an_answer_starts_the_fuses_count_again_across_resumes(work):
    with pytest.raises(RunFailed) as caught:
        answered(looping(work, lambda s: False), ["on", "on"], {"n": 0})

    assert loops(caught.value.run) == [("work", 220, "fuse")]


def test_a_loop_that_stalls_after_its_last_answer_is_stopped():
    with pytest.raises(RunStopped) as caught:
        answered(looping(lambda s: None if "reply" in s else ready(s), lambda s: False), ["on"])

    assert loops(caught.value.run) == [("work", 3, "converged")]
