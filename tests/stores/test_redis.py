"""What is particular to Redis: leases, a server that goes away, and what a listing fetches."""

import signal
import threading

import pytest

from tests.stores.written import STEP_LINE, begin, first_line, keep, snapshot, statuses
from tests.support import redis
from tests.support.servers import eventually
from wavetrail import Graph, WavetrailError, load, runs
from wavetrail.record import journal
from wavetrail.record.reader import parse
from wavetrail.stores import Store, Taken, open_store, outage
from wavetrail.stores.redis import RedisBackend


@pytest.fixture
def url():
    return redis.shared().database()


@pytest.fixture
def server():
    with redis.running() as running:
        yield running


@pytest.fixture
def pauses(monkeypatch):
    """The pauses between retries. They take no real time, and only they make an outage's clock advance."""
    taken = []
    monkeypatch.setattr(outage, "sleep", taken.append)
    monkeypatch.setattr(outage, "monotonic", lambda: 100 + sum(taken))
    return taken


STALLING = """
    from wavetrail.stores import Store
    from wavetrail.stores.redis import RedisBackend
    writing = begin(Store(RedisBackend(os.environ["WAVETRAIL_STORE"], lease=0.6)), "a1")
    print("begun")
    input()
    for write, data in [(writing.append, STEP_LINE), (writing.rewrite, first_line("a1")),
                        (writing.keep_secrets, b"stale"), (writing.finish, snapshot("a1"))]:
        try:
            write(data)
            print("written")
        except OSError as error:
            print(error)
    writing.abandon()
"""


def stalled(spawn, url):
    owner = spawn(STALLING, url)
    assert owner.stdout.readline() == "begun\n"
    owner.send_signal(signal.SIGSTOP)
    assert eventually(lambda: statuses(open_store(url)) == {"a1": "crashed"})
    return owner


def woken(owner):
    owner.send_signal(signal.SIGCONT)
    return owner.communicate("\n")[0].splitlines()


def test_a_stalled_owner_writes_nothing_after_a_take_over(url, spawn):
    store, owner = open_store(url), stalled(spawn, url)
    writing = store.take_over("a1")
    writing.rewrite(first_line("a1", 77))

    assert ["no longer owns the run" in line for line in woken(owner)] == [True] * 4
    run = parse(store.read("a1"), "a1")
    assert (run.status, run.start_ns, run.steps, store.secrets("a1")) == ("running", 77, [], None)
    writing.abandon()


def test_a_stalled_owner_does_not_bring_back_a_run_that_was_deleted(url, spawn):
    owner = stalled(spawn, url)
    open_store(url).delete("a1")
    assert ["no longer has the run" in line for line in woken(owner)] == [True] * 4
    assert [key for key in redis.command(url, "KEYS", "*") if b":owner:" not in key] == []


def test_a_stalled_owner_goes_on_if_nobody_took_over(url, spawn):
    assert woken(stalled(spawn, url)) == ["written"] * 4
    assert statuses(open_store(url)) == {"a1": "completed"}


def test_an_owner_with_nothing_to_write_renews_its_lease(url):
    def renewals():
        expiries.update(redis.command(url, "PEXPIRETIME", key) for key in redis.command(url, "KEYS", "*:owner:*"))
        return len(expiries)

    store, expiries = Store(RedisBackend(url, lease=1)), set()
    writing = begin(store, "a1")
    assert eventually(lambda: renewals() >= 5)
    assert eventually(lambda: statuses(store) == {"a1": "running"})
    writing.abandon()


def test_a_listing_fetches_no_steps_whether_or_not_the_runs_have_ended(server):
    store, bulk = open_store(server.url()), "x" * 10**6
    step = journal.line(b"step", b'{"node":"a","wave":1,"span_id":"2","patch":[],"note":"%b"}' % bulk.encode())
    going, crashed = begin(store, "going", 3), begin(store, "crashed", 2)
    going.append(STEP_LINE + step)
    crashed.append(step)
    crashed.abandon()
    begin(store, "ended").finish(
        journal.assemble(
            {"id": "ended", "trace_id": "f", "name": "n", "status": "completed"}, {"input": {"a": bulk}}, []
        )
    )

    before = redis.command(server.url(), "INFO")["total_net_output_bytes"]
    listed = [(run.id, run.status, run.step_count) for run in store.summaries()]
    assert redis.command(server.url(), "INFO")["total_net_output_bytes"] - before < 50_000
    assert listed == [("going", "running", 2), ("crashed", "crashed", 1), ("ended", "completed", 0)]
    going.abandon()


def test_a_run_waits_for_a_server_that_is_killed_and_started_again(server, monkeypatch):
    monkeypatch.setattr(outage, "monotonic", lambda: 100)  # The run waits however long the start takes.
    starting = threading.Timer(0.3, server.start)

    def crash(state):
        server.stop()
        starting.start()
        return {"a": 1}

    def look(state):
        assert eventually(lambda: runs(status="running", store=server.url()))
        return {"seen": load("last", store=server.url()).state}

    run = Graph().add_node("a", crash).add_node("b", look).add_edge("a", "b").run(store=server.url())
    starting.join()
    assert run["seen"] == {"a": 1}
    assert load(run.id, store=server.url()).to_json() == run.to_json()


def test_a_run_waits_once_for_a_server_that_stays_away(server, pauses):
    graph = Graph().add_node("a", lambda state: server.stop()).add_node("b", lambda state: None).add_edge("a", "b")
    with pytest.raises(WavetrailError, match="refused"):
        graph.run(store=server.url())
    assert sum(pauses) == pytest.approx(5, abs=0.1)


@pytest.mark.usefixtures("pauses")
def test_a_run_that_gave_up_on_the_server_is_crashed_once_it_is_back(server):
    store = Store(RedisBackend(server.url()))
    failing, other = begin(store, "a1"), begin(store, "b2")
    server.stop()
    with pytest.raises(OSError, match="refused"):
        failing.append(STEP_LINE)
    failing.abandon()
    server.start()

    assert eventually(lambda: statuses(store) == {"a1": "crashed", "b2": "running"})
    with pytest.raises(Taken):
        store.take_over("b2")
    store.take_over("a1").abandon()
    other.abandon()


def test_no_step_is_stored_after_one_that_the_server_lost():
    with redis.running(appendonly="no") as server:
        store = open_store(server.url())
        writing = begin(store, "a1")
        redis.command(server.url(), "SAVE")
        writing.append(STEP_LINE)
        server.restart()
        with pytest.raises(OSError, match=r"lacks some of the run's earlier steps.*appendonly"):
            writing.append(STEP_LINE)
        assert parse(store.read("a1"), "a1").steps == []
        writing.finish(snapshot("a1"))
        assert store.read("a1") == snapshot("a1")


def test_a_write_that_is_sent_again_because_its_answer_was_lost_lands_once(url, monkeypatch):
    store = Store(RedisBackend(url))
    call = store.backend._server.call
    monkeypatch.setattr(store.backend._server, "call", lambda *words, **how: [call(*words, **how) for _ in range(2)][1])
    writing = begin(store, "a1")
    writing.append(STEP_LINE)
    assert redis.command(url, "LRANGE", "wavetrail:journal:a1", 0, -1) == [first_line("a1"), STEP_LINE]
    writing.finish(snapshot("a1"))
    assert store.read("a1") == snapshot("a1")


def test_a_server_that_is_out_of_memory_keeps_what_it_has_and_can_be_pruned(server):
    store = open_store(server.url())
    keep(store, "old")
    writing = begin(store, "a1")
    redis.command(server.url(), "CONFIG", "SET", "maxmemory", 1)
    for write, data in [(writing.append, STEP_LINE), (writing.rewrite, first_line("a1", 77))]:
        with pytest.raises(OSError, match="maxmemory"):
            write(data)
    writing.abandon()
    store.delete("old")
    assert [(run.id, run.status, run.start_ns) for run in store.summaries()] == [("a1", "crashed", 0)]


def test_a_wrong_password_stops_a_run_before_any_node_and_is_not_shown(url):
    wrong, calls = url.replace(redis.PASSWORD, "plum-tree"), []
    for use in (lambda: Graph().add_node("a", calls.append).run(store=wrong), lambda: runs(store=wrong)):
        with pytest.raises(WavetrailError, match=r"redis://127\.0\.0\.1:\d+/\d+ cannot be .*password") as refusal:
            use()
        assert "plum-tree" not in str(refusal.value)
    assert calls == []


def test_a_user_that_may_not_subscribe_is_told_so(server):
    redis.command(server.url(), "ACL", "SETUSER", "ada", "on", "nopass", "~wavetrail:*", "+@all", "resetchannels")
    store = Store(RedisBackend(f"redis://ada:any@127.0.0.1:{server.port}"))
    with pytest.raises(OSError, match=r"cannot subscribe to wavetrail:owner:.*permissions"):
        store.begin("a1")


@pytest.mark.parametrize(
    "rest", [":plum/tree@127.0.0.1", "ada:12/plum@127.0.0.1", "127.0.0.1/runs", "127.0.0.1?plum=1"]
)
def test_a_malformed_address_is_refused_without_being_repeated(rest):
    with pytest.raises(WavetrailError, match="cannot be understood") as refusal:
        open_store(f"redis://{rest}")
    assert "plum" not in str(refusal.value)
