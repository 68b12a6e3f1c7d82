import os
import shlex
import subprocess
import sys
from importlib.metadata import version

import pytest

from tests.support.spans import collected
from wavetrail import Graph, load, runs, settings
from wavetrail.stores import open_store

COMMAND = [sys.executable, "-m", "wavetrail"]


@pytest.fixture
def served(monkeypatch):
    """What the dashboard was asked to serve. The server itself has its own tests."""
    calls = []

    def serve(path, **options):
        calls.append({"path": path, "store": open_store().location, **options})
        return 0

    monkeypatch.setattr(settings, "_configured", settings.Settings())
    monkeypatch.setattr("wavetrail_dashboard.launch.serve", serve)
    with collected():  # Or the demo would install a tracer provider for all later tests.
        yield calls


def test_the_version_is_the_packages(wavetrail):
    assert wavetrail("--version").stdout == f"wavetrail {version('wavetrail')}\n"


def test_outside_a_terminal_the_demo_prints_and_exits(wavetrail, served, tmp_path):
    store = tmp_path / "my runs"
    output = wavetrail("demo", "--store", store).stdout
    assert "stand-in" in output
    assert [run.status for run in runs(store=store)] == ["failed", "stopped", *["completed"] * 4]
    assert served == []
    suggestion = next(line for line in output.splitlines() if "stalled" in line)
    assert "stalled_loop" in wavetrail(*shlex.split(suggestion, comments=True)[1:]).stdout


def test_the_demo_prints_no_warning():
    demo = subprocess.run([*COMMAND, "demo"], capture_output=True, encoding="utf-8", check=True)
    assert "was stopped after 4 laps" in demo.stdout
    assert demo.stderr == ""


def test_the_demo_opens_on_the_run_that_stalled(wavetrail, served):
    wavetrail("demo", "--open", "--port", 8765, "--no-browser")
    [call] = served
    assert (call["port"], call["browser"], load(call["run"]).status) == (8765, False, "stopped")


def test_the_dashboard_serves_the_path_or_else_the_store(wavetrail, served, tmp_path):
    wavetrail("dashboard", tmp_path)
    wavetrail("dashboard", "--store", tmp_path / "not made yet")
    assert [call["path"] for call in served] == [tmp_path, None]
    assert served[1]["store"] == str(tmp_path / "not made yet")


def test_a_closed_pipe_is_quiet():
    Graph().add_node("only", lambda s: {"lines": list(range(50_000))}).run({})
    for options in (["--full"], ["--json"]):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen([*COMMAND, "show", *options], **pipes) as process:
            assert process.stdout.read(1)
            process.stdout.close()
            assert process.stderr.read() == b""


def test_a_terminal_without_unicode_still_gets_the_run():
    Graph("文章").add_node("only", lambda s: {"x": 1}).run({})
    environment = {**os.environ, "PYTHONIOENCODING": "ascii"}
    assert b"completed" in subprocess.check_output([*COMMAND, "show"], env=environment)


def test_listing_imports_neither_the_engine_nor_opentelemetry():
    Graph().add_node("only", lambda s: None).run({})
    command = [sys.executable, "-X", "importtime", "-m", "wavetrail", "list"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "wavetrail.stores" in imported
    assert not [name for name in ("opentelemetry", "wavetrail.engine", "streamlit") if name in imported]
