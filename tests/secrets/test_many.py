"""A run that keeps meeting secrets masks them all, and does work in proportion to its length."""

import json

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
    monkeypatch.setattr(cls, method, lambda self, data, **how: sizes.append(len(data)) or real(self, data, **how))

    def per_step(steps):
        sizes.clear()
        rotating(steps).run({"n": 0}, max_waves=2000)
        return sum(sizes) / steps

    assert 0 < per_step(1000) < 2 * per_step(100)
