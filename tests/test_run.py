"""`Run`, `load` and `runs`."""

import pickle
from datetime import date, datetime, timedelta
from pathlib import Path

import pytest

from wavetrail import Graph, RunFailed, WavetrailError, load, runs


def halving(name="halving"):
    graph = Graph(name).add_node("less", lambda state: {"n": state["n"] - 1})
    return graph.add_node("divide", lambda state: {"pair": (8 / state["n"], 0)}).add_edge("less", "divide")


def failed(**options):
    with pytest.raises(RunFailed) as failure:
        halving().run({"n": 1}, **options)
    return failure.value.run


def test_a_run_is_the_same_however_it_is_come_by():
    run = halving().run({"n": 3}, tags={"day": date(2026, 1, 2)})
    names = [run.id, run.id[:6], run.trace_id, "last", run.save("out/a.json"), "out/a.json", str(run.save("bare"))]
    for other in [run, *map(load, names), *runs(), pickle.loads(pickle.dumps(run))]:
        assert repr(other) == f"<Run {run.id} of 'halving': completed, 2 steps>"
        assert (other.trace_id, other.tags) == (run.trace_id, {"day": date(2026, 1, 2)})
        assert other.path == [(1, "less"), (2, "divide")]
        assert other.state == {"n": 2, "pair": (4.0, 0)}
        assert (other.error, other.findings, other.loops, other.questions) == (None, [], [], [])
        assert other.summary == run.summary
        assert other["n"] == 2
        assert "pair" in other


def test_a_run_that_did_not_complete_has_a_state_but_no_result():
    for run in (failed(), load("last")):
        assert (run.state, run.error.node, run.error.type) == ({"n": 0}, "divide", "ZeroDivisionError")
        with pytest.raises(WavetrailError, match=r"(?s)failed, not completed.*division by zero.*run\.state\['n'\]"):
            run["n"]


def test_state_at_gives_the_state_after_a_step():
    run = halving().run({"n": 3})
    assert run.state_at(0) == run.state_at(-2) == {"n": 2}
    assert run.state_at(1) == run.state_at(-1) == run.state
    with pytest.raises(IndexError, match="has 2 steps, counted from 0"):
        run.state_at(2)


def test_editing_a_state_does_not_change_the_record():
    run = Graph().add_node("a", lambda state: {"items": [1]}).run()
    run.state["items"].append(2)
    run.state_at(0)["items"].append(3)
    assert run.state_at(0) == load(run.save("a.json")).state == {"items": [1]}


def test_save_and_load_know_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    run = halving().run({"n": 3})
    assert run.save("~/a.json") == tmp_path / "home/a.json"
    assert load("~/a.json").id == run.id


def test_runs_are_filtered_and_come_newest_first():
    first = halving("other").run({"n": 3}, tags={"user": "ada", "sets": ["a"]})
    between = datetime.now()
    second, third = failed(tags={"user": "ada"}), halving().run({"n": 3})
    elsewhere = halving().run({"n": 3}, store="elsewhere")
    for filters, expected in [
        ({}, [third, second, first]),
        ({"name": "other"}, [first]),
        ({"status": "failed"}, [second]),
        ({"tags": {"user": "ada"}}, [second, first]),
        ({"tags": {"sets": ["a"]}}, [first]),
        ({"since": between}, [third, second]),
        ({"since": between.timestamp()}, [third, second]),
        ({"since": timedelta(hours=1)}, [third, second, first]),
        ({"since": timedelta(0)}, []),
        ({"status": "completed", "limit": 1}, [third]),
        ({"limit": 0}, []),
        ({"store": "elsewhere"}, [elsewhere]),
    ]:
        assert [run.id for run in runs(**filters)] == [run.id for run in expected], filters


@pytest.mark.parametrize(("filters", "fix"), [({"status": "done"}, "completed"), ({"limit": -1}, "0 or more")])
def test_a_filter_that_makes_no_sense_is_refused(filters, fix):
    with pytest.raises(WavetrailError, match=fix):
        runs(**filters)


def test_reading_creates_no_folder():
    assert runs() == []
    assert not Path(".wavetrail").exists()
