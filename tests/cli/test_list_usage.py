"""Cost, sessions, users and messages in `list`."""

import io
import json
import shutil
from pathlib import Path

import pytest

from tests.support.calls import model_call, user
from tests.support.spans import collected
from wavetrail import Graph, configure, runs, session
from wavetrail.cli.views.run_list import print_runs
from wavetrail.cli.views.terminal import Terminal


@pytest.fixture(autouse=True)
def _spans():
    with collected():
        yield


def turn(text, then=lambda: None, store=None, **call):
    """A run whose first step costs $0.0035."""
    graph = Graph("chat").add_node("model", lambda s: {"reply": model_call(s["messages"], tokens=(1000, 100), **call)})
    graph.add_node("after", lambda s: then()).add_edge("model", "after")
    return graph.run({"messages": [user(text)]}, store=store)


def test_a_row_has_the_cost_and_the_users_message(wavetrail):
    turn("When is\nhigh tide?")
    turn("And low tide?", model="home-made")
    Graph("plain").add_node("only", lambda s: None).run({})

    header, plain, unpriced, priced = wavetrail("list").stdout.splitlines()
    assert header.split()[-2:] == ["COST", "MESSAGE"]
    assert priced.endswith("$0.0035  When is high tide?")
    assert unpriced.endswith("unknown  And low tide?")
    assert plain.endswith("s")
    usages = [run["usage"] for run in json.loads(wavetrail("list", "--json").stdout)]
    assert [(usage["input_tokens"], usage["cost"]) for usage in usages] == [(0, 0), (1000, None), (1000, 0.0035)]


@pytest.mark.parametrize(
    ("options", "expected"),
    [("--session 7", "ba"), ("--user ann", "cba"), ("--user ann --session 8", "c"), ("--user an", "")],
)
def test_runs_are_chosen_by_session_and_user(wavetrail, options, expected):
    for text, chat, who in [("a", 7, "ann"), ("b", 7, "ann"), ("c", 8, "ann"), ("d", 9, "bob")]:
        with session(chat, user=who):
            turn(text)
    assert [run["preview"] for run in json.loads(wavetrail("list", "--json", *options.split()).stdout)] == [*expected]


@pytest.mark.parametrize("prices", [{}, {"gpt-4o": {"input": 1, "output": 25}}])
def test_a_live_and_a_crashed_run_have_what_they_spent_so_far(wavetrail, tmp_path, prices):
    configure(prices=prices)
    listed = []

    def look():
        listed.extend(json.loads(wavetrail("list", "--json", "--session", "s1", "--store", tmp_path / "live").stdout))
        shutil.copytree(tmp_path / "live", tmp_path / "crashed")  # The copy has no owner.

    turn("Hi", look, tmp_path / "live", **{"gen_ai.conversation.id": "s1"})
    listed += json.loads(wavetrail("list", "--json", "--session", "s1", "--store", tmp_path / "crashed").stdout)

    assert [(run["status"], run["preview"], run["usage"]["cost"]) for run in listed] == [
        ("running", "Hi", 0.0035),
        ("crashed", "Hi", 0.0035),
    ]


def test_format_1_runs_are_listed_and_one_that_is_damaged_hides_nothing(wavetrail, tmp_path):
    store = shutil.copytree(Path(__file__).parents[1] / "durability/format1", tmp_path / "old")
    damaged = store / "runs/paused.json"
    damaged.write_bytes(damaged.read_bytes()[:-40])

    result = wavetrail("list", "--json", "--store", store)
    usages = {run["id"]: run["usage"] for run in json.loads(result.stdout)}

    assert (usages["completed"]["cost"], usages["crashed"]["cost"], usages["paused"]) == (0, 0, None)
    assert result.stderr.count("Usage unknown") == 1
    assert "unknown" in next(row for row in wavetrail("list", "--store", store).stdout.splitlines() if "paused" in row)


@pytest.mark.parametrize(("width", "lines", "has_user"), [(160, 2, True), (112, 2, False), (80, 3, False)])
def test_a_narrow_screen_keeps_the_cost_and_the_message(monkeypatch, width, lines, has_user):
    with session("chat-1", user="ann@example.com"):
        turn("When is high tide in Brest?")
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setenv("TERM", "xterm")

    [summary] = (run.summary for run in runs())
    steady = summary.model_copy(update={"end_ns": summary.start_ns + 5_000_000})  # The time's width moves the columns.

    print_runs(Terminal(screen), [steady], total=1)

    output = screen.getvalue()
    assert (len(output.splitlines()), "ann@example.com" in output) == (lines, has_user)
    assert "$0.0035" in output
    assert "When is high tide in Brest?" in output
