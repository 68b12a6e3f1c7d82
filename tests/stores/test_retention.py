"""What `prune` and `keep_days` delete, and what they spare."""

import threading
import time

import orjson
import pytest

from tests.stores.written import STEP, begin, keep, snapshot, statuses
from tests.support.servers import python
from wavetrail import Graph, WavetrailError, configure, settings
from wavetrail.record import journal
from wavetrail.stores import Store, open_store
from wavetrail.stores.retention import prune

CUT, NEW = 100, 200 * 10**9


def ids(runs):
    return {run.id for run in runs}


def test_old_runs_go_unless_they_are_running_or_paused(store):
    for status in ("completed", "stopped", "failed", "cancelled", "paused"):
        keep(store, status, status=status)
    begin(store, "crashed").abandon()
    going = begin(store, "running")
    keep(store, "ended-lately", end_ns=NEW)

    planned = prune(store, CUT, dry_run=True)
    assert len(store.summaries()) == 8
    deleted, spared = prune(store, CUT)

    assert ids(deleted) == ids(planned.deleted) == {"completed", "stopped", "failed", "cancelled", "crashed"}
    assert ids(spared) == {"running", "paused"}
    assert statuses(store).keys() == {"running", "paused", "ended-lately"}
    going.abandon()


@pytest.mark.parametrize("origin", [{"imported": True}, {"source": "langgraph"}], ids=["imported", "watched"])
def test_a_paused_run_that_cannot_be_resumed_goes_by_its_age_and_keeps_no_parent(store, origin):
    keep(store, "parent", 1)
    keep(store, "old", 2, status="paused", parent_id="parent", **origin)
    keep(store, "new", 3, status="paused", parent_id="parent", end_ns=NEW, **origin)

    assert ids(prune(store, CUT).deleted) == {"old", "parent"}
    assert statuses(store) == {"new": "paused"}


def test_a_crashed_run_is_as_old_as_its_last_step(store):
    writing = begin(store, "a1")
    writing.append(journal.line(b"step", orjson.dumps(orjson.loads(STEP) | {"end_ns": NEW})))
    writing.abandon()
    assert (ids(prune(store, CUT).deleted), ids(prune(store, 300).deleted)) == (set(), {"a1"})


@pytest.mark.parametrize(
    ("fork", "left"),
    [
        ({"status": "paused"}, {"grandparent", "parent", "fork"}),
        ({"status": "failed", "end_ns": NEW}, {"grandparent", "parent", "fork"}),
        ({"status": "completed", "end_ns": NEW}, {"fork"}),
        ({"status": "failed"}, set()),
    ],
)
def test_the_ancestors_of_a_fork_stay_while_it_can_be_resumed(store, fork, left):
    keep(store, "grandparent", 1)
    keep(store, "parent", 2, parent_id="grandparent")
    keep(store, "fork", 3, parent_id="parent", **fork)
    prune(store, CUT)
    assert statuses(store).keys() == left


@pytest.mark.parametrize("paused_again", [False, True])
def test_a_fork_that_is_resumed_during_a_prune_stays_with_its_parent(store, monkeypatch, paused_again):
    keep(store, "parent", 1)
    keep(store, "fork", 2, parent_id="parent", status="failed")
    listed = store.summaries()
    monkeypatch.setattr(store, "summaries", lambda: listed)
    writing = store.take_over("fork")
    if paused_again:
        writing.finish(snapshot("fork", 2, status="paused"), resumable=True)
    assert ids(prune(store, CUT).spared) == {"parent", "fork"}
    writing.abandon()


def test_keep_days_has_pruned_by_the_time_that_a_short_program_exits(address):
    store, day = open_store(address), 86400 * 10**9
    keep(store, "old", time.time_ns() - 8 * day)
    keep(store, "recent", time.time_ns() - 6 * day)
    keep(store, "waiting", status="paused")
    program = "import wavetrail as w; w.configure(keep_days=7); print(w.Graph().add_node('a', lambda s: {}).run().id)"
    new = python(program, WAVETRAIL_STORE=address).stdout.strip()
    assert statuses(store).keys() == {"recent", "waiting", new}


def test_keep_days_lists_a_store_once_for_many_runs_and_none_waits_for_it(monkeypatch):
    listings, ran = [], threading.Event()
    monkeypatch.setattr(Store, "summaries", lambda store: listings.append(ran.wait(60)) or [])
    graph = Graph().add_node("a", lambda state: {})
    graph.run()
    settings.update(keep_days=7)
    for _ in range(20):
        graph.run()
    ran.set()
    for thread in threading.enumerate():
        if thread.name == "wavetrail-prune":
            thread.join()
    assert listings == [True]


@pytest.mark.parametrize("days", [0, -1, "7", True, float("nan")])
def test_keep_days_must_be_a_positive_number(days):
    with pytest.raises(WavetrailError, match=r"keep_days is .*above 0"):
        configure(keep_days=days)
