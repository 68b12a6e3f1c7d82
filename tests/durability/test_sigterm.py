"""SIGTERM: subgraphs stop, every span ends, the record is resumable, and the process still dies of the signal."""

import asyncio
import multiprocessing
import os
import signal
import threading
import time
from pathlib import Path
from unittest.mock import patch

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

from tests.support.crashes import every_step, exit_code, fork, left_behind, noting, seeded_crashes, survive, trials
from tests.support.graphs import PATIENCE, async_run, nothing, sketch, statuses, sync_run
from tests.support.markers import seeds
from wavetrail import load, runs
from wavetrail.engine import sigterm as signals

SEEDS = seeds(range(*map(int, os.environ.get("SEEDS", "200:225").split(":"))), quick=6)


@pytest.fixture(autouse=True)
def long_grace(monkeypatch):
    """On a busy machine, storing a run can take longer than the process would wait."""
    monkeypatch.setattr(signals, "_GRACE_SECONDS", PATIENCE)


def streamed(graph, **options):
    return list(graph.stream(**options))[-1]


def astreamed(graph, **options):
    async def consume():
        return [event async for event in graph.astream(**options)][-1]

    return asyncio.run(consume())


every_way = pytest.mark.parametrize("go", [sync_run, async_run, streamed, astreamed])


def terminate(state=None):
    signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)


def soon():
    """Python overlooks a signal that comes just as the main thread goes to sleep, until something wakes it."""
    time.sleep(0.05)
    terminate()


def blocks(state):
    soon()
    time.sleep(PATIENCE)


async def awaits(state):
    soon()
    await asyncio.sleep(PATIENCE)


def swallows(state):
    while True:
        try:
            blocks(state)
        except BaseException:
            continue


def nested(inner):
    """The signal comes inside a subgraph, after a step there has finished."""

    def noted(name):
        def node(state):
            with Path("calls").open("a") as calls:
                calls.write(f"{name} ")
            return {name: 1}

        return node

    inside = sketch("first>inner>late", first=noted("first"), inner=inner, late=noted("late"))
    return sketch("a>sub>z", a=noted("a"), sub=inside, z=noted("z"))


def with_spans_in(path, work):
    """An application whose provider would hold its spans for a minute."""
    with path.open("w") as file:
        provider = TracerProvider()
        exporter = ConsoleSpanExporter(out=file, formatter=lambda span: f"{span.name}\n")
        provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=60_000))
        with patch.object(trace, "get_tracer_provider", return_value=provider):
            work()


@every_way
@pytest.mark.parametrize("inner", [blocks, awaits, swallows])
def test_the_run_is_cancelled_its_spans_are_sent_and_the_process_dies_of_the_signal(go, inner):
    assert exit_code(fork(lambda: with_spans_in(Path("spans"), lambda: go(nested(inner))))) == -signal.SIGTERM

    run = load("last")
    steps = {step.node: step.status for step in every_step(run.steps)}
    assert (run.status, steps) == ("cancelled", {"a": "ok", "sub": "cancelled", "first": "ok", "inner": "cancelled"})
    assert sorted(Path("spans").read_text().splitlines()) == ["a", "first", "inner", "invoke_workflow g", "sub"]
    assert nested(nothing).resume(run.id).status == "completed"
    assert Path("calls").read_text() == "a first late z "


def test_the_store_lets_go_of_the_run_at_once(store):
    assert exit_code(fork(lambda: nested(blocks).run(store=store, run_id="stopped"))) == -signal.SIGTERM

    assert load("stopped", store=store).status == "cancelled"
    assert nested(nothing).resume("stopped", store=store).status == "completed"


def test_generated_runs_survive_it_at_seeded_points():
    deaths = []
    for trial in trials(SEEDS, "store"):
        with noting(trial):
            deaths += survive(trial, seeded_crashes(trial), terminate)

    assert len(deaths) > 0.8 * len(SEEDS)


def test_every_live_run_is_ended_whichever_thread_it_is_on():
    def work():
        began = threading.Event()
        other = sketch(waits=lambda s: (began.set(), time.sleep(PATIENCE)))
        threading.Thread(target=other.run).start()
        began.wait()
        sketch(outer=lambda s: sketch(inner=blocks).run()).run()

    assert exit_code(fork(work)) == -signal.SIGTERM
    assert sorted((*statuses(run), run.status) for run in runs()) == [
        (node, "cancelled") for node in ("inner", "outer", "waits")
    ]


def test_the_application_does_not_go_on_after_a_run_that_ends_just_then():
    def work():
        sketch(last=terminate).run()
        Path("went on").touch()

    assert exit_code(fork(work)) == -signal.SIGTERM
    assert not Path("went on").exists()


@pytest.mark.parametrize("again", [False, True], ids=["in the end", "at a second signal"])
def test_the_process_dies_though_the_store_hangs(again, monkeypatch):
    def hang(*args, **options):
        if again:
            terminate()
        time.sleep(10 * PATIENCE)

    monkeypatch.setattr("wavetrail.stores.folder.FolderJournal.finish", hang)
    monkeypatch.setattr(signals, "_GRACE_SECONDS", 10 * PATIENCE if again else 0.1)

    assert exit_code(fork(lambda: nested(blocks).run(run_id="stuck"))) == -signal.SIGTERM
    assert left_behind("stuck", None).status == "crashed"


@pytest.fixture
def restored():
    yield
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


@every_way
def test_no_handler_is_left_behind(go):
    assert go(sketch(a=lambda s: {"handled": callable(signal.getsignal(signal.SIGTERM))}))["handled"]
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


@pytest.mark.usefixtures("restored")
def test_the_applications_own_handler_is_left_to_do_its_work():
    got = []
    signal.signal(signal.SIGTERM, handler := lambda *_: got.append("signal"))

    assert sketch("a>b", a=terminate).run().status == "completed"
    assert (got, signal.getsignal(signal.SIGTERM)) == (["signal"], handler)


@pytest.mark.usefixtures("restored")
def test_a_handler_that_is_set_during_a_run_takes_over_even_if_it_calls_the_one_before():
    def install(state):
        before = signal.signal(signal.SIGTERM, lambda *args: before(*args))

    def work():
        assert sketch("a>b>c", a=install, b=terminate).run().status == "completed"
        assert callable(signal.getsignal(signal.SIGTERM))

    assert exit_code(fork(work)) == 0


def test_terminating_a_worker_that_a_node_has_just_forked_ends_the_worker_and_not_the_run():
    def forks(state):
        worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=[PATIENCE])
        worker.start()
        worker.terminate()
        worker.join()
        return {"code": worker.exitcode, "status": load("last").status}

    assert sketch(forks=forks).run().state == {"code": -signal.SIGTERM, "status": "running"}
