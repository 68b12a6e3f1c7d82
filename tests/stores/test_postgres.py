"""What PostgreSQL adds to the contract: shared connections, many processes, and addresses."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import textwrap
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.stores.test_contract import STEP, begin, keep, snapshot
from tests.stores.written import opened, statuses
from tests.support.postgres import PASSWORD, Relay, shared, sql
from tests.support.servers import ROOT, environment, eventually
from wavetrail import Graph, WavetrailError
from wavetrail.errors import RecordError
from wavetrail.record import journal
from wavetrail.record.reader import parse
from wavetrail.stores import Store, Taken, Unreadable
from wavetrail.stores.postgres import PostgresBackend, connections

LINE = journal.line(b"step", STEP)
PRELUDE = """
import os, sys
from tests.stores.test_contract import *
from wavetrail.stores import Store
from wavetrail.stores.postgres import connections
store = Store(PostgresBackend(sys.argv[1]))
"""


@pytest.fixture
def url():
    return shared().database()


@pytest.fixture
def store(url):
    with opened(url) as store:
        yield store


@contextmanager
def process(url, program):
    command = [sys.executable, "-uc", PRELUDE + textwrap.dedent(program), url]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(command, env=environment(PYTHONPATH=f"{ROOT}/runtime:{ROOT}"), **pipes) as child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def strangers(url, count):
    """Stores that share no connection or lease, as if each were in a process of its own."""
    stores = [Store(PostgresBackend(f"{url}?application_name=stranger{n}")) for n in range(count)]
    with ThreadPoolExecutor(count) as pool:
        yield lambda work: list(pool.map(work, stores, range(count)))
    for store in stores:
        store.backend.close()


def test_stores_that_start_together_on_an_empty_database_all_get_their_tables(url, store):
    with strangers(url, 8) as each:
        each(lambda stranger, n: keep(stranger, f"run{n}"))
    assert len(store.summaries()) == 8


def test_of_many_that_take_a_run_over_at_once_one_wins(url, store):
    def wins(stranger, run_id):
        try:
            return bool(stranger.take_over(run_id))
        except Taken:
            return False

    with strangers(url, 6) as each:
        for run_id in "abcdefghij":
            begin(store, run_id).abandon()
            assert sum(each(lambda stranger, _, run_id=run_id: wins(stranger, run_id))) == 1


def test_every_byte_is_kept_as_it_is(store):
    data = bytes(range(256)) * 4096
    writing = store.begin("a1")
    writing.keep_secrets(data)
    writing.finish(data, resumable=True)
    assert store.read("a1") == store.secrets("a1") == data


def test_an_append_is_one_round_trip(url):
    with Relay(url) as relay, opened(relay.url) as store:
        writing = begin(store, "a1")
        for _ in range(10):  # psycopg prepares a statement once it has been used a few times.
            writing.append(LINE)
        before = relay.requests
        for _ in range(20):
            writing.append(LINE)
        assert 20 <= relay.requests - before <= 21  # The lease may be renewed meanwhile.


def test_hundreds_of_runs_at_once_share_a_few_connections(url, store):
    sessions = "SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database()"

    async def main():
        everyone = asyncio.Barrier(301)

        async def wait(state):
            await everyone.wait()
            await everyone.wait()

        graph = Graph().add_node("wait", wait)
        runs = asyncio.gather(*(graph.arun({}, store=url) for _ in range(300)))
        await everyone.wait()
        assert list(statuses(store).values()) == ["running"] * 300
        await everyone.wait()
        await runs

    asyncio.run(main())
    with ThreadPoolExecutor(50) as pool:
        list(pool.map(lambda n: keep(store, f"run{n}"), range(200)))
    assert list(statuses(store).values()) == ["completed"] * 500
    assert sql(url, sessions)[0][0] <= connections.SHARED_SESSIONS + 1


def test_listing_reads_neither_snapshots_nor_journals(url, store):
    keep(store, "ended", 1)
    going = begin(store, "going", 2)
    going.append(journal.line(b"began", STEP) + LINE + journal.line(b"began", b'{"span_id":"2"}'))
    going.append(journal.line(b"began", b'{"span_id":"3"}', b"2") + journal.line(b"result", b'{"span_id":"4"}'))
    sql(url, "DELETE FROM wavetrail_lines; UPDATE wavetrail_runs SET snapshot = '' WHERE id = 'ended'")
    going, ended = store.summaries()
    assert (going.status, going.step_count, going.name, ended.status) == ("running", 3, "汉字", "completed")


@pytest.mark.parametrize("damage", [b"\0\xff\n", b"{}\n"])
def test_a_damaged_run_is_listed_as_such_beside_the_others(store, damage):
    keep(store, "good")
    store.begin("bad").append(damage)
    good, bad = store.summaries()
    assert (good.id, type(bad)) == ("good", Unreadable)
    assert "damaged" in bad.reason


def test_a_listing_counts_the_steps_that_reading_shows(url, store):
    def count(state):
        return {"counts": [store.summaries()[0].step_count, len(parse(store.read("a1"), "a1").steps)]}

    inner = Graph().add_node("b", lambda state: {"b": {"span_id": "1"}}).add_node("count", count).add_edge("b", "count")
    graph = Graph().add_node("a", lambda state: {"a": {"span_id": "1"}}).add_node("inner", inner).add_edge("a", "inner")
    assert graph.run({}, store=url, run_id="a1")["counts"] == [2, 2]


def test_stores_in_different_schemas_keep_apart(url, store):
    keep(store, "public")
    sql(url, "CREATE SCHEMA staging")
    with opened(f"{url}?options=-csearch_path%3Dstaging") as other:
        keep(other, "staged")
        assert (list(statuses(store)), list(statuses(other))) == (["public"], ["staged"])


def test_a_run_that_has_ended_leaves_no_lines(url, store):
    keep(store, "a1")
    assert sql(url, "SELECT count(*) FROM wavetrail_lines") == [(0,)]


def test_a_forked_child_neither_writes_nor_ends_its_parents_run(url, store):
    program = """
        writing = begin(store, "parent")
        if os.fork() == 0:
            try:
                writing.append(journal.line(b"step", STEP))
            except OSError as error:
                print(error)
            writing.abandon()
            keep(store, "child")
            sys.exit()
        os.wait()
        print(store.revision("parent")[1:])
        writing.finish(snapshot("parent"))
    """
    with process(url, program) as owner:
        refusal, revision = owner.communicate()[0].splitlines()
    assert "forked" in refusal
    assert revision == "(1, 'running')"
    assert statuses(store) == {"parent": "completed", "child": "completed"}


FREEZES = """
    connections.LEASE = 1
    writing = begin(store, "a1")
    print("ready")
    input()
    try:
        writing.append(journal.line(b"step", STEP))
        print("written")
    except OSError as error:
        print(error)
    input()
"""


@pytest.mark.parametrize("taken", [True, False])
def test_a_frozen_owner_loses_its_lease_and_goes_on_only_if_nobody_took_over(url, store, taken):
    with process(url, FREEZES) as owner:
        owner.stdout.readline()
        os.kill(owner.pid, signal.SIGSTOP)
        assert eventually(lambda: statuses(store) == {"a1": "crashed"})
        if taken:
            store.take_over("a1")
        os.kill(owner.pid, signal.SIGCONT)
        owner.stdin.write("\n")
        assert ("no longer owns" if taken else "written") in owner.stdout.readline()
        assert eventually(lambda: statuses(store) == {"a1": "running"})
        assert len(parse(store.read("a1"), "a1").steps) == (0 if taken else 1)


def test_an_owner_with_nothing_to_write_renews_its_lease(url, store, monkeypatch):
    def renewals():
        latest = "SELECT query_start FROM pg_stat_activity WHERE query = 'SELECT' AND datname = current_database()"
        seen.update(sql(url, latest))
        return len(seen)

    monkeypatch.setattr(connections, "LEASE", 1)
    writing, seen = begin(store, "a1"), set()
    assert eventually(lambda: renewals() >= 3)
    assert eventually(lambda: statuses(store) == {"a1": "running"})
    writing.finish(snapshot("a1"))


def refusals(url):
    """All that a user sees of a run and a listing that fail, tracebacks included."""
    ran, seen = [], []
    for use in (
        lambda: Graph().add_node("a", ran.append).run({}, store=url),
        lambda: Store(PostgresBackend(url)).summaries(),
    ):
        with pytest.raises(WavetrailError) as raised:
            use()
        seen.append("".join(traceback.format_exception(raised.value)))
    assert not ran
    return seen


@pytest.mark.parametrize(("silent", "reason"), [(False, "refused"), (True, "timeout")])
def test_an_unreachable_server_is_named_without_its_password(silent, reason):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if silent:
            server.listen()
        place = f"127.0.0.1:{server.getsockname()[1]}/runs"
        for seen in refusals(f"postgresql://me:{PASSWORD}@{place}?connect_timeout=2"):
            assert f"postgresql://me@{place}" in seen
            assert reason in seen
            assert PASSWORD not in seen


def test_a_wrong_password_is_not_repeated(url):
    for seen in refusals(url.replace(PASSWORD, f"not-{PASSWORD}")):
        assert "password authentication failed" in seen
        assert PASSWORD not in seen


@pytest.mark.parametrize("password", ["pear@plum", "pear/plum", "pear%plum", "1/pear?plum", "pear@x:plum", "pear%ff"])
def test_a_password_that_needs_encoding_is_refused_and_not_repeated(password):
    with pytest.raises(RecordError, match="percent-encoded") as raised:
        Store(PostgresBackend(f"postgresql://me:{password}@127.0.0.1/runs"))
    seen = "".join(traceback.format_exception(raised.value))
    assert "pear" not in seen
    assert "plum" not in seen


def test_a_database_that_takes_no_writes_fails_the_run_and_can_still_be_read(url, store):
    keep(store, "a1")
    read_only = f"{url}?options=-cdefault_transaction_read_only%3Don"
    with opened(read_only) as reader:
        with pytest.raises(WavetrailError, match="read-only"):
            Graph().add_node("a", lambda state: None).run({}, store=read_only)
        assert reader.read("a1") == snapshot("a1")
