"""A killed process leaves a readable run."""

import subprocess
import sys
from pathlib import Path

import pytest

from wavetrail import Graph, WavetrailError, load, runs

PROGRAM = """
import sys
from wavetrail import Graph

def wait(state):
    print("waiting", flush=True)
    sys.stdin.read()

graph = Graph("doomed").add_node("count", lambda s: {"n": s["n"] + 1}).add_node("wait", wait)
graph.add_edge("count", "count", cond=lambda s: s["n"] < 3).add_edge("count", "wait", cond=lambda s: s["n"] == 3)
graph.run({"n": 0, "password": "plum-tree-4711"})
"""


@pytest.fixture
def process():
    """A process whose run has gone round a loop, and is now inside its last node."""
    with subprocess.Popen([sys.executable, "-c", PROGRAM], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdout.readline() == b"waiting\n"
        yield child
        child.kill()


def test_a_run_is_running_until_its_process_is_killed_and_keeps_its_finished_steps(process):
    assert [run.status for run in runs()] == ["running"]
    process.kill()
    process.wait()

    run = load("last")
    assert run.status == "crashed"
    assert [(step.node, step.status) for step in run.steps] == [("count", "ok")] * 3 + [("wait", "running")]
    assert run.state == {"n": 3, "password": "[masked:1]"}
    assert [(loop.head, loop.laps, loop.reason) for loop in run.loops] == [("count", 3, "exited")]
    with pytest.raises(WavetrailError, match="crashed, not completed"):
        run["n"]


def test_a_journal_that_is_cut_anywhere_after_its_first_line_is_readable(process):
    process.kill()
    process.wait()
    (path,) = Path(".wavetrail/live").glob("*.jsonl")
    whole, counts = path.read_bytes(), []
    for length in range(whole.index(b"\n") + 1, len(whole), 23):
        path.write_bytes(whole[:length])
        counts.append(load(path.stem).state["n"])
    assert counts == sorted(counts)
    assert set(counts) == {0, 1, 2, 3}


def test_a_secret_that_is_recognised_late_leaves_the_journal_at_once():
    def look(state):
        (path,) = Path(".wavetrail/live").glob("*.jsonl")
        return {"journal": path.read_text().replace("plum", "leaked"), "status": runs()[0].status}

    graph = Graph().add_node("name it", lambda s: {"password": s["note"]}).add_node("look", look)
    run = graph.add_edge("name it", "look").run({"note": "plum/tree-4711"})

    assert "leaked" not in run["journal"]
    assert run["journal"].count("[masked:1]") == 2
    assert run["status"] == "running"
