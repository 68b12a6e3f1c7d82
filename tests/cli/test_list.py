import json
from typing import get_args

import pytest

from wavetrail import Graph, RunFailed
from wavetrail.cli.options import STATUSES
from wavetrail.record.models import RunStatus


def run(name="graph", **options):
    return Graph(name).add_node("only", lambda s: {"x": 1}).run({}, **options)


@pytest.fixture
def ids():
    first, second = run("alpha", tags={"env": "prod", "n": 3}), run("beta", tags={"env": "dev", "n": "3"})
    with pytest.raises(RunFailed) as failure:
        Graph("alpha").add_node("only", lambda s: 1 / 0).run({})
    return [first.id, second.id, failure.value.run.id]


def test_runs_are_listed_newest_first_a_line_each(wavetrail, ids):
    header, *lines = wavetrail("list").stdout.splitlines()
    assert header.split() == ["RUN", "STATUS", "NAME", "STARTED", "STEPS", "TOOK", "TAGS"]
    assert [line.split()[0] for line in lines] == ids[::-1]
    assert "failed" in lines[0]
    assert "env=prod n=3" in lines[2]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--name alpha", [2, 0]),
        ("--status failed", [2]),
        ("--tag n=3", [1, 0]),
        ("--tag n=3 --tag env=prod", [0]),
        ("--tag env=prod --limit 1", [0]),
        ("--since 1h -n 2", [2, 1]),
        ("--since 2200-01-01", []),
    ],
)
def test_filters_choose_the_runs(wavetrail, ids, options, expected):
    listed = json.loads(wavetrail("list", "--json", *options.split()).stdout)
    assert [summary["id"] for summary in listed] == [ids[at] for at in expected]


def test_every_status_can_be_asked_for():
    assert set(STATUSES) == set(get_args(RunStatus))


def test_a_long_list_says_what_it_left_out(wavetrail):
    for _ in range(23):
        run()
    assert "3 older" in wavetrail("list").stdout
    assert len(json.loads(wavetrail("list", "--json").stdout)) == 23


def test_an_empty_list_says_why(wavetrail):
    assert "wavetrail demo" in wavetrail("list").stdout
    run()
    assert "No run matches" in wavetrail("list", "--name", "other").stdout


def test_a_broken_file_is_named_and_hides_nothing(wavetrail, tmp_path):
    good = run(store=tmp_path / "kept")
    (tmp_path / "kept/runs/broken.json").write_text('{"format": 1, "id')
    result = wavetrail("list", "--json", "--store", tmp_path / "kept")
    assert [summary["id"] for summary in json.loads(result.stdout)] == [good.id]
    assert "broken" in result.stderr


def test_the_store_may_come_before_the_command(wavetrail, tmp_path):
    elsewhere = run(store=tmp_path / "elsewhere")
    assert elsewhere.id in wavetrail("--store", tmp_path / "elsewhere", "list").stdout
    assert elsewhere.id not in wavetrail("list").stdout


@pytest.mark.parametrize(("options", "fix"), [("--since soon", "2h or 7d"), ("--tag env", "KEY=VALUE")])
def test_a_bad_filter_says_how_to_write_it(wavetrail, options, fix):
    assert fix in wavetrail("list", *options.split(), code=2).stderr


def test_runs_are_chosen_by_their_findings_and_one_that_is_cut_short_is_named(wavetrail, tmp_path):
    store = tmp_path / "kept"
    stuck = Graph("stuck").add_node("a", lambda s: {"x": 1}).add_edge("a", "a", cond=lambda s: s["x"])
    stalled, _, cut = stuck.set_loop("a").run({}, store=store), run(store=store), run(store=store)
    (store / f"runs/{cut.id}.json").write_bytes(cut.to_json()[:-9])
    for kind, expected in [("stalled_loop", [stalled.id]), ("any", [stalled.id]), ("dead_end", [])]:
        result = wavetrail("list", "--json", "--finding", kind, "--store", store)
        assert [summary["id"] for summary in json.loads(result.stdout)] == expected
        assert cut.id in result.stderr
    assert "stalled_loop" in wavetrail("list", "--finding", "stall", code=2).stderr
