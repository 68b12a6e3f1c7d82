"""From steps and what they follow, a watch works out waves, edges, loops and diffs."""

import jsonpatch
import orjson

from wavetrail import Unchanged, load
from wavetrail.adapters.watch import Watch


def follow(watch, state, nodes, after=()):
    for node in nodes:
        step = watch.begin(node, after)
        state["log"].append({"by": node})
        step.end(state)
        after = [step]
    return after


def test_a_loop_is_recognised_when_it_closes_and_its_laps_are_counted_from_the_start():
    watch = Watch("w", "test", state := {"log": []})
    follow(watch, state, "sabababz")
    watch.finish()

    run = load("last")
    edges = run.snapshot.graph.edges
    assert run.path == list(enumerate("sabababz", 1))
    assert [(loop.head, loop.laps, loop.reason, loop.waves) for loop in run.loops] == [("a", 3, "exited", [2, 4, 6])]
    assert ["".join(edges[at].target for at in step.edges) for step in run.steps] == [*"abababz", ""]
    assert run.steps[-1].patch == [{"op": "add", "path": "/log/-", "value": {"by": "z"}}]


def test_an_edit_in_place_deep_in_an_old_item_is_seen():
    watch = Watch("w", "test", state := {"log": [{"tags": []}]})
    step = watch.begin("edit")
    state["log"][0]["tags"].append("x")
    step.end(state)
    watch.finish()

    assert load("last").steps[0].patch == [{"op": "add", "path": "/log/0/tags/-", "value": "x"}]


def test_a_subgraph_is_readable_while_it_runs_and_leaves_its_parents_state_alone():
    watch = Watch("w", "test", {"log": [], "outer": 1})
    outer = watch.begin("sub")
    inner = outer.open_subgraph(state := {"log": []})
    step = inner.begin("x")
    state["log"].append(1)
    step.end(state)
    inner.begin("y", [step])

    live = load("last")
    assert [(each.node, each.status) for each in live.steps[0].steps] == [("x", "ok"), ("y", "running")]
    assert live.steps[0].opening == [{"op": "remove", "path": "/outer"}]

    outer.end({"log": [1], "outer": 1}, error=(error := ValueError("no")))
    watch.finish(error)
    run = load("last")
    written = orjson.loads(run.to_json())
    assert (run.status, run.error.node, run.steps[0].steps[1].status) == ("failed", "sub", "cancelled")
    assert jsonpatch.apply_patch(written["input"], written["steps"][0]["patch"]) == {"log": [1], "outer": 1}


def test_a_verdict_stops_a_loop_that_stands_still():
    watch, after, laps = Watch("w", "test", state := {"x": 1}), [], 0
    while not watch.verdict("a", after, state, [Unchanged()]):
        after, laps = [watch.begin("a", after)], laps + 1
        after[0].end(state)
    watch.finish()

    run = load("last")
    assert (laps, run.status, run.loops[0].reason) == (2, "stopped", "converged")
