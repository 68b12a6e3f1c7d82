"""Each step's event, and the ids on the application's own lines."""

import json
import logging
from datetime import datetime

import pytest
import structlog
from structlog.testing import capture_logs

from tests.support.graphs import both_ways, failure, sketch
from tests.support.servers import python
from wavetrail import WavetrailError, log_ids

GRAPH = sketch("a>b", b=lambda s: {"y": s["x"]})


@pytest.fixture
def events(monkeypatch, tmp_path):
    path = tmp_path / "events.jsonl"
    monkeypatch.setenv("WAVETRAIL_LOG", str(path))
    return lambda: [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


@both_ways
def test_each_step_is_one_event_and_the_run_is_the_last(go, events):
    run = go(GRAPH, {"x": "潮"})
    first, step, last = events()

    assert (first["node"], last["event"], last["status"]) == ("a", "run", "completed")
    assert datetime.fromisoformat(step.pop("start")) <= datetime.fromisoformat(step.pop("end"))
    assert step == {
        "event": "step",
        "level": "info",
        "run_id": run.id,
        "trace_id": run.trace_id,
        "span_id": run.steps[1].span_id,
        "node": "b",
        "wave": 2,
        "lap": 1,
        "attempts": 1,
        "status": "ok",
        "reads": ["x"],
        "writes": ["y"],
        "diff": [{"op": "add", "path": "/y", "value": "潮"}],
    }


@both_ways
def test_a_failed_step_is_an_error_event_with_its_secrets_masked(go, events):
    failure(go, sketch(a=lambda s: int(s["password"])), {"password": "hunter2-hunter2"})
    step, _ = events()

    assert step["level"] == "error"
    assert step["error"].startswith("ValueError: invalid literal")
    assert "hunter2" not in str(events())


@both_ways
def test_capturing_keys_logs_paths_and_no_values(go, events, monkeypatch):
    monkeypatch.setenv("WAVETRAIL_CAPTURE", "keys")
    graph = sketch("a>b", a=lambda s: {"name": "Lovelace"}, b=lambda s: int(s["name"]))
    failure(go, graph, on_node=lambda wave, name, before, after: int(after["name"]))

    assert events()[0]["diff"] == [{"op": "add", "path": "/name"}]
    assert "Lovelace" not in str(events())


def test_json_goes_to_standard_error(monkeypatch, capsys):
    monkeypatch.setenv("WAVETRAIL_LOG", "json")
    GRAPH.run({"x": 1})
    out, err = capsys.readouterr()

    assert (out, [json.loads(line)["event"] for line in err.splitlines()]) == ("", ["step", "step", "run"])


def test_the_console_shows_a_line_an_event_and_no_control_characters(monkeypatch, capsys):
    monkeypatch.setenv("WAVETRAIL_LOG", "console")
    GRAPH.run({"x": "\x1b[2J\nforged"})
    err = capsys.readouterr().err

    assert len(err.splitlines()) == 3
    assert "\x1b" not in err


def test_events_can_go_through_the_applications_structlog(monkeypatch):
    monkeypatch.setenv("WAVETRAIL_LOG", "structlog")
    with capture_logs() as logged:
        GRAPH.run({"x": 1})

    assert [event["event"] for event in logged] == ["step", "step", "run"]


def test_a_log_file_that_cannot_be_opened_is_refused_with_the_choices(monkeypatch):
    monkeypatch.setenv("WAVETRAIL_LOG", "absent/events.jsonl")
    with pytest.raises(WavetrailError, match=r"cannot be opened.*'console'"):
        GRAPH.run({"x": 1})


def test_by_default_only_warnings_are_printed_and_logging_is_left_alone():
    result = python("""
        import logging, structlog, wavetrail
        graph = wavetrail.Graph().add_node("a", lambda s: None)
        graph.run()
        graph.add_edge("a", "a").set_loop("a", max_laps=2).run()
        assert not logging.getLogger().handlers and not structlog.is_configured()
    """)

    (warning,) = result.stderr.splitlines()
    assert "stopped" in warning
    assert result.stdout == ""


@both_ways
def test_a_nodes_own_structlog_lines_carry_its_ids(go):
    lines = []
    run = go(sketch(a=lambda s: lines.append(structlog.contextvars.merge_contextvars(None, "info", {}))))

    assert lines == [{"trace_id": run.trace_id, "span_id": run.steps[0].span_id, "node": "a", "wave": 1}]
    assert structlog.contextvars.get_contextvars() == {}


@both_ways
def test_the_filter_gives_logging_lines_the_ids_inside_a_node_only(go, caplog):
    logger = logging.Logger("application")
    logger.addFilter(log_ids)
    logger.addHandler(caplog.handler)
    run = go(sketch(a=lambda s: logger.warning("inside")))
    logger.warning("outside")

    assert [(line.trace_id, line.node, line.wave) for line in caplog.records] == [(run.trace_id, "a", 1), ("", "", "")]
