"""What a run does with the answer of a router."""

import pytest

from tests.support.graphs import both_ways, failure, loops, sketch, sync_run, waves
from wavetrail import END, GraphError, Retry, current

ROUTES = {"left": "a", "right": "b", "done": END}


def routed(fn, routes=ROUTES, **options):
    return sketch("a>merge b>merge").add_router("pick", fn, routes, **options)


@both_ways
@pytest.mark.parametrize(
    ("answer", "path"),
    [
        ("left", "pick | a | merge"),
        (["right", "left"], "pick | a b | merge"),
        (["left", "left"], "pick | a | merge"),
        ("done", "pick"),
    ],
)
def test_a_router_takes_the_routes_that_it_names(go, answer, path):
    run = go(routed(lambda s: answer))

    assert (waves(run), run.status, run.findings) == (path, "completed", [])


@both_ways
def test_a_router_may_be_async_and_its_routes_a_list_of_nodes(go):
    async def pick(state):
        return state["to"]

    assert waves(go(routed(pick, ["a", "b"]), {"to": "b"})) == "pick | b | merge"


def test_labels_need_not_be_text():
    assert waves(routed(lambda s: s["n"] > 1, {True: "a", False: "b"}).run({"n": 0})) == "pick | b | merge"


@pytest.mark.parametrize("answer", ["lfet", None, {"route": "left"}, ["left", "up"]], ids=repr)
def test_an_unknown_label_fails_the_run_and_lists_the_routes(answer):
    error = failure(sync_run, routed(lambda s: answer))

    assert all(repr(label) in str(error) for label in ROUTES)
    assert (waves(error.run), error.run.error.node) == ("pick", "pick")


@pytest.mark.parametrize(("default", "path"), [("right", "pick | b | merge"), ("merge", "pick | merge"), (END, "pick")])
def test_an_unknown_label_takes_the_default_and_is_reported(default, path):
    run = routed(lambda s: "up", default=default).run()

    assert (waves(run), run.steps[0].degraded) == (path, "default")
    assert [finding.kind for finding in run.findings] == ["degraded"]


def test_a_router_that_chooses_its_default_is_not_degraded():
    assert routed(lambda s: "right", default="right").run().findings == []


def test_a_router_that_names_no_route_stops_the_run():
    run = routed(lambda s: []).run()

    assert (run.status, waves(run)) == ("stopped", "pick")


def test_a_router_may_not_change_the_state():
    error = failure(sync_run, routed(lambda s: s["queue"].pop()), {"queue": ["left"]})

    assert "a router only chooses" in str(error)
    assert error.run.state == {"queue": ["left"]}


def test_a_router_is_retried():
    run = routed(lambda s: {2: "left"}[current().attempt], retry=Retry(backoff=0)).run()

    assert (waves(run), run.steps[0].attempts) == ("pick | a | merge", 2)


def test_a_routers_reads_are_enforced():
    assert "'to'" in str(failure(sync_run, routed(lambda s: s["to"], reads="other"), {"to": "left", "other": 1}))


@pytest.mark.parametrize(
    ("options", "fault"),
    [({"routes": ["a", "b", "c"]}, "names 'c'"), ({"default": "c"}, "names 'c'"), ({"routes": "a"}, "The routes of")],
)
def test_wrong_routes_are_found_before_the_run(options, fault):
    with pytest.raises(GraphError, match=fault):
        routed(lambda s: "a", **options).validate()


def revising(score):
    graph = sketch("revise>score", score=score).add_edge("score", "gate").set_entry("score")
    return graph.add_router("gate", lambda s: "ok" if s["score"] >= 3 else "again", {"ok": END, "again": "revise"})


def test_a_router_leads_round_a_loop_and_out_of_it():
    assert loops(revising(lambda s: {"score": current().lap}).run()) == [("score", 3, "exited")]


def test_a_routed_loop_that_stalls_is_stopped():
    run = revising(lambda s: {"score": 1}).set_loop("score").run()

    assert (run.status, loops(run)) == ("stopped", [("score", 3, "converged")])
