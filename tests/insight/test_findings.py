import itertools
import operator

import pytest

from wavetrail import END, Graph, RunFailed, Unchanged
from wavetrail.insight.findings import findings
from wavetrail.insight.laps import loop_runs


def record(graph, state=None, **options):
    try:
        return graph.run(state or {}, **options).snapshot
    except RunFailed as failure:
        return failure.run.snapshot


def kinds(snapshot):
    return [finding.kind for finding in findings(snapshot)]


def only(snapshot, kind):
    [finding] = findings(snapshot)
    assert finding.kind == kind
    return finding


def article(generate, *, cap=None):
    """generate ⇄ validate, until the draft is "good" or `attempts` reaches `cap`."""

    def again(state):
        return not state["ok"] and (cap is None or state["attempts"] < cap)

    return (
        Graph("article")
        .add_node("generate", generate)
        .add_node("validate", lambda s: {"ok": s["draft"] == "good"})
        .add_node("finish", lambda s: {"passed": s["ok"]})
        .add_edge("generate", "validate")
        .add_edge("validate", "generate", cond=again)
        .add_edge("validate", "finish", cond=lambda s: not again(s))
    )


def drafting(*drafts):
    """Counts its attempts, and repeats its last draft when it has no more."""

    def generate(state):
        attempts = state.get("attempts", 0)
        return {"draft": drafts[min(attempts, len(drafts) - 1)], "attempts": attempts + 1}

    return generate


def cycling(*drafts):
    upcoming = itertools.cycle(drafts)
    return lambda state: {"draft": next(upcoming)}


def looping(fn, again, **options):
    return (
        Graph(**options)
        .add_node("work", fn)
        .add_edge("work", "work", cond=again)
        .add_edge("work", END, cond=lambda s: not again(s))
    )


def chat(entry):
    return looping(
        lambda s: {"messages": [entry(len(s["messages"]))]},
        lambda s: len(s["messages"]) < 8,
        reducers={"messages": operator.add},
    )


def tool_call(number, arguments):
    return {"id": f"m{number}", "tool_calls": [{"id": f"c{number}", "name": "get", "args": arguments}]}


def poller():
    answers = iter(["pending"] * 6 + ["done"])
    return looping(lambda s: {"job": next(answers), "polls": s["polls"] + 1}, lambda s: s["job"] != "done")


def declared_as_polling(snapshot):
    loops = [loop.model_copy(update={"poll_interval": 2}) for loop in snapshot.graph.loops]
    return snapshot.model_copy(update={"graph": snapshot.graph.model_copy(update={"loops": loops})})


def page_on(state):
    page = state["page"] + 1
    return {"page": page, "rows": [*state["rows"], {"id": page, "kind": "row"}], "more": page < 9}


def score_in_place(state):
    state["score"] += 0.125
    state["verdict"] = "revise"
    return state


HEALTHY = {
    "a second draft that is good": lambda: record(article(drafting("long", "good"), cap=2)),
    "two drafts that are too long": lambda: record(article(drafting("long", "long"), cap=2)),
    "drafts that keep changing": lambda: record(article(drafting("a", "b", "c", "d", "good"))),
    "one wasted lap": lambda: record(article(drafting("a", "a", "b", "b", "good"))),
    "a pager": lambda: record(looping(page_on, lambda s: s["more"]), {"page": 0, "rows": []}),
    "a pager by offset": lambda: record(
        looping(lambda s: {"at": s["at"] + 50, "more": s["at"] < 400}, lambda s: s["more"]), {"at": 0}
    ),
    "a count to ten": lambda: record(looping(lambda s: {"n": s["n"] + 1}, lambda s: s["n"] < 10), {"n": 0}),
    "a rising score": lambda: record(looping(score_in_place, lambda s: s["score"] < 0.7), {"score": 0.0}),
    "a chat": lambda: record(chat(lambda n: {"id": f"m{n}", "content": f"turn {n}"}), {"messages": []}),
    "calls for different ids": lambda: record(chat(lambda n: tool_call(n, {"id": f"u{n}"})), {"messages": []}),
    "a poller": lambda: declared_as_polling(record(poller(), {"polls": 0})),
}


@pytest.mark.parametrize("case", HEALTHY)
def test_a_healthy_run_has_no_findings(case):
    snapshot = HEALTHY[case]()
    assert snapshot.status == "completed"
    assert snapshot.loops[0].laps > 1
    assert findings(snapshot) == []


def test_a_loop_in_which_only_a_counter_moves_is_idle():
    snapshot = record(article(drafting("long"), cap=12))
    finding = only(snapshot, "idle_loop")
    assert finding.message == (
        "generate ⇄ validate went round 12 times and only `attempts` changed. "
        'Stop it sooner with `set_loop("generate", converge=Unchanged(ignore=["attempts"]))`.'
    )
    assert finding.nodes == ("generate", "validate")
    assert snapshot.steps[finding.step].lap == 2


def test_the_suggested_line_stops_the_idle_loop():
    graph = article(drafting("long"), cap=12)
    line = only(record(graph), "idle_loop").fix.split("`")[1]
    snapshot = record(eval(f"graph.{line}", {"graph": graph, "Unchanged": Unchanged}))
    assert snapshot.loops[0].laps == 3
    assert "after 3 laps because `draft` and `ok` had stopped changing" in only(snapshot, "stalled_loop").what


def test_idle_laps_in_the_middle_are_named():
    finding = only(record(article(drafting("a", "b", "b", "b", "b", "good"))), "idle_loop")
    assert "from lap 3 to lap 5 only `attempts` changed" in finding.what


def test_an_undeclared_poller_is_told_how_to_declare_itself():
    assert "poll_interval" in only(record(poller(), {"polls": 0}), "idle_loop").fix


def test_a_nested_counter_and_a_token_meter_are_not_progress():
    def generate(state):
        state["draft"] = "long"
        state["meta"]["tries"] += 1
        state["tokens"] += 120
        state["attempts"] += 1

    snapshot = record(article(generate, cap=5), {"meta": {"tries": 0}, "tokens": 0, "attempts": 0})
    assert all(f'"{field}"' in only(snapshot, "idle_loop").fix for field in ("meta", "tokens", "attempts"))


def test_one_tool_call_repeated_under_new_ids_is_idle():
    finding = only(record(chat(lambda n: tool_call(n, {"id": "u1"})), {"messages": []}), "idle_loop")
    assert 'kept repeating the call `get(id="u1")`, adding the same entries to `messages`' in finding.what


def test_a_stopped_stall_suggests_exit_to_until_it_has_one():
    assert "exit_to" in only(record(article(cycling("long"))), "stalled_loop").fix
    finding = only(record(article(cycling("long")).set_loop("generate", exit_to="finish")), "stalled_loop")
    assert "went on to finish" in finding.what
    assert "exit_to" not in finding.fix


def test_a_stopped_cycle_names_what_went_in_circles():
    finding = only(record(article(cycling("a", "b", "c"))), "stalled_loop")
    assert "`draft` kept going in circles" in finding.what


@pytest.mark.parametrize(
    ("drafts", "words"), [("a", "`draft` and `ok` did not change"), ("abc", "`draft` kept going in circles")]
)
def test_a_stall_that_nobody_stopped_is_noticed(drafts, words):
    snapshot = record(article(cycling(*drafts)).set_loop("generate", converge=None, max_laps=10))
    assert kinds(snapshot) == ["stalled_loop", "lap_limit"]
    assert words in findings(snapshot)[0].what


def test_a_loop_that_was_still_moving_hits_only_its_limit():
    graph = article(drafting(*map(str, range(99))))
    assert "blew the fuse after 100 laps" in only(record(graph), "lap_limit").what
    finding = only(record(graph.set_loop("generate", max_laps=4)), "lap_limit")
    assert "limit of 4 laps before its conditions on `ok`" in finding.what


def test_a_condition_on_a_field_that_the_loop_never_writes_is_stale():
    snapshot = record(looping(lambda s: {"passed": True}, lambda s: not s.get("ok")), {"ok": False})
    assert kinds(snapshot) == ["stale_exit", "stalled_loop"]
    assert "read only `ok`" in findings(snapshot)[0].what
    assert "`passed`" in findings(snapshot)[0].fix


def test_a_failure_in_the_first_lap_is_not_blamed_on_the_loop():
    snapshot = record(article(lambda s: {"text": "no draft"}))
    assert snapshot.status == "failed"
    assert findings(snapshot) == []


@pytest.mark.parametrize(("score", "expected"), [(0.5, ["dead_end"]), (0.9, []), (0.1, [])])
def test_a_node_whose_conditions_all_fail_is_a_dead_end(score, expected):
    graph = (
        Graph()
        .add_node("score", lambda s: {"score": score})
        .add_node("publish", lambda s: None)
        .add_edge("score", "publish", cond=lambda s: s["score"] > 0.7)
        .add_edge("score", END, cond=lambda s: s["score"] < 0.3)
    )
    snapshot = record(graph)
    assert kinds(snapshot) == expected
    assert all("2 conditions on `score`" in finding.what for finding in findings(snapshot))


def test_one_condition_that_fails_is_an_ordinary_end():
    graph = Graph().add_node("a", lambda s: None).add_node("b", lambda s: None)
    assert findings(record(graph.add_edge("a", "b", cond=lambda s: False))) == []


def test_conditions_that_both_hold_overlap_and_are_reported_once():
    graph = (
        Graph()
        .add_node("count", lambda s: {"n": s["n"] + 1})
        .add_node("done", lambda s: None)
        .add_edge("count", "count", cond=lambda s: s["n"] <= 4)
        .add_edge("count", "done", cond=lambda s: s["n"] >= 3)
    )
    finding = only(record(graph, {"n": 0}), "overlap")
    assert "round its loop to count and out of it to done" in finding.what
    assert finding.step == 2


def test_an_inner_loop_has_a_stay_for_each_entry_and_one_finding():
    graph = (
        Graph()
        .add_node("next", lambda s: {"doc": f"{s['doc']}+", "tries": 0})
        .add_node("try", lambda s: {"tries": s["tries"] + 1, "ok": False})
        .add_edge("next", "try")
        .add_edge("try", "try", cond=lambda s: s["tries"] < 4)
        .add_edge("try", "next", cond=lambda s: s["tries"] == 4 and len(s["doc"]) < 2)
        .add_edge("try", END, cond=lambda s: s["tries"] == 4 and len(s["doc"]) == 2)
    )
    snapshot = record(graph, {"doc": ""})
    assert [(loop_run.title, [lap.steps for lap in loop_run.laps]) for loop_run in loop_runs(snapshot)] == [
        ("next ⇄ try", [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]),
        ("try", [[1], [2], [3], [4]]),
        ("try", [[6], [7], [8], [9]]),
    ]
    assert only(snapshot, "idle_loop").nodes == ("try",)
