"""A watched CrewAI Flow behaves as it does unwatched, whatever goes wrong in the watching."""

import asyncio
import logging
import re
import subprocess
import sys

import pytest
from crewai import BaseLLM
from crewai.flow import Flow, HumanFeedbackPending, human_feedback, listen, start
from crewai.flow.persistence import SQLiteFlowPersistence
from opentelemetry import baggage, trace

from tests.support.calls import model_call, user
from tests.support.crewai_flows import Broken, Diamond, Essay, Stuck
from tests.support.servers import ROOT, environment
from tests.support.spans import collected
from tests.support.watching import wait_for_writes
from wavetrail import Unchanged, current, instrument, load, runs, session
from wavetrail.adapters import crewai as adapter
from wavetrail.adapters.guard import Guard
from wavetrail.adapters.watch import Watch
from wavetrail.adapters.watched_graph import WatchedGraph, WatchedStep
from wavetrail.otel.logs import log_ids


def kickoff(flow):
    return flow.kickoff({"topic": "tides"})


def kickoff_async(flow):
    return asyncio.run(flow.kickoff_async({"topic": "tides"}))


def kickoff_in_a_loop(flow):
    async def main():
        return kickoff(flow)

    return asyncio.run(main())


def stream(flow):
    flow.stream = True
    session = kickoff(flow)
    return type(session), [frame.type for frame in session], session.result


def stream_async(flow):
    async def main():
        flow.stream = True
        session = await flow.kickoff_async({"topic": "tides"})
        return type(session), [frame.type async for frame in session], session.result

    return asyncio.run(main())


def outcome(flow, call):
    try:
        result = call(flow)
    except Exception as error:
        result = type(error), error.args
    return type(flow), result, dict(flow.state) | {"id": None}, flow.method_outputs


@pytest.mark.parametrize(
    ("flow", "call"),
    [
        *((flow, call) for flow in (Essay, Diamond, Stuck, Broken) for call in (kickoff, kickoff_async)),
        *((Essay, call) for call in (kickoff_in_a_loop, stream, stream_async)),
        (Broken, stream),
    ],
)
def test_watching_changes_nothing(flow, call):
    watched = instrument(flow())

    assert outcome(watched, call) == outcome(flow(), call)
    assert len(runs()) == 1
    assert load("last").snapshot.state == dict(watched.state)


def test_instrumenting_twice_records_each_kickoff_once_and_no_other_flow():
    flow = instrument(instrument(Diamond()), name="second")
    flow.kickoff()
    flow.kickoff()
    Diamond().kickoff()

    assert [(run.name, len(run.steps)) for run in runs()] == [("second", 5)] * 2


def test_spans_logs_and_inner_flows_are_below_their_method():
    seen = {}

    def logged_node():
        log_ids(record := logging.makeLogRecord({}))
        return record.node

    class Inner(Flow):
        @start()
        def deep(self): ...

    class Outer(Flow):
        @start()
        def threaded(self):
            with trace.get_tracer("app").start_as_current_span("query"):
                seen["threaded"] = logged_node(), baggage.get_baggage("flow_inputs")

        @listen(threaded)
        async def awaited(self):
            await instrument(Inner()).kickoff_async()
            seen["awaited"] = logged_node()

    with collected() as spans, spans.tracer.start_as_current_span("request"):
        kickoff(instrument(Outer()))

    assert seen == {"threaded": ("threaded", {"topic": "tides"}), "awaited": "awaited"}
    assert {child.split()[-1]: parent and parent.split()[-1] for child, parent in spans.parents().items()} == {
        "request": None,
        "Outer": "request",
        "threaded": "Outer",
        "query": "threaded",
        "awaited": "Outer",
        "Inner": "awaited",
        "deep": "Inner",
    }


def warnings_in(caplog):
    return [record for record in caplog.records if record.name == "wavetrail"]


def test_a_failing_store_is_logged_once(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("WAVETRAIL_STORE", str(tmp_path / "file" / "runs"))

    assert kickoff(instrument(Essay())) == "Tides is good"
    wait_for_writes()
    assert len(warnings_in(caplog)) == 1


@pytest.mark.parametrize(
    ("owner", "method"),
    [(Watch, "__init__"), (Watch, "finish"), (WatchedGraph, "begin"), (WatchedGraph, "verdict"), (WatchedStep, "end")],
)
def test_a_fault_in_the_adapter_is_logged_once(owner, method, monkeypatch, caplog):
    monkeypatch.setattr(adapter, "_guard", Guard("crewai"))
    monkeypatch.setattr(owner, method, lambda *args, **kwargs: 1 / 0)

    for flow in (Essay, Broken):
        assert outcome(instrument(flow(), converge=Unchanged()), kickoff) == outcome(flow(), kickoff)
    assert len(warnings_in(caplog)) == 1


def run_script(tmp_path, text, *command):
    (tmp_path / "script.py").write_text(text)
    command = [sys.executable, *command, "script.py"]
    return subprocess.run(command, env=environment(PYTHONPATH=ROOT), capture_output=True, text=True)


def test_wavetrail_run_records_an_unedited_script_but_not_the_flow_inside_an_agent(tmp_path):
    script = """
from crewai import Agent, BaseLLM
from crewai.flow import Flow, start

class Canned(BaseLLM):
    def call(self, *args, **kwargs):
        return "Final Answer: high tide"

class Ask(Flow):
    @start()
    async def ask(self):
        agent = Agent(role="pilot", goal="answer", backstory="none", llm=Canned(model="canned"))
        self.state["answer"] = (await agent.kickoff_async("When?")).raw

Ask().kickoff()
raise SystemExit(3)
"""
    result = run_script(tmp_path, script, "-m", "wavetrail", "run")

    assert result.returncode == 3, result.stderr
    assert [run.name for run in runs()] == ["Ask"]
    assert load("last").snapshot.state["answer"] == "high tide"


def test_the_example_in_the_docs_runs(tmp_path):
    section = (ROOT / "docs" / "instrumenting.md").read_text().split("\n## CrewAI Flows")[1]
    result = run_script(tmp_path, re.search(r"```py\n(.*?)```", section, re.DOTALL)[1])

    assert result.returncode == 0, result.stderr
    assert (load("last").status, load("last").loops[0].laps) == ("stopped", 3)


@pytest.mark.parametrize("way", [kickoff, kickoff_async, kickoff_in_a_loop, stream])
def test_a_session_marks_every_kind_of_kickoff(way):
    with session("chat-1", user="ada") as chat:
        way(instrument(Diamond()))

    assert [(run.session, run.user) for run in map(load, chat.run_ids)] == [("chat-1", "ada")]


def test_current_works_in_sync_and_async_methods():
    class Looks(Flow):
        @start()
        def first(self):
            return current().node

        @listen(first)
        async def second(self, before):
            return before, current().node, current().wave

    assert instrument(Looks()).kickoff() == ("first", "second", 2)


def test_a_call_that_reads_the_feedback_before_a_resumed_flows_first_method_is_recorded(tmp_path, monkeypatch):
    class Judge(BaseLLM):
        def call(self, messages, *args, **kwargs):
            return model_call([user("Approved?")], "approved")["content"]

    class Waits:
        def request_feedback(self, context, flow):
            raise HumanFeedbackPending(context=context)

    class Review(Flow):
        @start()
        @human_feedback("Good?", emit=["approved", "rejected"], llm=Judge(model="judge"), provider=Waits())
        def draft(self):
            return "Tides."

        @listen("approved")
        def publish(self):
            return "published"

    # On resuming, CrewAI would make a provider's client from the model's name.
    monkeypatch.setattr(
        sys.modules["crewai.flow.human_feedback"], "_deserialize_llm_from_context", lambda _: Judge(model="judge")
    )
    saved = SQLiteFlowPersistence(str(tmp_path / "flows.db"))
    pending = Review(persistence=saved).kickoff()
    with collected():
        assert instrument(Review.from_pending(pending.context.flow_id, saved)).resume("Fine.") == "published"
        model_call([user("This is outside the run.")])

    assert [(call.messages[0].text, call.step) for call in load("last").calls] == [("Approved?", None)]
