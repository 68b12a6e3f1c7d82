import json
from pathlib import Path

import pytest

from wavetrail import END, Graph, RunFailed


def once(fn, state=None, name="only"):
    return Graph().add_node(name, fn).run(state or {})


def counting(laps):
    return (
        Graph()
        .add_node("generate", lambda s: {"draft": "same", "attempts": s["attempts"] + 1})
        .add_edge("generate", "generate", cond=lambda s: s["attempts"] < laps)
        .add_edge("generate", END, cond=lambda s: s["attempts"] >= laps)
        .set_loop("generate", max_laps=laps)
        .run({"attempts": 0})
    )


def words(result):
    return " ".join(result.stdout.split())


def test_each_kind_of_change_is_shown(wavetrail):
    once(lambda s: {"n": 2, "log": ["a", "b"], "new": (1, 2)}, {"n": 1, "log": ["a"]})
    shown = words(wavetrail("show"))
    for change in ("~ n 1 → 2", '+ log[+] "b"', "+ new (1, 2)", "completed · 1 step in 1 wave"):
        assert change in shown


def test_long_texts_are_shown_where_they_differ(wavetrail):
    opening = "The same opening. " * 30
    once(lambda s: {"draft": opening + "New end."}, {"draft": opening + "Old end."})
    shown = words(wavetrail("show"))
    assert "Old end." in shown
    assert "New end." in shown


def test_a_thousand_laps_fit_on_a_screen_with_their_finding(wavetrail):
    counting(1000)
    result = wavetrail("show", "last")
    assert len(result.stdout.splitlines()) < 45
    for fact in ("996 more steps", "999 → 1000", "exited after 1,000 laps", 'ignore=["attempts"]'):
        assert fact in words(result)


def test_full_folds_and_cuts_nothing(wavetrail):
    counting(20)
    assert all(f"lap {lap} of 20" in wavetrail("show", "--full").stdout for lap in (1, 10, 20))
    once(lambda s: {"numbers": list(range(500))})
    assert "499" not in wavetrail("show").stdout.partition("numbers")[2].splitlines()[0]
    assert "499," in wavetrail("show", "--full").stdout


def test_a_wide_wave_is_folded_around_the_step_that_failed(wavetrail):
    graph = Graph()
    for n in range(40):
        graph.add_node(f"part{n}", lambda s, n=n: {f"x{n}": 1 / (n - 20)})
    with pytest.raises(RunFailed):
        graph.run({}, concurrency=40)
    shown = words(wavetrail("show"))
    assert "part10" not in shown
    assert "✗ ZeroDivisionError" in shown
    assert "Error in part20 (#20, wave 1)" in shown
    assert "test_show.py" in shown


def test_json_is_the_snapshot_however_the_run_is_named(wavetrail):
    run = once(lambda s: {"x": "你好"})
    run.save("saved.json")
    for ref in (run.id, run.id[:-2], run.trace_id, "saved.json", "last"):
        assert json.loads(wavetrail("show", ref, "--json").stdout) == json.loads(run.to_json())


@pytest.mark.parametrize("options", [[], ["--full"]])
def test_users_text_is_never_markup_or_a_terminal_code(wavetrail, options):
    text = "[/b]:smile:\x1b[2J\x9b"

    def fail(state):
        raise ValueError(text)

    graph = Graph(text).add_node("first", lambda s: {text: text}).add_node(text, fail).add_edge("first", text)
    with pytest.raises(RunFailed):
        graph.run({text: 1}, tags={text: text})
    for output in (wavetrail("show", *options).stdout, wavetrail("list").stdout):
        assert r"[/b]:smile:\x1b[2J\x9b" in output
        assert not {"\x1b", "\x9b"} & set(output)


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_file_that_is_no_snapshot_gets_one_message(wavetrail, options):
    Path("notes.json").write_text('{"hello": 1}')
    result = wavetrail("show", "notes.json", *options, code=1)
    assert result.stdout == ""
    assert result.stderr.startswith("Error: ")
    assert "notes.json" in result.stderr


def test_an_unknown_run_says_how_to_find_one(wavetrail):
    assert "wavetrail list" in wavetrail("show", "nope", code=1).stderr
