"""Only one process at a time owns a run."""

import multiprocessing
import os
import signal
from pathlib import Path

import pytest

from tests.support.crashes import die, exit_code, fork, left_behind
from tests.support.graphs import PATIENCE, sketch
from wavetrail import WavetrailError, load

processes = multiprocessing.get_context("fork")


def chain(middle):
    def note(name):
        with Path("calls").open("a") as calls:
            calls.write(name)
        return {name: True}

    return sketch("a>b>c", a=lambda s: note("a"), b=lambda s: (middle(), note("b"))[1], c=lambda s: note("c"))


def crash(store, run_id):
    assert exit_code(fork(lambda: chain(die).run(store=store, run_id=run_id))) == -signal.SIGKILL
    assert left_behind(run_id, store).status == "crashed"


def race(*contenders):
    """Start them at once. The winner stays in its node until the others have been refused. Gives what each got."""
    start, refused, news = processes.Barrier(len(contenders)), processes.Semaphore(0), processes.SimpleQueue()

    def outlast():
        assert all(refused.acquire(timeout=PATIENCE) for _ in contenders[1:])

    def contend(contender):
        start.wait(PATIENCE)
        try:
            news.put(contender(chain(outlast)).status)
        except WavetrailError as error:
            news.put(str(error))
            refused.release()

    children = [fork(lambda contender=contender: contend(contender)) for contender in contenders]
    assert [exit_code(child) for child in children] == [0] * len(children)
    return [news.get() for _ in children]


def check_one_won(told, run_id, store):
    refusal, result = told
    assert result == "completed"
    assert run_id in refusal
    assert "only one process" in refusal
    assert Path("calls").read_text() == "abc"
    assert load(run_id, store=store).path == [(1, "a"), (2, "b"), (3, "c")]
    Path("calls").unlink()


def test_of_two_processes_that_resume_a_run_at_once_one_wins_and_the_other_is_told(store):
    for run_id in [f"raced-{number}" for number in range(5)]:
        crash(store, run_id)

        told = race(*[lambda graph, run_id=run_id: graph.resume(run_id, store=store)] * 2)

        check_one_won(told, run_id, store)


def test_a_request_that_arrives_twice_at_once_runs_once(store):
    for run_id in [f"twice-{number}" for number in range(5)]:
        told = race(*[lambda graph, run_id=run_id: graph.run(run_id=run_id, store=store)] * 2)

        check_one_won(told, run_id, store)


def test_a_run_cannot_be_taken_from_an_owner_that_has_only_just_stalled(store):
    child = fork(lambda: chain(lambda: os.kill(os.getpid(), signal.SIGSTOP)).run(store=store, run_id="slow"))
    os.waitpid(child, os.WUNTRACED)
    try:
        with pytest.raises(WavetrailError, match="only one process"):
            chain(die).resume("slow", store=store)
    finally:
        os.kill(child, signal.SIGCONT)

    assert exit_code(child) == 0
    assert (load("slow", store=store).status, Path("calls").read_text()) == ("completed", "abc")


def test_a_worker_that_a_node_forked_does_not_keep_a_dead_run_owned(store):
    over = processes.Semaphore(0)

    def leave_a_worker():
        ready = processes.Semaphore(0)
        fork(lambda: (ready.release(), over.acquire()))
        ready.acquire()
        die()

    try:
        assert exit_code(fork(lambda: chain(leave_a_worker).run(store=store, run_id="parent"))) == -signal.SIGKILL
        assert left_behind("parent", store).status == "crashed"
        assert chain(lambda: None).resume("parent", store=store).status == "completed"
    finally:
        over.release()
