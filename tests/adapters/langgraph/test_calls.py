"""Model and tool calls are in their step's record, and are spans below its span."""

import asyncio
import logging

import pytest
from langchain_core.documents import Document
from langchain_core.language_models import FakeListLLM, GenericFakeChatModel
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import ToolException, tool
from opentelemetry import trace
from opentelemetry.trace import StatusCode

import wavetrail
from tests.support.langgraph import Scripted, agent, builder, drain, last_run, question, watched
from tests.support.spans import collected
from wavetrail.otel.logs import log_ids

WAYS = {
    "invoke": lambda app, given: app.invoke(given),
    "ainvoke": lambda app, given: asyncio.run(app.ainvoke(given)),
    "stream": lambda app, given: list(app.stream(given, stream_mode="messages")),
    "astream": lambda app, given: drain(app.astream(given, stream_mode="messages")),
    "batch": lambda app, given: app.batch([given]),
    "events": lambda app, given: drain(app.astream_events(given)),
}


@pytest.fixture
def spans():
    with collected() as spans:
        yield spans


def test_a_step_has_its_model_and_tool_calls_with_no_tracer_provider():
    asked, searched, answered = (run := watched(agent("tides"), question())).steps
    assert [(s.kind, s.model, s.input_tokens, s.output_tokens) for s in asked.spans + answered.spans] == [
        ("model", "scripted-1", 10, 3),
        ("model", "scripted-1", 30, 3),
    ]
    (call,) = searched.spans
    assert (call.kind, call.name, call.parent_id) == ("tool", "execute_tool search", searched.span_id)
    assert (run.calls[1].arguments, run.calls[1].result) == ({"q": "tides"}, "About tides.")


@pytest.mark.parametrize("way", WAYS)
def test_every_span_has_its_true_parent(way, spans):
    @tool
    def search(q: str) -> str:
        """Look something up."""
        spans.tracer.start_span("GET").end()
        return q

    app = wavetrail.instrument(agent("tides", tools=[search]), name="helpdesk")
    with spans.tracer.start_as_current_span("request") as request:
        WAYS[way](app, question())
        assert trace.get_current_span() is request
    assert spans.parents() == {
        "request": None,
        "invoke_workflow helpdesk": "request",
        "agent": "invoke_workflow helpdesk",
        "tools": "invoke_workflow helpdesk",
        "chat scripted-1": "agent",
        "execute_tool search": "tools",
        "GET": "execute_tool search",
    }
    exported = spans.named("chat scripted-1")
    assert [span.attributes["gen_ai.usage.input_tokens"] for span in exported] == [10, 30]
    recorded = [span.span_id for step in last_run().steps for span in step.spans if span.kind == "model"]
    assert recorded == [f"{span.context.span_id:016x}" for span in exported]


def test_a_span_that_follows_an_async_call_is_beside_it_and_parallel_nodes_keep_their_own(spans):
    def calling(name):
        async def node(state):
            await Scripted(model=name).ainvoke("hello")
            spans.tracer.start_span(f"after {name}").end()

        return node

    graph = builder("a>b a>sub", b=calling("one"), sub=builder("x", x=calling("two")).compile())
    asyncio.run(wavetrail.instrument(graph.compile()).ainvoke({"log": []}))
    expected = {"chat one": "b", "after one": "b", "x": "sub", "chat two": "x", "after two": "x"}
    assert spans.parents().items() >= expected.items()


def test_models_that_stream_together_are_side_by_side():
    def node(state):
        list(zip(*(GenericFakeChatModel(messages=iter(["a b"])).stream("go") for _ in range(2)), strict=True))

    (step,) = watched(builder("a", a=node).compile()).steps
    assert [span.parent_id for span in step.spans] == [step.span_id] * 2


def test_a_consumer_of_a_stream_is_not_inside_any_step(spans):
    for _ in wavetrail.instrument(builder("a>b").compile()).stream({"n": 0}):
        assert trace.get_current_span() is trace.INVALID_SPAN


def test_a_nodes_log_lines_carry_its_ids():
    record = logging.makeLogRecord({})
    run = watched(builder("a>b", b=lambda state: log_ids(record) and None).compile())
    assert (record.node, record.wave, record.span_id) == ("b", 2, run.steps[1].span_id)


def test_text_models_and_retrievers_are_recorded():
    class Shelf(BaseRetriever):
        def _get_relevant_documents(self, query):
            return [Document(query)]

    def node(state):
        Shelf().invoke(FakeListLLM(responses=["tides"]).invoke("topic?"))

    (step,) = watched(builder("a", a=node).compile()).steps
    assert [(span.kind, span.name) for span in step.spans] == [
        ("model", "text_completion FakeListLLM"),
        ("retrieval", "retrieval Shelf"),
    ]


@pytest.mark.parametrize("handled", [False, True])
def test_a_tool_that_fails_is_marked_also_if_it_hands_the_error_to_the_model(handled, spans):
    @tool
    def search(q: str) -> str:
        """Look something up."""
        raise ToolException("offline")

    search.handle_tool_error = handled
    wavetrail.instrument(agent("tides", tools=[search])).batch([question()], return_exceptions=True)
    assert last_run().steps[1].spans[0].error == "ToolException: offline"
    assert spans["execute_tool search"].status.status_code is StatusCode.ERROR


def test_a_model_call_that_is_cancelled_still_ends():
    began = asyncio.Event()

    class Slow(Scripted):
        async def _agenerate(self, *args, **options):
            began.set()
            await asyncio.Event().wait()

    async def node(state):
        call = asyncio.create_task(Slow().ainvoke("hello"))
        await began.wait()
        call.cancel()

    asyncio.run(wavetrail.instrument(builder("a", a=node).compile()).ainvoke({"n": 0}))
    assert [span.kind for span in last_run().steps[0].spans] == ["model"]


def test_secrets_in_calls_and_in_the_config_are_masked(spans):
    @tool
    def login(password: str) -> str:
        """Log in."""
        return f"Tried {password} with k3y-from-the-config"

    graph = builder("a", a=lambda state: {"text": login.invoke({"password": "hunter2-hunter2"})}).compile()
    wavetrail.instrument(graph).invoke({"n": 0}, {"configurable": {"api_key": "k3y-from-the-config"}})
    for text in (spans.text(), last_run().to_json().decode()):
        assert "Tried" in text
        assert "hunter2" not in text
        assert "k3y" not in text


def test_capturing_keys_keeps_a_calls_values_out_of_spans(spans, monkeypatch):
    monkeypatch.setenv("WAVETRAIL_CAPTURE", "keys")
    watched(agent("tides"), question())
    assert spans["execute_tool search"].attributes["gen_ai.tool.name"] == "search"
    assert "tides" not in spans.text()
