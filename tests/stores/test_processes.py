"""What every store that processes can share does for them."""

import signal
from types import SimpleNamespace

import pytest

from tests.stores.written import STEP_LINE, begin, first_line, keep, snapshot, statuses
from tests.support.servers import eventually
from wavetrail.record.reader import parse
from wavetrail.stores import Taken, Unreadable, open_store


def tell(process, line=""):
    process.stdin.write(f"{line}\n")


def heard(process):
    return process.stdout.readline().strip()


def test_8_processes_write_1000_runs_while_another_lists_and_reads_them(address, spawn):
    program = """
        from wavetrail import Graph
        graph = Graph("sum").add_node("a", lambda s: {"a": s["n"] + 1}).add_node("b", lambda s: {"b": s["a"] + 1})
        graph.add_edge("a", "b")
        first = int(input())
        for n in range(first, first + 125):
            graph.run({"n": n})
            if n == first:
                input()
    """
    store, writers = open_store(address), [spawn(program, address) for _ in range(8)]
    for number, writer in enumerate(writers):
        tell(writer, number * 125)
    assert eventually(lambda: len(store.summaries()) == 8, 120)
    for writer in writers:
        tell(writer)

    seen, completed, over = set(), {}, False
    while not over:
        over = all(writer.poll() is not None for writer in writers)
        listed = store.summaries()
        assert [run for run in listed if isinstance(run, Unreadable) or run.status == "crashed"] == []
        earlier, seen = seen, {run.id for run in listed}
        assert earlier <= seen
        assert len(seen) == len(listed)
        for run_id in seen - completed.keys():
            run = parse(store.read(run_id), run_id)
            if run.status != "running":
                completed[run_id] = run.status, run.state

    assert [writer.returncode for writer in writers] == [0] * 8
    ended = sorted(completed.values(), key=lambda run: run[1]["n"])
    assert ended == [("completed", {"n": n, "a": n + 1, "b": n + 2}) for n in range(1000)]


@pytest.mark.parametrize("claim", ["take_over", "begin"])
def test_of_two_processes_that_claim_a_run_at_once_one_wins(address, spawn, claim):
    program = f"""
        owned = []
        for run_id in sys.stdin:
            try:
                owned.append(store.{claim}(run_id.strip()))
                print("won")
            except Taken as refusal:
                print("refused" if run_id.strip() in str(refusal) else refusal)
    """
    store, rivals = open_store(address), [spawn(program, address) for _ in range(2)]
    for number in range(60):
        run_id = f"run{number}"
        if claim == "take_over":
            keep(store, run_id, status="paused") if number % 2 else begin(store, run_id).abandon()
        for rival in rivals:
            tell(rival, run_id)
        assert sorted(map(heard, rivals)) == ["refused", "won"]


def test_readers_do_not_keep_a_run_from_being_taken_over(address, spawn):
    store = open_store(address)
    begin(store, "a1").abandon()
    readers = [spawn("print('reading')\nwhile store.revision('a1'): store.read('a1')", address) for _ in range(2)]
    assert list(map(heard, readers)) == ["reading"] * 2
    for _ in range(200):
        store.take_over("a1").abandon()
    assert [reader.poll() for reader in readers] == [None, None]


def test_a_killed_owners_run_is_crashed_although_a_child_that_it_forked_lives_on(address, spawn):
    program = """
        from wavetrail.stores import postgres, redis

        postgres.connections.LEASE = 600  # A lease that ran out would hide a connection that the child keeps open.
        if isinstance(store.backend, redis.RedisBackend):
            store = Store(redis.RedisBackend(os.environ["WAVETRAIL_STORE"], lease=600))
        writing = begin(store, "a1")
        writing.append(STEP_LINE)
        if os.fork():
            os.wait()
        try:
            writing.append(STEP_LINE)
        except OSError:
            mine = begin(store, "child")
            print("forked")
        sys.stdin.read()
    """
    store, owner = open_store(address), spawn(program, address)
    assert heard(owner) == "forked"
    with pytest.raises(Taken):
        store.take_over("a1")

    owner.send_signal(signal.SIGKILL)
    assert eventually(lambda: statuses(store) == {"a1": "crashed", "child": "running"})
    assert parse(store.read("a1"), "a1").state == {"n": 1}
    writing = store.take_over("a1")
    writing.rewrite(first_line("a1") + STEP_LINE)
    writing.finish(snapshot("a1"))
    assert store.read("a1") == snapshot("a1")


def test_the_id_of_a_run_that_was_killed_before_its_first_line_is_free(address, spawn):
    store = open_store(address)
    assert spawn("writing = store.begin('a1'); os._exit(9)", address).wait() == 9
    assert store.summaries() == []

    def begun():
        try:
            return begin(store, "a1")
        except Taken:  # A server takes a moment to notice that a connection has closed.
            return None

    eventually(begun).finish(snapshot("a1"))
    assert statuses(store) == {"a1": "completed"}


@pytest.mark.parametrize("has_ended", [True, False])
def test_taking_a_run_over_waits_for_another_process_to_amend_it(address, spawn, has_ended, monkeypatch):
    program = """
        class Slow:
            def to_snapshot(self, data):
                print("amending")
                input()
                return data

            to_journal = to_snapshot

        store.amend("a1", [Slow()])
        print("amended")
    """
    store = open_store(address)
    keep(store, "a1", status="paused") if has_ended else begin(store, "a1").abandon()
    amender = spawn(program, address)
    assert heard(amender) == "amending"
    said = []

    def let_it_finish(_):
        tell(amender, "go")
        said.append(heard(amender))

    monkeypatch.setattr("wavetrail.stores.store.time", SimpleNamespace(monotonic=lambda: 0, sleep=let_it_finish))
    store.take_over("a1").abandon()

    assert (said, [run.id for run in store.summaries()]) == (["amended"], ["a1"])
