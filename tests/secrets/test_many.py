"""A run that keeps meeting secrets masks them all, and does work in proportion to its length."""

import itertools
import json
import re
import shutil
import threading

import jsonpatch
import pytest

from tests.support.graphs import recorded_state
from wavetrail import END, Graph, WavetrailError, ask, load
from wavetrail.record import journal_sink
from wavetrail.record.masking import assignments
from wavetrail.record.masking.index import Index
from wavetrail.stores.folder import FolderJournal


@pytest.fixture
def no_time_passes(monkeypatch):
    """Only the bytes that a run writes pay for searches of its journal."""
    monkeypatch.setattr(journal_sink, "_SEARCHED_PER_SECOND", 1)


def key(n):
    return f"plum-{n:05}-tree"


def rotating(steps):
    """Each step quotes the key that the next one names, so every secret is recognised only after it was written."""
    graph = Graph().add_node("turn", lambda s: {"n": s["n"] + 1, "api_key": key(s["n"]), "log": [key(s["n"] + 1)]})
    graph.add_node("end", lambda s: {"api_key": key(s["n"]), "log": [], "ok": ask("Go?")})
    graph.add_edge("turn", "turn", cond=lambda s: s["n"] < steps).add_edge(
        "turn", "end", cond=lambda s: s["n"] >= steps
    )
    return graph.add_edge("end", END).set_loop("turn", max_laps=steps + 1)


def test_every_secret_is_masked_and_comes_back_on_resuming():
    graph = rotating(300)
    paused = graph.run({"n": 0}, max_waves=1000)
    done = graph.resume(paused.id, answers={paused.questions[0].id: True}, max_waves=1000)

    snapshot = json.loads(load(done.id).to_json())
    assert done["api_key"] == key(300)
    assert "plum-" not in json.dumps(snapshot)
    patch = [op for step in snapshot["steps"] for op in step["patch"]]
    assert jsonpatch.apply_patch(snapshot["input"], patch) == snapshot["state"]


@pytest.mark.parametrize(
    ("cls", "method"), [(Index, "find"), (FolderJournal, "rewrite"), (FolderJournal, "keep_secrets")]
)
def test_the_bytes_that_are_searched_and_written_grow_with_the_run(cls, method, monkeypatch, no_time_passes):
    real, sizes = getattr(cls, method), []
    monkeypatch.setattr(cls, method, lambda self, data, *a, **k: sizes.append(len(data)) or real(self, data, *a, **k))

    def per_step(steps):
        sizes.clear()
        rotating(steps).run({"n": 0}, max_waves=2000)
        return sum(sizes) / steps

    assert 0 < per_step(1000) < 2 * per_step(100)


@pytest.mark.parametrize("unit", ["| password |\n|---|\n", "| password |\n|---|\n| none |\n", "token:\n- a\n"])
def test_the_values_that_are_judged_grow_with_the_text(unit, monkeypatch):
    real, judged = assignments.is_verdict, []
    monkeypatch.setattr(assignments, "is_verdict", lambda value: judged.append(value) or real(value))
    recorded_state({"text": "| password | none |\n\n" + unit * 200})
    assert 0 < len(judged) < 1000


KEY = "Zq8Lm3Vx9Tb2Rk7Wp5"


def run_with_late_key(last_step, store):
    """Runs a graph whose first steps use up the journal's searches, and which then names a key in its input."""
    graph = Graph().add_node("start", lambda s: None)
    steps = [lambda s, n=n: {"password": f"Xk9vQ2mLp7Tz{n}"} for n in range(8)]
    for n, step in enumerate([*steps, lambda s: {"api_key": KEY}, last_step]):
        graph.add_node(str(n), step).add_edge(str(n - 1) if n else "start", str(n))
    return graph, graph.run({"note": f"see {KEY}", "text": "tide " * 100_000}, store=store, run_id="late")


def test_a_late_secret_leaves_the_journal_while_the_next_step_still_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(journal_sink, "monotonic", lambda: 0)  # However slow the machine, the search has to wait.
    rewrite, is_gone = FolderJournal.rewrite, threading.Event()

    def watched(self, lines, head):
        rewrite(self, lines, head)
        if KEY.encode() not in lines:
            is_gone.set()

    def wait(state):
        assert is_gone.wait(120)
        assert KEY not in (tmp_path / "live/late.jsonl").read_text()
        assert load("late", store=tmp_path).state["note"] == "see [masked:9]"

    monkeypatch.setattr(FolderJournal, "rewrite", watched)
    assert run_with_late_key(wait, tmp_path)[1].status == "completed"


def test_a_rewrite_that_fails_between_steps_is_tried_again_by_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(journal_sink, "monotonic", lambda: 0)
    rewrite, has_failed = FolderJournal.rewrite, threading.Event()

    def full(self, lines, head):
        if KEY.encode() in lines:
            return rewrite(self, lines, head)
        has_failed.set()
        raise OSError("The disk is full")

    monkeypatch.setattr(FolderJournal, "rewrite", full)
    with pytest.raises(WavetrailError, match="The disk is full"):
        run_with_late_key(lambda s: {"failed": has_failed.wait(120)}, tmp_path)


def test_a_run_with_slow_steps_has_a_late_secret_masked_before_its_next_step(tmp_path, monkeypatch):
    monkeypatch.setattr(journal_sink, "monotonic", itertools.count().__next__)
    _, run = run_with_late_key(lambda s: {"leaks": KEY in (tmp_path / "live/late.jsonl").read_text()}, tmp_path)
    assert run["leaks"] is False


def test_a_run_that_crashed_before_its_journal_was_masked_again_ends_without_the_secret(tmp_path, no_time_passes):
    live, crashed = tmp_path / "live", tmp_path / "crashed"

    def crash(state):
        if not crashed.exists():
            shutil.copytree(live, crashed)

    graph, run = run_with_late_key(crash, live)
    assert KEY in load(run.id, store=crashed).state["note"]

    assert graph.resume(run.id, store=crashed)["note"] == f"see {KEY}"
    assert KEY not in load(run.id, store=crashed).snapshot.model_dump_json()


@pytest.mark.parametrize("cut", [1, 3, 5, 19, 21, 23])
@pytest.mark.parametrize("is_resumed", [False, True])
def test_no_part_of_a_late_secret_stays_in_the_pieces_of_a_long_text(cut, is_resumed):
    secret, neighbour = "Zx9Qw7Lm2Kp4Vb8Nn3Tt5Rr1", "Hj6Yu4Gf8Ds2"
    gains = ["tide " * 1000, f"{'-' * 300}{neighbour},{secret[:cut]}", f"{secret[cut:]},{neighbour} ends.\n"]
    steps = [lambda s, gain=gain: {"text": s["text"] + gain} for gain in gains]
    steps += [lambda s: {"api_key": neighbour}, lambda s: {"ok": is_resumed and ask("Go?")}]
    steps += [lambda s: {"password": secret, "short": f"{secret[:3]} and {secret[-3:]}"}]
    graph = Graph().add_node("start", lambda s: None)
    for n, step in enumerate(steps):
        graph.add_node(str(n), step).add_edge(str(n - 1) if n else "start", str(n))
    run = graph.run({"text": ""})
    if is_resumed:
        run = graph.resume(run, answers={run.questions[0].id: True})

    stored = load(run.id)
    for state in (stored.state_at(4), stored.state):
        assert re.sub(r"(\[masked:\d])+", "#", state["text"]).endswith("-#,#,# ends.\n")
    assert stored.state["short"] == "Zx9 and Rr1"
