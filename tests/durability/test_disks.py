"""A torn last write, a full disk and a read-only folder: what was recorded still opens, and resumes."""

import errno
import logging
import os
import pwd
import random
import resource
import signal
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest

from tests.support.crashes import check_patches, check_same_end, die, exit_code, fork, noting, recorded_keys, trials
from tests.support.graphs import sketch
from tests.support.markers import seeds
from wavetrail import RunFailed, WavetrailError, current, load, runs
from wavetrail.errors import RecordError

SEEDS = seeds(range(*map(int, os.environ.get("SEEDS", "0:25").split(":"))), quick=6)


def diamond(calls, last=None):
    def node(state):
        calls.append(name := current().node)
        return last() if last and name == "d" else {name: "é😀"}

    return sketch("a>b>d a>c>d", a=node, b=node, c=node, d=node)


RESULT = dict.fromkeys("abcd", "é😀")


def finished(run):
    return {step.node for step in run.steps if step.status == "ok"} if run else set()


def stored(run_id, store):
    return next((run for run in runs(store=store) if run.id == run_id), None)


def put_back(run_id, lines):
    """Make the store what it would be had the process died with only `lines` written."""
    Path(f"store/runs/{run_id}.json").unlink(missing_ok=True)
    Path(f"store/live/{run_id}.jsonl").write_bytes(lines)


def test_a_journal_whose_last_write_is_torn_at_any_byte_opens_and_resumes():
    assert exit_code(fork(lambda: diamond([], die).run(store="store", run_id="torn"))) == -signal.SIGKILL
    whole, calls, seen = Path("store/live/torn.jsonl").read_bytes(), [], []
    graph = diamond(calls)
    last_write = whole.index(b'{"step":{"node":"b"')

    for size in [*range(0, last_write, 17), *range(last_write, len(whole) + 1)]:
        put_back("torn", whole[:size])
        torn = stored("torn", "store")
        assert (torn and torn.status) == ("crashed" if b"\n" in whole[:size] else None)
        seen.append(done := finished(torn))
        calls.clear()

        run = graph.run(store="store", run_id="torn")

        assert (run.state, sorted(calls)) == (RESULT, sorted(set("abcd") - done)), f"cut at byte {size}"

    assert seen == sorted(seen, key=len)
    assert seen[-1] == set("abc")


def test_generated_runs_resume_from_a_journal_torn_in_any_line():
    cuts = 0
    for trial in trials(SEEDS, "store"):
        with noting(trial):
            assert trial.live_until("before finish", None)
            calls, whole = trial.calls(), Path(f"store/live/{trial.id}.jsonl").read_bytes()
            ends = [at + 1 for at, byte in enumerate(whole) if byte == ord("\n")]
            for end in random.Random(len(ends)).sample(ends, min(len(ends), 8)):
                put_back(trial.id, whole[: end + trial.rng.randrange(20)])
                check_patches(torn := trial.stored())

                check_same_end(trial.go_on(torn), trial.undisturbed)

                assert not recorded_keys(torn, calls) & {call.key for call in trial.calls()}
                cuts += 1

    assert cuts > 4.8 * len(SEEDS)


@contextmanager
def disk_with(free):
    """A disk that takes the first bytes of the write that fills it, and then nothing."""
    write = os.write

    def until_full(file, data):
        nonlocal free
        if data and not free:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        free -= (written := write(file, data[:free]))
        return written

    with patch.object(os, "write", until_full):
        yield


@contextmanager
def files_up_to(size):
    """The kernel's own refusal. A snapshot may still fit where its journal did not."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("full", [disk_with, files_up_to])
def test_a_named_store_that_fills_up_fails_the_run_before_more_work_is_done(full):
    outcomes = set()
    for size in range(0, 6000, 53):
        calls, run_id = [], f"full-{size}"
        try:
            with full(size):
                outcome = diamond(calls).run(store="store", run_id=run_id).status
        except RunFailed as failure:
            outcome = str(failure)
        kept = stored(run_id, "store")
        outcomes.add((outcome == "completed", len(calls)))
        if outcome == "completed":
            assert (kept.status, kept.state) == ("completed", RESULT)
            continue
        assert "store cannot be written" in outcome
        assert set(calls) <= {step.node for step in (kept.steps if kept else ())}, "a step began unrecorded"
        done, again = finished(kept), []

        run = diamond(again).resume(run_id, store="store") if kept else diamond(again).run(store="store", run_id=run_id)

        assert (run.state, sorted(again)) == (RESULT, sorted(set("abcd") - done)), f"full at byte {size}"

    assert outcomes >= {(False, 0), (False, 1), (False, 3), (True, 4)}
    assert [path.name for path in Path("store/live").iterdir()] == [".gitignore"]


@pytest.mark.parametrize("free", [0, 300, 1500, 3000])
def test_a_full_default_folder_costs_one_warning_and_no_result(free, caplog):
    earlier = diamond([]).run()

    with disk_with(free), caplog.at_level(logging.WARNING, "wavetrail"):
        results = [diamond([]).run().state for _ in range(2)]

    assert results == [RESULT, RESULT]
    assert ["No space left" in record.getMessage() for record in caplog.records] == [True]
    assert load(earlier.id).to_json() == earlier.to_json()
    for run in runs():
        check_patches(run)


@pytest.mark.parametrize("free", [0, 300, 800])
def test_a_request_with_a_run_id_does_no_work_that_the_default_folder_cannot_record(free):
    calls = []
    with disk_with(free), pytest.raises(WavetrailError, match="cannot be written"):
        diamond(calls).run(run_id="order-1")

    assert diamond(calls).run(run_id="order-1").state == RESULT
    assert calls.count("d") == 1


def test_a_disk_that_fills_up_during_a_resume_loses_nothing_that_was_recorded():
    assert exit_code(fork(lambda: diamond([], die).run(store="store", run_id="twice"))) == -signal.SIGKILL
    whole = Path("store/live/twice.jsonl").read_bytes()

    for free in range(0, len(whole), 97):
        put_back("twice", whole)
        calls = []
        with disk_with(free), pytest.raises(WavetrailError, match="No space left"):
            diamond([]).resume("twice", store="store")

        assert (diamond(calls).resume("twice", store="store").state, calls) == (RESULT, ["d"])


@contextmanager
def read_only(folder):
    """Root may write anywhere, so it gives the folder to `nobody` and acts as them."""
    me = os.geteuid()
    user = me or pwd.getpwnam("nobody").pw_uid
    modes = {path: path.stat().st_mode for path in [folder, *folder.rglob("*")]}
    for path, mode in modes.items():
        os.chown(path, user, -1)
        path.chmod(mode & 0o555)
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(me)
        for path, mode in modes.items():
            path.chmod(mode)


@pytest.fixture
def folder(monkeypatch):
    """The working folder, where another account can reach it, with a finished run and a crashed one."""
    with tempfile.TemporaryDirectory() as name:
        monkeypatch.chdir(name)
        for run_id in ("finished", "crashed"):
            assert exit_code(fork(lambda run_id=run_id: diamond([], die).run(run_id=run_id))) == -signal.SIGKILL
        diamond([]).resume("finished")
        yield Path(name)


def test_a_read_only_default_folder_costs_one_warning_and_no_result(folder, caplog):
    with read_only(folder), caplog.at_level(logging.WARNING, "wavetrail"):
        results = [diamond([]).run().state for _ in range(2)]

    assert results == [RESULT, RESULT]
    assert ["Permission denied" in record.getMessage() for record in caplog.records] == [True]


def test_a_read_only_store_that_was_named_fails_the_run_before_any_node(folder):
    calls = []

    with read_only(folder), pytest.raises(RunFailed, match="cannot be written: Permission denied"):
        diamond(calls).run(store=".wavetrail")

    assert calls == []


def test_the_runs_in_a_read_only_folder_open_and_resume_once_it_is_mended(folder):
    calls = []

    with read_only(folder):
        assert {run.id: finished(run) for run in runs()} == {"finished": set("abcd"), "crashed": set("abc")}
        with pytest.raises((RunFailed, RecordError), match="Permission denied"):
            diamond(calls).resume("crashed")

    assert (diamond(calls).resume("crashed").state, calls) == (RESULT, ["d"])
