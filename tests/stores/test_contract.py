"""What every store does. To hold a new store to it, add it to the fixtures in conftest.py."""

from concurrent.futures import ThreadPoolExecutor

import orjson
import pytest

from tests.stores.written import BODY, STEP, begin, keep, snapshot, summary
from wavetrail.errors import RecordError
from wavetrail.record import journal
from wavetrail.record.reader import parse
from wavetrail.stores import Taken, find, open_store
from wavetrail.stores.postgres import PostgresBackend
from wavetrail.stores.redis import RedisBackend


@pytest.mark.parametrize(
    ("scheme", "kind"),
    [("postgresql", PostgresBackend), ("postgres", PostgresBackend), ("redis", RedisBackend), ("rediss", RedisBackend)],
)
def test_an_address_opens_its_kind_of_store_without_connecting(scheme, kind):
    assert type(open_store(f"{scheme}://127.0.0.1/0").backend) is kind


def test_a_new_store_has_no_runs(store):
    assert store.summaries() == []
    with pytest.raises(RecordError, match=r"no runs in .*wavetrail demo"):
        find(store, "last")


@pytest.mark.parametrize("name", ["b2", "", "../runs/a1", "nul\0"])
def test_an_unknown_run_is_refused_with_the_way_to_list_them(store, name):
    keep(store, "a1")
    assert store.revision(name) is None
    for ask in (store.read, lambda name: find(store, name)):
        with pytest.raises(RecordError, match=r"There is no run .*wavetrail list"):
            ask(name)


def test_a_finished_run_is_read_back_byte_for_byte(store):
    keep(store, "a1")
    assert store.read("a1") == snapshot("a1")


def test_a_run_can_be_finished_with_nothing_appended(store):
    store.begin("a1").finish(snapshot("a1"))
    assert store.read("a1") == snapshot("a1")


def test_a_run_is_readable_as_it_goes_and_is_crashed_once_it_is_let_go(store):
    writing = begin(store, "a1")
    writing.append(journal.line(b"step", STEP))
    going = parse(store.read("a1"), "a1")
    writing.abandon()
    left = parse(store.read("a1"), "a1")
    assert (going.status, left.status) == ("running", "crashed")
    assert going.state == left.state == {"n": 1}


@pytest.mark.parametrize("end", [lambda run: run.finish(snapshot("a1")), lambda run: run.abandon()])
def test_the_revision_changes_when_the_run_does_and_only_then(store, end):
    writing = begin(store, "a1")
    first = store.revision("a1")
    assert store.revision("a1") == first
    writing.append(journal.line(b"step", STEP))
    second = store.revision("a1")
    end(writing)
    assert len({None, first, second, store.revision("a1")}) == 4


def test_runs_are_listed_newest_first_whether_or_not_they_have_ended(store):
    keep(store, "c", 3)
    keep(store, "a", 1)
    begin(store, "b", 2).abandon()
    assert [(run.id, run.status) for run in store.summaries()] == [
        ("c", "completed"),
        ("b", "crashed"),
        ("a", "completed"),
    ]


def test_a_run_is_found_by_its_id_its_trace_id_the_start_of_either_or_last(store):
    for start_ns, run_id in enumerate(["a1", "a12", "b34"]):
        keep(store, run_id, start_ns)
    assert [find(store, name) for name in ("a1", "b", "ffa12", "FFB", "last")] == ["a1", "b34", "a12", "b34", "b34"]
    with pytest.raises(RecordError, match=r"could mean 2 runs: a12, a1\. Give"):
        find(store, "a")


def test_runs_written_and_listed_on_many_threads_are_all_kept(store):
    def keep_and_list(run_id):
        keep(store, run_id)
        return run_id in [run.id for run in store.summaries()]

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(keep_and_list, [f"run{n}" for n in range(32)]))
    assert [run.status for run in store.summaries()] == ["completed"] * 32


def test_an_id_begins_one_run_only(store):
    writing = begin(store, "going")
    begin(store, "crashed").abandon()
    keep(store, "ended")
    before = store.summaries()
    for run_id in ("going", "crashed", "ended"):
        with pytest.raises(Taken, match=run_id):
            store.begin(run_id)
    assert sorted(store.summaries(), key=lambda run: run.id) == sorted(before, key=lambda run: run.id)
    writing.abandon()


def test_a_run_that_was_let_go_before_its_first_line_never_was(store):
    writing = store.begin("a1")
    writing.keep_secrets(b"plum-tree")
    writing.abandon()
    assert (store.summaries(), store.revision("a1"), store.secrets("a1")) == ([], None, None)
    keep(store, "a1")
    assert store.read("a1") == snapshot("a1")


def test_a_run_with_an_owner_is_neither_taken_over_nor_deleted(store):
    writing = begin(store, "a1")
    for claim in (store.take_over, store.delete):
        with pytest.raises(Taken, match="a1"):
            claim("a1")
    writing.finish(snapshot("a1"))
    assert store.read("a1") == snapshot("a1")


def test_an_unknown_run_cannot_be_taken_over(store):
    with pytest.raises(RecordError, match="There is no run"):
        store.take_over("a1")
    assert store.summaries() == []


@pytest.mark.parametrize("end", [lambda run: run.finish(snapshot("a1"), resumable=True), lambda run: run.abandon()])
def test_a_run_that_is_taken_over_goes_on_from_its_new_lines_and_has_one_owner(store, end):
    earlier = begin(store, "a1")
    end(earlier)
    writing = store.take_over("a1")
    assert parse(store.read("a1"), "a1").start_ns == 0
    writing.rewrite(journal.line(b"run", orjson.dumps({"summary": summary("a1", "running", 77), "body": BODY})))
    writing.append(journal.line(b"step", STEP))

    with pytest.raises(Taken):
        store.take_over("a1")
    for write in (earlier.append, earlier.rewrite, earlier.keep_secrets, earlier.finish):
        with pytest.raises(OSError):  # noqa: PT011 (each store has its own words)
            write(b"{}\n")
    earlier.abandon()

    run = parse(store.read("a1"), "a1")
    assert (run.status, run.start_ns, run.state, store.secrets("a1")) == ("running", 77, {"n": 1}, None)
    assert [(run.id, run.status, run.step_count) for run in store.summaries()] == [("a1", "running", 1)]
    writing.finish(snapshot("a1", 77))
    assert store.read("a1") == snapshot("a1", 77)


def test_a_run_that_is_taken_over_and_let_go_is_as_it_was(store):
    keep(store, "a1")
    for _ in range(2):
        writing = store.take_over("a1")
        assert store.read("a1") == snapshot("a1")
        writing.abandon()
    assert [run.status for run in store.summaries()] == ["completed"]


def test_secrets_are_kept_apart_and_only_while_the_run_can_be_resumed(store):
    writing = begin(store, "a1")
    assert store.secrets("a1") is None
    writing.keep_secrets(b"pear-tree")
    writing.keep_secrets(b"plum-tree")
    assert b"plum-tree" not in store.read("a1")
    writing.abandon()
    store.take_over("a1").finish(snapshot("a1"), resumable=True)
    assert store.secrets("a1") == b"pear-treeplum-tree"
    store.take_over("a1").finish(snapshot("a1"))
    assert store.secrets("a1") is None


@pytest.mark.parametrize("end", [lambda run: run.finish(snapshot("a1"), resumable=True), lambda run: run.abandon()])
def test_a_deleted_run_is_gone_with_its_secrets_and_its_id_is_free(store, end):
    keep(store, "b2")
    writing = begin(store, "a1")
    writing.keep_secrets(b"plum-tree")
    end(writing)
    store.delete("a1")
    assert ([run.id for run in store.summaries()], store.revision("a1"), store.secrets("a1")) == (["b2"], None, None)
    keep(store, "a1")


def test_an_unfinished_run_is_listed_with_the_step_count_that_reading_it_gives(store):
    writing = begin(store, "a1")
    for kind, span_id in [(b"began", "1"), (b"step", "1"), (b"began", "2"), (b"result", "3")]:
        writing.append(journal.line(kind, orjson.dumps(orjson.loads(STEP) | {"span_id": span_id, "address": "/1:a"})))
    writing.append(journal.line(b"step", STEP.replace(b'"1"', b'"4"'), within=b"2"))
    assert store.summaries()[0].step_count == orjson.loads(store.read("a1"))["step_count"] == 3
    writing.abandon()


def test_a_journal_that_is_rewritten_goes_on_from_its_new_lines(store):
    writing = begin(store, "a1")
    revision = store.revision("a1")
    writing.rewrite(journal.line(b"run", orjson.dumps({"summary": summary("a1", "running", 77), "body": BODY})))
    assert store.revision("a1") != revision
    writing.append(journal.line(b"step", STEP))

    run = parse(store.read("a1"), "a1")
    assert (run.status, run.start_ns, run.state) == ("running", 77, {"n": 1})
    writing.abandon()
