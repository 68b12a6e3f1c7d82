from pathlib import Path

import pytest

from tests.stores.written import keep, statuses
from wavetrail import Graph
from wavetrail.stores import open_store


@pytest.fixture
def store():
    opened = open_store()
    keep(opened, "done", name="trip")
    keep(opened, "broke", status="failed", name="\x1b[2Jmail")
    keep(opened, "waits", status="paused")
    return opened


def test_prune_deletes_the_old_runs_and_says_what_it_spared(wavetrail, store):
    new = Graph().add_node("a", lambda state: {}).run()
    assert wavetrail("prune", "--older-than", "30d").stdout.splitlines() == [
        f"Deleted 2 runs from {store.location}.",
        "Spared 1 run: running, paused, or needed by a fork that can be resumed.",
    ]
    assert statuses(store).keys() == {"waits", new.id}


@pytest.mark.parametrize(("option", "left"), [("--name=trip", "broke"), ("--status=failed", "done")])
def test_prune_can_be_kept_to_a_name_or_a_status(wavetrail, store, option, left):
    wavetrail("prune", "--older-than", "2020-01-01", option)
    assert statuses(store).keys() == {"waits", left}


def test_a_dry_run_lists_the_runs_as_plain_text_and_deletes_none(wavetrail, store):
    output = wavetrail("prune", "--older-than", "1h", "--dry-run").stdout
    assert "done  completed  trip\n" in output
    assert "[2Jmail" in output
    assert "\x1b" not in output
    assert "Would delete 2 runs" in output
    assert len(store.summaries()) == 3


def test_prune_deletes_nothing_unless_it_is_told_an_age(wavetrail, store):
    assert "--older-than" in wavetrail("prune", code=2).stderr
    assert "such as 30m" in wavetrail("prune", "--older-than", "30", code=2).stderr
    assert len(store.summaries()) == 3


def test_a_file_that_cannot_be_read_is_left_alone(wavetrail, store):
    damaged = Path(store.location, "runs/bad.json")
    damaged.write_text("{oops")
    wavetrail("prune", "--older-than", "0s")
    assert damaged.exists()
