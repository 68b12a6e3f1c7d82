"""What is past a limit is refused at once and in little memory, and no id leads out of the store."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.snapshots import document, keep, shape, snapshot, step
from wavetrail import Graph, WavetrailError, load
from wavetrail.insight.diagram import diagram
from wavetrail.record.reader import MAX_LEVELS
from wavetrail.record.sizes import MAX_BYTES
from wavetrail.stores import open_store

CAPPED = """
import resource
from wavetrail.cli import main
resource.setrlimit(resource.RLIMIT_AS, (400 * 2**20, 400 * 2**20))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
main()
"""


def refusal_under_a_cap(*arguments):
    ended = subprocess.run([sys.executable, "-c", CAPPED, *arguments], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr[:7]) == (1, "Error: "), ended.stderr
    return ended.stderr


def chain(nodes):
    return ">".join(f"n{at}" for at in range(nodes))


def with_a_way_out_of_each(nodes):
    return shape(" ".join([chain(nodes), *(f"n{at}>out" for at in range(nodes))]))


def nested(levels):
    return json.loads('{"k":' * levels + "0" + "}" * levels)


@pytest.mark.parametrize(
    ("path", "name"),
    [("big.json", "big.json"), (".wavetrail/runs/big.json", "big"), (".wavetrail/live/big.jsonl", "big")],
)
def test_a_file_that_is_too_large_is_refused_unread(path, name):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).touch()
    os.truncate(path, MAX_BYTES + 1)
    assert f"{path} has 1,073,741,825 bytes" in refusal_under_a_cap("show", name)


@pytest.mark.parametrize("crashed", [False, True])
def test_a_run_that_was_written_opens_whatever_its_size(monkeypatch, crashed):
    def copy_journal(state):
        Path("journal").write_bytes(Path(".wavetrail/live/big.jsonl").read_bytes())

    monkeypatch.setattr("wavetrail.record.sizes.MAX_BYTES", 1000)
    graph = Graph().add_node("write", lambda s: {"text": "tide " * 500_000}).add_node("copy", copy_journal)
    saved = graph.add_edge("write", "copy").run(run_id="big").save("saved.json")
    if crashed:
        Path(".wavetrail/runs/big.json").unlink()
        Path("journal").rename(".wavetrail/live/big.jsonl")
    assert load("big").state == load(saved).state == {"text": "tide " * 500_000}
    with pytest.raises(WavetrailError, match="did not write may have 1,000"):
        load(Path(shutil.copy(__file__, "other.json")))


def test_a_file_within_the_limit_that_memory_cannot_hold_is_named():
    Path("wide.json").write_bytes(b"[" + b"[]," * 15_000_000 + b"0]")
    assert "wide.json does not fit in this process's memory" in refusal_under_a_cap("show", "wide.json")


def test_a_million_brackets_are_refused():
    Path("deep.json").write_bytes(b"[" * 10**6 + b"]" * 10**6)
    assert "deep.json is nested too deeply" in refusal_under_a_cap("show", "deep.json")


def test_a_value_may_have_the_stated_levels_and_no_more():
    assert snapshot(shape("a"), [step("a", 1, sets={"v": nested(MAX_LEVELS)})], {"w": nested(MAX_LEVELS)}).steps
    with pytest.raises(WavetrailError, match="a value may have 120 levels"):
        snapshot(shape("a"), [], {"v": nested(MAX_LEVELS + 1)})


def test_patches_cannot_build_a_deeper_value_piece_by_piece():
    patch = [{"op": "add", "path": "/k" * level, "value": {}} for level in range(1, 200)]
    with pytest.raises(WavetrailError, match="a value may have 120 levels"):
        snapshot(shape("a"), [step("a", 1, patch=[*patch, {"op": "remove", "path": "/k"}])])


def test_subgraphs_deeper_than_a_run_can_go_are_refused():
    steps = []
    for _ in range(52):
        steps = [step("a", 1, steps=steps)]
    with pytest.raises(WavetrailError, match="may go 50 deep"):
        snapshot(shape("a"), steps)


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (lambda: shape(chain(6000)), "6,001 nodes"),
        (lambda: shape("a>b " * 11_000), "11,001 edges"),
        (lambda: shape("a>a", loops=[{"head": str(at), "nodes": ["a"]} for at in range(2000)]), "2,000 loops"),
        (lambda: with_a_way_out_of_each(1000), "499,500 rows"),
    ],
)
def test_a_graph_that_is_too_large_is_not_drawn(graph, cause):
    keep(".wavetrail", document(graph(), []))
    assert f"too large to draw: it has {cause}" in refusal_under_a_cap("export", "last", "--format", "svg")


def test_a_graph_with_many_long_edges_is_drawn_with_straight_ones():
    drawn = diagram(snapshot(with_a_way_out_of_each(100), []))
    assert len(drawn["nodes"]) == 101
    assert all(edge["path"] for edge in drawn["edges"])


@pytest.mark.parametrize("run_id", ["../../outside", "a/../../../outside", "..", "", "outside\0", "\ud800", "x" * 300])
def test_an_id_names_nothing_outside_the_store(run_id):
    graph, store = Graph().add_node("a", lambda state: 1 / state["n"] and None), open_store()
    outside = graph.run({"n": 1}).save("outside.json")
    for folder in ("runs", "live", "secrets"):
        Path(".wavetrail", folder, "a").mkdir()
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    for use in (store.begin, store.take_over, store.read, store.delete, graph.resume):
        with pytest.raises(WavetrailError):
            use(run_id)
    with pytest.raises(WavetrailError):
        graph.run({"n": 1}, run_id=run_id)
    assert (store.revision(run_id), store.secrets(run_id)) == (None, None)
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before
    assert load(outside).status == "completed"
