"""A server that restarts, stays away or loses an answer: nothing recorded is lost, and nothing is recorded twice."""

import threading

import pytest

import wavetrail
from tests.stores.test_contract import STEP, begin, snapshot
from tests.stores.written import opened, statuses
from tests.support.postgres import PASSWORD, Relay, running, sql
from tests.support.servers import eventually
from wavetrail import END, Graph, RunFailed
from wavetrail.record import journal
from wavetrail.stores.postgres import connections

LINE = journal.line(b"step", STEP)


@pytest.fixture(scope="module")
def server():
    with running() as server:
        yield server


@pytest.fixture
def url(server):
    return server.database()


@pytest.fixture
def store(url):
    with opened(url) as store:
        yield store


def counter(ran, on_third):
    def count(state):
        ran.append(state["n"])
        if len(ran) == 3:
            on_third()
        return {"n": state["n"] + 1}

    graph = Graph().add_node("count", count)
    return graph.add_edge("count", "count", lambda s: s["n"] < 6).add_edge("count", END, lambda s: s["n"] >= 6)


@pytest.mark.parametrize("mode", ["immediate", "fast"])
def test_a_run_waits_for_a_server_that_restarts(server, url, store, mode, monkeypatch):
    monkeypatch.setattr(connections, "PATIENCE", 120)
    ran, starter = [], threading.Timer(0.3, server.start)
    run = counter(ran, lambda: (server.stop(mode), starter.start())).run({"n": 0}, store=url)
    starter.join()
    stored = wavetrail.load(run.id, store=url)
    assert (ran, stored.status, stored.state, len(stored.steps)) == ([0, 1, 2, 3, 4, 5], "completed", {"n": 6}, 6)


def test_a_run_fails_when_the_server_stays_away_and_resumes_when_it_is_back(server, url, store, monkeypatch):
    monkeypatch.setattr(connections, "PATIENCE", 0.3)
    ran = []
    graph = counter(ran, server.stop)
    with pytest.raises(RunFailed, match=r"postgresql://wavetrail@.* cannot be written: .*refused") as raised:
        graph.run({"n": 0}, store=url)
    server.start()
    assert PASSWORD not in str(raised.value)
    assert ran == [0, 1, 2]

    left = wavetrail.load(raised.value.run.id, store=url)
    assert (left.status, left.state) == ("crashed", {"n": 2})
    assert graph.resume(left.id, store=url).state == {"n": 6}
    assert ran == [0, 1, 2, 2, 3, 4, 5]


def test_after_a_restart_an_idle_owner_has_its_runs_again_but_for_those_it_let_go(server, store):
    kept, dropped = begin(store, "kept"), begin(store, "dropped")
    server.stop()
    dropped.abandon()
    server.start()
    assert eventually(lambda: statuses(store) == {"kept": "running", "dropped": "crashed"})
    kept.finish(snapshot("kept"))


def test_a_write_whose_answer_is_lost_lands_once(url):
    def unanswered(write, *arguments):
        relay.lose_answer_to = b"lossy"
        result = write(*arguments)
        assert relay.lose_answer_to is None
        return result

    def stored():
        return [lines for (lines,) in sql(url, "SELECT lines FROM wavetrail_lines ORDER BY version")]

    with Relay(url) as relay, opened(relay.url) as store:
        store.summaries()
        writing = unanswered(store.begin, "lossy")
        unanswered(writing.append, b"one\n")
        writing.append(b"two\n")
        assert stored() == [b"one\n", b"two\n"]
        unanswered(writing.rewrite, b"three\n")
        assert stored() == [b"three\n"]
        unanswered(writing.abandon)
        unanswered(unanswered(store.take_over, "lossy").finish, snapshot("lossy"))
        assert store.read("lossy") == snapshot("lossy")


def test_no_line_is_written_after_one_that_the_server_has_lost(url, store):
    writing = begin(store, "a1")
    writing.append(LINE)
    # What a failover to a replica that lagged would leave.
    sql(url, "DELETE FROM wavetrail_lines WHERE version = 2; UPDATE wavetrail_runs SET version = 1")
    with pytest.raises(OSError, match="lacks an earlier write"):
        writing.append(LINE)
    writing.finish(snapshot("a1"))
    assert store.read("a1") == snapshot("a1")
