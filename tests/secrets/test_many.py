"""A run that keeps meeting secrets masks them all, and does work in proportion to its length."""

import json
import shutil

import jsonpatch
import pytest

from wavetrail import END, Graph, ask, load
from wavetrail.record.masking.index import Index
from wavetrail.stores.folder import FolderJournal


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
def test_the_bytes_that_are_searched_and_written_grow_with_the_run(cls, method, monkeypatch):
    real, sizes = getattr(cls, method), []
    monkeypatch.setattr(cls, method, lambda self, data, *a, **k: sizes.append(len(data)) or real(self, data, *a, **k))

    def per_step(steps):
        sizes.clear()
        rotating(steps).run({"n": 0}, max_waves=2000)
        return sum(sizes) / steps

    assert 0 < per_step(1000) < 2 * per_step(100)


def test_a_run_that_crashed_before_its_journal_was_masked_again_ends_without_the_secret(tmp_path):
    key, live, crashed = "Zq8Lm3Vx9Tb2Rk7Wp5", tmp_path / "live", tmp_path / "crashed"

    def crash(state):
        if not crashed.exists():
            shutil.copytree(live, crashed)

    graph = Graph().add_node("start", lambda s: None)
    steps = [lambda s, n=n: {"password": f"Xk9vQ2mLp7Tz{n}"} for n in range(8)]  # They use up the searches.
    steps += [lambda s: {"api_key": key}, crash]
    for n, step in enumerate(steps):
        graph.add_node(str(n), step).add_edge(str(n - 1) if n else "start", str(n))
    run = graph.run({"note": f"see {key}", "text": "tide " * 100_000}, store=live)
    assert key in load(run.id, store=crashed).state["note"]

    assert graph.resume(run.id, store=crashed)["note"] == f"see {key}"
    assert key not in load(run.id, store=crashed).snapshot.model_dump_json()
