import json
import uuid

import pytest

from wavetrail import Graph


@pytest.fixture
def counted(tmp_path):
    """Records a run that counts to `limit`, and gives its file."""

    def record(limit, word="done"):
        graph = (
            Graph("counter")
            .add_node("count", lambda s: {"n": s["n"] + 1, "more": s["n"] + 1 < limit, "call": str(uuid.uuid4())})
            .add_node("finish", lambda s: {"word": word})
            .add_edge("count", "count", cond=lambda s: s["more"])
            .add_edge("count", "finish", cond=lambda s: not s["more"])
            .set_loop("count", max_laps=500)
        )
        run = graph.run({"n": 0}, store="memory")
        return run.save(tmp_path / f"{run.id}.json")

    return record


def test_it_names_the_first_divergence_and_its_cause_and_folds_the_rest(wavetrail, counted):
    output = wavetrail("diff", counted(300), counted(100)).output
    assert "The paths part at `count` in lap 100: A went to `count`, and B went to `finish`." in output
    assert "decided by more  A True  B False" in output
    assert "⋯ 95 steps the same" in output
    assert "⋯ 196 steps only in A" in output
    assert len(output.splitlines()) < 30


def test_ids_are_shown_only_in_full(wavetrail, counted):
    a, b = counted(2), counted(2)
    brief = wavetrail("diff", a, b, "--exit-code").output
    assert "the same values, apart from ids and times" in brief
    assert "call" not in brief
    assert "call  (an id, a time or a token count)" in wavetrail("diff", a, b, "--full").output


def test_a_difference_sets_the_exit_code_on_request_unless_it_is_ignored(wavetrail, counted):
    a, b = counted(1, "yes"), counted(1, "no")
    assert "The values first differ at `finish`, in `word`." in wavetrail("diff", a, b).output
    wavetrail("diff", a, b, "--exit-code", code=3)
    wavetrail("diff", a, b, "--exit-code", "--ignore", "word")


def test_json_has_the_rows_and_whole_values(wavetrail, counted):
    found = json.loads(wavetrail("diff", counted(2, "长" * 900), counted(1), "--json").output)
    assert [row["kind"] for row in found["rows"]] == ["route", "only_a", "values"]
    assert (found["same"], found["divergence"]) == (False, 0)
    assert found["rows"][2]["differences"] == [{"path": "word", "noise": False, "a": "长" * 900, "b": "done"}]


@pytest.mark.parametrize("options", [[], ["--full"], ["--json"]])
def test_values_are_never_markup_or_terminal_codes(wavetrail, counted, options):
    output = wavetrail("diff", counted(1, "[red]\x1b[2J" * 20), counted(1), *options).output
    assert "[red]" in output
    assert "\x1b" not in output


def test_a_run_that_does_not_exist_is_named(wavetrail, counted, tmp_path):
    assert "nosuch" in wavetrail("diff", counted(1), "nosuch", "--store", tmp_path, code=1).output
