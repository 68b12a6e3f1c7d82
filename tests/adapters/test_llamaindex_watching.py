"""Watching a LlamaIndex workflow changes nothing, whatever goes wrong with the watching."""

import asyncio
import gc
import subprocess
import sys
import weakref
from pathlib import Path

import pytest
from workflows import Workflow, step
from workflows.events import StartEvent, StopEvent

from tests.support import llamaindex_flows as flows
from tests.support import spans
from tests.support.llamaindex_flows import Draft, drive
from tests.support.watching import wait_for_writes
from wavetrail import instrument, load, runs
from wavetrail.adapters import llamaindex
from wavetrail.adapters.llamaindex.runs import WorkflowRun
from wavetrail.adapters.llamaindex.work import WorkItem

CASES = {
    "loop": (lambda: flows.Article(["a", "b", "good"]), flows.answer),
    "failure": (lambda: flows.Article(["a"]), flows.answer),
    "sent events": (flows.Squares, flows.answer),
    "list": (flows.Listed, flows.answer),
    "typed store": (flows.Typed, flows.answer),
    "retries": (lambda: flows.Flaky(2), flows.answer),
    "error handler": (lambda: flows.Rescued(9), flows.answer),
    "time-out": (lambda: flows.Hangs(timeout=3600), flows.time_out),
    "cancellation": (flows.Hangs, flows.cancel),
    "waiting": (flows.Waits, flows.answer),
    "asking": (flows.Asks, flows.answer),
}


def seen(workflow, react=flows.answer):
    outcome, streamed = drive(workflow, react)
    events = [(type(each), each.model_dump(exclude={"elapsed_seconds"})) for each in streamed]
    return type(workflow), type(outcome), repr(outcome), events


@pytest.mark.parametrize("case", CASES)
def test_results_exceptions_and_streams_are_the_same(case, capsys, caplog):
    make, react = CASES[case]

    assert seen(instrument(make()), react) == seen(make(), react)
    assert len(runs()) == 1
    assert capsys.readouterr().err + caplog.text == ""


def test_a_store_that_cannot_be_written_does_not_break_the_run(monkeypatch, caplog):
    Path("file").touch()
    monkeypatch.setenv("WAVETRAIL_STORE", "file/store")

    assert seen(instrument(flows.Squares())) == seen(flows.Squares())
    wait_for_writes()
    assert caplog.text.count("cannot be written") == 1


@pytest.mark.parametrize(
    ("cls", "method"),
    [
        *((WorkflowRun, name) for name in ("__init__", "call", "returned", "_end")),
        (WorkItem, "emit"),
        (WorkItem, "stream"),
    ],
)
def test_a_fault_in_the_adapter_is_logged_once_and_breaks_nothing(cls, method, monkeypatch, capsys, caplog):
    monkeypatch.setattr(llamaindex.guard, "_logged", False)
    monkeypatch.setattr(cls, method, lambda *args, **kwargs: 1 / 0)

    for make, _ in CASES["loop"], CASES["sent events"]:
        assert seen(instrument(make())) == seen(make())
    assert (capsys.readouterr().err + caplog.text).count("ZeroDivisionError") == 1
    assert not runs(status="running")


def test_instrumenting_twice_records_once():
    workflow = flows.Listed()
    assert instrument(instrument(workflow), name="sums", tags={"team": "a"}) is workflow
    drive(workflow)

    assert [(run.name, run.tags) for run in runs()] == [("sums", {"team": "a"})]
    assert len(load("last").steps) == 5


def test_runs_at_the_same_time_are_kept_apart():
    async def main():
        workflow = instrument(flows.Listed())
        await asyncio.gather(workflow.run(count=2), workflow.run(count=4))

    asyncio.run(main())

    assert sorted(len(load(run.id).steps) for run in runs()) == [4, 6]


def test_a_watched_workflow_can_be_collected():
    drive(workflow := instrument(flows.Squares()))
    gone = weakref.ref(workflow)
    del workflow
    gc.collect()

    assert gone() is None


def test_spans_are_below_the_step_that_opened_them_and_the_run_is_below_its_caller():
    class Traced(Workflow):
        @step
        async def first(self, ev: StartEvent) -> Draft:
            with collected.tracer.start_as_current_span("async call"):
                await flows.Squares().run()
                return Draft(text=await instrument(flows.Flaky(0)).run())

        @step
        def second(self, ev: Draft) -> StopEvent:
            with collected.tracer.start_as_current_span("sync call"):
                return StopEvent()

    with spans.collected() as collected, collected.tracer.start_as_current_span("request"):
        drive(instrument(Traced()))

    assert collected.parents() == {
        "request": None,
        "invoke_workflow Traced": "request",
        "first": "invoke_workflow Traced",
        "async call": "first",
        "invoke_workflow Flaky": "async call",
        "fetch": "invoke_workflow Flaky",
        "second": "invoke_workflow Traced",
        "sync call": "second",
    }
    assert [*load(runs(name="Traced")[0].id).state] == ["Draft.text"]


def test_wavetrail_run_records_an_unedited_script():
    main = '\nprint(drive(Article(["bad"] * 5 + ["good"]))[0])\n'
    Path("script.py").write_text(Path(flows.__file__).read_text() + main)

    done = subprocess.run([sys.executable, "-m", "wavetrail", "run", "script.py"], capture_output=True, text=True)

    assert (done.returncode, done.stdout) == (0, "good\n")
    assert "write ⇄ review" in done.stderr
    assert [run.name for run in runs()] == ["Article"]
