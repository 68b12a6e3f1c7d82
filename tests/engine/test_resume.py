"""A run goes on where it left off, with all that it knew, and a repeated request starts nothing twice."""

import operator
import stat
import subprocess
import sys
import threading
from pathlib import Path

import pydantic
import pytest

from tests.support.graphs import both_ways, failure, loops, sketch, sync_run, waves
from tests.support.resume_methods import Calls, answering, every_way
from tests.support.servers import environment, python
from wavetrail import END, Graph, Retry, RunFailed, WavetrailError, ask, current, load, runs

KEY = "plum-tree-4711"


def failed(graph, state=None, **options):
    return failure(sync_run, graph, state, **options).run


def files_with(text):
    return [path for path in Path(".wavetrail").rglob("*") if path.is_file() and text in path.read_text()]


@both_ways
@every_way
def test_a_half_filled_join_neither_loses_nor_doubles_an_input(go, way):
    calls = Calls()
    nodes = {name: calls.node(name, {"log": [name]}, fails_on=[1] * (name == "c")) for name in "abcdz"}
    graph = sketch("a>z b>c>z b>d>z", {"log": operator.add}, **nodes)
    first = failure(go, graph, {"log": []}).run
    run = way(graph, "resume", first.id)
    assert (run["log"], waves(run)) == ([*"abcdz"], "a b | c d | z")
    assert calls == {"a": 1, "b": 1, "c": 2, "d": 1, "z": 1}
    assert (run.id, run.trace_id, run.error, len(runs())) == (first.id, first.trace_id, None, 1)
    assert [error.message for error in run.steps[2].errors] == ["c is down"]


@pytest.mark.parametrize("lap", [1, 2, 3])
@pytest.mark.parametrize(
    ("update", "rules"),
    [
        (lambda s: {"n": 1}, {}),
        (lambda s: {"n": (s["n"] + 1) % 3}, {}),
        (lambda s: {"n": s["n"] + 1}, {"max_laps": 4}),
        (lambda s: {"n": s["n"] + 1}, {"max_laps": 4, "reset": ["n"], "converge": None}),
    ],
    ids=["converged", "oscillating", "max_laps", "reset"],
)
def test_a_loop_keeps_its_count_and_its_detectors_history(lap, update, rules):
    def build(*fails_on):
        graph = sketch("a>b", a=update, b=Calls().node("b", fails_on=fails_on))
        graph.add_edge("b", "a", cond=lambda s: s["n"] < 9).add_edge("b", END, cond=lambda s: s["n"] >= 9)
        return graph.set_loop("a", **rules)

    calm, graph = build().run({"n": 0}), build(lap)
    run = graph.resume(failed(graph, {"n": 0}).id)
    assert (run.status, run.path, loops(run), run.state) == (calm.status, calm.path, loops(calm), calm.state)


@every_way
def test_only_the_items_that_had_not_finished_run(way):
    calls = Calls()
    graph = Graph().add_node("a", lambda s, n: calls.node(n, n * 2, fails_on=[1] * (n == 2))(), each="ns", into="out")
    run = way(graph, "resume", failed(graph, {"ns": [1, 2, 3], "out": ["old"]}).id)
    assert (run["out"], calls) == ([2, 4, 6], {1: 1, 2: 2, 3: 1})


def test_a_run_whose_stream_was_left_is_resumed_as_a_stream():
    calls = Calls()
    graph = sketch("a>b>c", **{name: calls.node(name) for name in "abc"})
    events = graph.stream(run_id="r")
    next(event for event in events if event.kind == "end")
    events.close()
    assert load("r").status == "cancelled"
    assert [event.node for event in graph.resume_stream("r") if event.kind == "start"] == ["b", "c"]
    assert calls == {"a": 1, "b": 1, "c": 1}


def test_an_edit_mends_a_run_and_is_recorded():
    graph = sketch("a>b", b=lambda s: {"out": 6 / s["n"]})
    run = graph.resume(failed(graph, {"n": 0}), edit={"n": 2})
    assert (load(run.id).state, run.steps[1].preset) == ({"n": 2, "out": 3}, {"n": "edit"})


APP = """
import enum, os, signal, sys
from dataclasses import dataclass
from decimal import Decimal
import pydantic
from wavetrail import Graph, ask, current

class Size(enum.Enum):
    BIG = "big"

@dataclass
class Line:
    size: Size
    price: Decimal

class Order(pydantic.BaseModel):
    lines: tuple[Line, ...]
    token: pydantic.SecretStr

def make(state):
    print("make")
    return {"order": Order(lines=(Line(Size.BIG, Decimal("1.10")),), token="plum-tree-4711")}

def use(state):
    print(current().key, flush=True)
    if how := os.environ.get("STOP"):
        {"crashed": lambda: os.kill(os.getpid(), signal.SIGKILL), "failed": lambda: 1 / 0,
         "cancelled": lambda: signal.raise_signal(signal.SIGINT), "paused": lambda: ask("?")}[how]()
    return {"same": state["order"] == Order(lines=(Line(Size.BIG, Decimal("1.10")),), token="plum-tree-4711")}

graph = Graph().add_node("make", make).add_node("use", use).add_edge("make", "use")

def main():
    print(graph.run(run_id="r").status if "STOP" in os.environ else graph.resume("r")["same"])

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    main()
"""
AS_SCRIPT, AS_MODULE = ["app.py"], ["-c", "import app; app.main()"]


def printed(arguments, **variables):
    return subprocess.run([sys.executable, *arguments], env=environment(**variables), capture_output=True, text=True)


@pytest.mark.parametrize(
    ("status", "first", "then"),
    [
        ("crashed", AS_SCRIPT, AS_MODULE),
        ("failed", AS_MODULE, AS_SCRIPT),
        ("cancelled", AS_SCRIPT, AS_SCRIPT),
        ("paused", AS_MODULE, AS_MODULE),
    ],
)
def test_a_new_process_resumes_with_typed_values_and_the_same_key(status, first, then):
    Path("app.py").write_text(APP)
    key, stored = printed(first, STOP=status).stdout.split()[1], load("r")
    assert stored.status == status
    second = printed(then)
    assert second.stdout.split() == [key, "True"], second.stderr
    assert (load("r").trace_id, files_with(KEY)) == (stored.trace_id, [])


def test_a_missing_class_is_named_and_the_run_is_left_as_it_was():
    Path("shop.py").write_text("import dataclasses\n@dataclasses.dataclass\nclass Order:\n    size: int\n")
    python("import shop, wavetrail as w; w.Graph().add_node('a', lambda s: w.ask('?')).run({'order': shop.Order(1)})")
    with pytest.raises(WavetrailError, match=r"'order' holds a value of type shop:Order, .*import shop"):
        sketch("a").resume("last")
    assert (load("last").status, sketch("a").resume("last", edit={"order": 1})["order"]) == ("paused", 1)


def test_live_objects_are_all_asked_for_at_once():
    graph, lock = sketch(a=Calls().node("a", fails_on=[1])), threading.Lock()
    run = failed(graph, {"one": lock, "two": [lock]})
    with pytest.raises(WavetrailError, match=r"live object, _thread:lock.*edit=\{'one': …, 'two': …\}"):
        graph.resume(run.id)
    assert graph.resume(run.id, edit={"one": lock, "two": []})["one"] is lock


@every_way
def test_secrets_are_kept_apart_for_the_owner_and_only_while_the_run_can_be_resumed(way):
    graph = sketch("a>b a>c", a=lambda s: {"note": f"sent {KEY}"}, b=lambda s: {"ok": ask(f"Use {KEY}?")})
    graph.add_node("d", lambda s: {"password": "pear-tree-0815"}).add_edge("a", "d")
    run = graph.run({"api_key": KEY})
    (kept,) = {*files_with(KEY), *files_with("pear-tree")}
    assert kept.parent.name == "secrets"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (kept, kept.parent)] == [0o600, 0o700]
    run = way(graph, "resume", run.id, answers=answering(run, lambda _: KEY))
    assert run.state == {"api_key": KEY, "note": f"sent {KEY}", "ok": KEY, "password": "pear-tree-0815"}
    assert files_with(KEY) == files_with("pear-tree") == []


def test_keys_that_were_never_in_the_state_are_stored_nowhere(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "from-the-environment-1")

    def call(state):
        if current().attempt == 1:
            raise ConnectionError("from-the-environment-1 and from-the-context-2 were refused")
        return {"ok": ask("Use from-the-context-2?")}

    graph = Graph().add_node("a", call, retry=Retry(backoff=0))
    run = graph.run({"api_key": KEY}, context={"api_key": "from-the-context-2"})
    assert (run.status, files_with("from-the-"), len(files_with(KEY))) == ("paused", [], 1)
    run = graph.resume(run.id, edit={"password": "pear-tree-0815"}, context={"api_key": "from-the-context-2"})
    assert files_with("from-the-") == []
    graph = sketch("a")
    assert graph.resume(run.id).state == {"api_key": KEY, "password": "pear-tree-0815"}


def test_without_its_kept_secrets_a_run_asks_for_them():
    graph = sketch(a=Calls().node("a", fails_on=[1]))
    run = failed(graph, {"api_key": KEY})
    files_with(KEY)[0].unlink()
    with pytest.raises(WavetrailError, match="'api_key' holds a secret that was masked"):
        graph.resume(run.id)


@pytest.mark.parametrize(
    ("was", "now", "named"),
    [("a>b>x", "a>c>x", "a → b"), ("a>b>x", "z>b>x", "'a'"), ("a>x", "a>y", "a → x"), ("x", "y", "'x'")],
)
@pytest.mark.parametrize("wrap", [lambda graph: graph, lambda graph: sketch(sub=graph)], ids=["top", "subgraph"])
def test_a_change_of_shape_on_the_recorded_path_is_refused_by_name(was, now, named, wrap):
    run = wrap(sketch(was, x=lambda s: ask("?"))).run()
    with pytest.raises(WavetrailError, match=named):
        wrap(sketch(now)).resume(run.id)
    assert load(run.id).to_json() == run.to_json()


def test_code_may_change_and_so_may_the_shape_further_on():
    run = failed(sketch("a>b>c", b=lambda s: 1 / 0))
    assert waves(sketch("a>b>new>c").resume(run.id)) == "a | b | new | c"


def test_a_field_that_the_schema_has_gained_has_its_default():
    class Later(pydantic.BaseModel):
        n: int
        more: int = 5

    run = failed(sketch(a=lambda s: 1 / 0), {"n": 1})
    assert Graph("g", state=Later).add_node("a", lambda s: {"n": s.n + s.more}).resume(run.id)["n"] == 6


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ({}, "is completed, so there is nothing to resume"),
        ({"answers": True}, "answers must be a dict"),
        ({"edit": [1]}, "edit must be a dict"),
        ({"run_id": "other"}, "keeps its id"),
    ],
)
def test_what_cannot_be_resumed_says_why(arguments, why):
    with pytest.raises(WavetrailError, match=why):
        sketch("a").resume(sketch("a").run().id, **arguments)


@both_ways
@pytest.mark.parametrize("result", [{"out": 1}, lambda s: ask("?")], ids=["completed", "paused"])
def test_a_repeated_request_gets_the_first_ones_run(go, result):
    calls = Calls()
    graph = sketch(a=calls.node("a", result))
    first = go(graph, {"order": {"n": 1, "api_key": KEY}, "lock": threading.Lock(), "by": {"a": 1, "b": 2}}, run_id="r")
    again = go(graph, {"by": {"b": 2, "a": 1}, "lock": threading.Lock(), "order": {"n": 1, "api_key": KEY}}, run_id="r")
    assert (again.to_json(), calls) == (first.to_json(), {"a": 1})


@pytest.mark.parametrize(
    "other", [{}, {"order": {"n": 2, "api_key": KEY}}, {"order": {"n": 1, "api_key": KEY}, "more": None}]
)
def test_an_id_that_is_reused_for_another_request_is_refused(other):
    sketch("a").run({"order": {"n": 1, "api_key": KEY}}, run_id="r")
    with pytest.raises(WavetrailError, match=r"begun with another '(order|more)'"):
        sketch("a").run(other, run_id="r")
    with pytest.raises(WavetrailError, match="is a run of 'g'"):
        Graph("other").add_node("a", print).run(other, run_id="r")


def test_a_repeated_request_fails_again_goes_on_or_is_refused_as_its_run_stands():
    calls = Calls()

    def interrupted_once(state):
        with pytest.raises(WavetrailError):
            graph.run(run_id=current().run_id)
        if calls["b"] == 1:
            raise KeyboardInterrupt
        raise ConnectionError("down")

    graph = sketch("a>b", a=calls.node("a"), b=calls.node("b", interrupted_once))
    Path("r").write_text("a file that has the run's name")
    with pytest.raises(KeyboardInterrupt):
        graph.run(run_id="r")
    for _ in range(2):
        with pytest.raises(RunFailed, match="down"):
            graph.run(run_id="r")
    assert calls == {"a": 1, "b": 2}
