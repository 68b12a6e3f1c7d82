"""`show --step` and `show --field`."""

import json

import pytest

from tests.dashboard.inspected import essay, retried_item
from wavetrail import Graph


@pytest.fixture
def show(wavetrail, tmp_path):
    def run(snapshot, *arguments, code=0):
        (tmp_path / "run.json").write_text(snapshot.model_dump_json(), "utf-8")
        return " ".join(wavetrail("show", tmp_path / "run.json", *arguments, code=code).output.split())

    return run


def test_a_step_shows_a_revised_text_by_word_and_the_states_around_it(show):
    shown = show(essay(), "--step", 4)
    for part in ("lap 2", "on the [-sea-]{+ocean+}, so", "tries 1 → 2", "State before tries 1", "State after tries 2"):
        assert part in shown


def test_a_step_shows_which_conditions_held_and_why(show):
    shown = show(essay(), "--step", 5)
    for part in ("✓ write", "✗ publish", "decided by ok = False", "unchanged: ok", "Read draft"):
        assert part in shown


def test_a_step_shows_its_attempts_and_spans(show):
    shown = show(retried_item(), "--step", 1)
    for part in ("fetch[1]", "queued 40 ms", "used its fallback", "Attempt 2 of 2", "fetch.py, line 2", "1,200 in"):
        assert part in shown


def test_a_step_inside_a_subgraph_as_json(show):
    step = json.loads(show(retried_item(), "--step", "2.1", "--json"))
    assert (step["node"], step["state_before"]["text"], step["state_after"]["text"]) == ("sign", "short", "signed")
    assert step["changes"] == [{"field": "text", "path": "text", "kind": "changed", "old": "short", "new": "signed"}]


def test_a_field_names_who_overwrote_it(show):
    assert "overwritten by polish #1 before any step read it" in show(essay(), "--field", "summary")
    first, _ = json.loads(show(essay(), "--field", "summary", "--json"))["writes"]
    assert (first["node"], first["overwritten_by"], first["unread"]) == ("summarise", "1", True)


def test_a_wrong_step_or_field_gets_the_choices(show):
    assert "The run has 3 steps" in show(retried_item(), "--step", "2.7", code=1)
    assert "It has `summary`" in show(essay(), "--field", "sumary", code=1)
    assert "not both" in show(essay(), "--field", "ok", "--step", 0, code=2)


def test_terminal_codes_stay_text(show):
    code, text = "\x1b[31m[red]", "a line that is long enough to be\nmarked by word "
    run = Graph().add_node(code, lambda s: {code: text + code}).run({code: text}).snapshot
    for shown in (show(run, "--step", 0), show(run, "--field", code)):
        assert r"\x1b[31m[red]" in shown
        assert "\x1b" not in shown
