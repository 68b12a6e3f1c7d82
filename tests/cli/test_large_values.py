"""Arrays and growing texts are recorded in blocks and pieces, and must read as the values that they are."""

import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from wavetrail import Graph, ask
from wavetrail.errors import RecordError
from wavetrail.insight.changes import changes
from wavetrail.insight.input_parsing import spell
from wavetrail.insight.text import long, short
from wavetrail.record.decoder import decode

SECTION = "The tide comes in, and the tide goes out again.\n" * 100


def replaced(old, new):
    return Graph().add_node("edit", lambda s: {"x": new}).run({"x": old})


def changed(old, new):
    snapshot = replaced(old, new).snapshot
    return changes(snapshot.steps[0].patch, snapshot.input)


def words(result):
    return " ".join(result.stdout.split())


@pytest.mark.parametrize("length", [100, 100_000])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "int64", "float16", "float32", "float64"])
def test_an_array_shows_its_first_and_last_numbers(dtype, length):
    array = (np.arange(length) % 101).astype(dtype)
    numbers = ", ".join(map(str, [*array[:3].tolist(), "…", *array[-3:].tolist()]))
    shown = short(replaced(0, array).snapshot.state["x"], 200)
    assert shown.startswith(f"array([{numbers}], shape=({length},), dtype={dtype}, checksum=")


def test_an_array_that_cannot_be_read_shows_no_base64():
    dates = replaced(0, np.arange(100).astype("datetime64[D]")).snapshot.state["x"]
    assert long(dates).startswith("array(shape=(100,), dtype=datetime64[D], checksum=")
    gapped = replaced(0, np.ones(10_000)).snapshot.state["x"]
    gapped["$value"]["base64"][0] = {"$type": "unknown"}
    assert short(gapped, 200).startswith("array([<unknown>, <unknown>, <unknown>, …, 1.0, 1.0, 1.0]")


@pytest.mark.parametrize("seed", range(20))
def test_the_changes_that_are_shown_add_up_to_the_new_array(seed):
    rng = random.Random(seed)
    shape = rng.choice([(300,), (30_000,), (50, 7), (40, 1001), (20, 30, 41)])
    old = np.random.default_rng(seed).integers(1, 99, shape).astype(rng.choice(["int8", "float32", "float64"]))
    new, rebuilt = old.copy(), old.copy()
    for _ in range(3):
        starts = [rng.randrange(length) for length in shape[: rng.randint(1, len(shape))]]
        new[tuple(slice(start, start + rng.choice([1, 1, 3])) for start in starts)] = 0
    for change in changed(old, new):
        parts = [[*map(int, part.split(":"))] for part in change.path.removeprefix("x[")[:-1].split("][")]
        index = tuple(slice(*part) if len(part) == 2 else part[0] for part in parts)
        assert np.array_equal(decode(change.old), old[index])
        rebuilt[index] = decode(change.new)
    assert np.array_equal(rebuilt, new)


def test_rows_that_come_or_go_and_an_array_that_is_rewritten():
    old = np.zeros((50, 10))
    for new, expected in [
        (np.zeros((52, 10)), ("x[50:52]", "added")),
        (old[:-1], ("x[49]", "removed")),
        (old + 1, ("x", "changed")),
        (old.astype(int), ("x", "changed")),
    ]:
        assert [(change.path, change.kind) for change in changed(old, new)] == [expected]


def test_show_and_diff_name_the_cell_that_changed(wavetrail):
    def edit(value):
        def node(state):
            state["grid"][70, 3] = state["frame"].loc[40, "price"] = state["series"].iloc[9] = value

        state = {"frame": pd.DataFrame({"name": "a", "price": np.zeros(100)}), "series": pd.Series(np.zeros(100))}
        return Graph().add_node("edit", node).run(state | {"grid": np.zeros((200, 100))}).id

    first, second = edit(1.5), edit(np.nan)
    shown, compared = words(wavetrail("show", first)), words(wavetrail("diff", first, second))
    for path in ("grid[70][3]", 'frame["price"].iloc[40]', "series.iloc[9]"):
        assert f"~ {path} 0.0 → 1.5" in shown
        assert f"{path} A 1.5 B nan" in compared


def growing():
    graph = Graph().add_node("write", lambda s: {"text": f"{s['text']}{SECTION}End {s['n']}.", "n": s["n"] + 1})
    return graph.add_edge("write", "write", lambda s: s["n"] < 3).run({"text": SECTION, "n": 0})


def test_a_text_that_only_grows_is_never_said_to_be_overwritten(wavetrail):
    growing()
    writes = json.loads(wavetrail("show", "--field", "text", "--json").stdout)["writes"]
    assert [(write["kind"], write["overwritten_by"]) for write in writes[1:]] == [("appended", None)] * 3
    assert writes[0]["overwritten_by"] is None


def test_one_step_shows_all_the_text_that_it_added(wavetrail):
    growing()
    assert "out again. End 2." in words(wavetrail("show", "--step", "2"))


def test_a_text_in_pieces_is_offered_whole_for_editing():
    run = growing()
    assert spell(run.snapshot.state["text"]) == run["text"]
    assert json.loads(spell(run.snapshot.state)) == run.state


def as_format_1(run_id):
    """Rewrites a stored run with each array in one string."""
    path = Path(f".wavetrail/runs/{run_id}.json")
    snapshot = json.loads(
        path.read_bytes(), object_hook=lambda part: {"base64": "".join(part["base64"])} if "base64" in part else part
    )
    path.write_text(json.dumps(snapshot | {"format": 1}))


@pytest.mark.parametrize("data", [np.arange(20_000), pd.DataFrame({"a": np.arange(20_000)})], ids=["array", "frame"])
def test_an_array_from_format_1_equals_the_same_one_in_blocks(wavetrail, data):
    graph = Graph().add_node("copy", lambda s: {"ok": ask("Go on?"), "x": s["x"].copy()})
    for run_id in ("old", "new"):
        graph.run({"x": data}, run_id=run_id)
    as_format_1("old")

    with pytest.raises(RecordError, match="another 'x'"):
        graph.run({"x": data + 1}, run_id="old")
    for run_id in ("old", "new"):
        (asked,) = graph.run({"x": data}, run_id=run_id).questions
        snapshot = graph.resume(run_id, answers={asked.id: True}).snapshot
        assert [change.path for change in changes(snapshot.steps[0].patch, snapshot.input)] == ["ok"]
    assert wavetrail("diff", "old", "new", "--exit-code").exit_code == 0
