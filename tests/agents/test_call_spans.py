"""What the spans that Wavetrail makes say of calls and sessions, and what an import brings back."""

import json

import pytest
from langchain_core.caches import InMemoryCache
from opentelemetry.trace import SpanKind

from tests.support.chat import Reply
from tests.support.clients import TIDE, chat_model, check_reply, check_spent, instrumented, say
from tests.support.spans import collected, imported
from wavetrail import Graph, RunFailed, configure, session
from wavetrail.otel.call_content import OPT_IN
from wavetrail.otel.stored_spans import spans_of

KEY = "Zq8" + "x7Lm2Pw9Rt4Vb6"
PROMPT = [("system", "Be brief."), ("user", f"seaweed, password={KEY}")]


def sent(server):
    """The spans of one call: live, and as `export --otlp` makes them."""
    server.script = [Reply("driftwood", [("tide", {"port": "Cork"})], tokens=(1000, 100), cached=400)]
    model = chat_model(server).bind_tools([TIDE])
    with collected() as spans, session("chat-1", user="ada"):
        run = Graph("one").add_node("ask", lambda _: model.invoke(PROMPT) and None).run({})
    assert run.calls[0].reply.text == "driftwood"
    return [*spans], spans_of(run.snapshot)


def text_of(spans):
    return "".join(span.to_json() for span in spans)


@pytest.mark.parametrize(("opt_in", "capture"), [("", "values"), ("EVENT_ONLY", "values"), ("SPAN_ONLY", "keys")])
def test_prompts_stay_off_spans(server, monkeypatch, opt_in, capture):
    monkeypatch.setenv(OPT_IN, opt_in)
    configure(capture=capture)
    for spans in sent(server):
        assert not [word for word in ("seaweed", "driftwood", "Be brief", "Cork") if word in text_of(spans)]
        assert ("chat-1" in text_of(spans)) == (capture == "values")
        [again] = imported(spans)
        assert (again.usage.cost, again.calls[0].finish_reason) == (pytest.approx(0.003), "tool_calls")


@pytest.mark.parametrize("opt_in", ["true", "SPAN_ONLY", "span_and_event"])
def test_prompts_go_on_spans_masked_if_opentelemetrys_variable_asks(server, monkeypatch, opt_in):
    monkeypatch.setenv(OPT_IN, opt_in)
    for spans in sent(server):
        [chat] = [span for span in spans if span.kind is SpanKind.CLIENT]
        assert json.loads(chat.attributes["gen_ai.output.messages"])[0]["finish_reason"] == "tool_calls"
        assert KEY not in text_of(spans)
        [call] = imported(spans)[0].calls
        assert [message.text for message in call.messages] == ["Be brief.", "seaweed, password=[masked:1]"]
        assert call.tools == [{"type": "function", **TIDE}]
        check_reply(call, *server.log)


def test_the_session_and_the_user_are_on_the_runs_span_and_come_back(server):
    for spans in sent(server):
        [root] = [span.attributes for span in spans if span.parent is None]
        assert (root["gen_ai.conversation.id"], root["session.id"], root["user.id"]) == ("chat-1", "chat-1", "ada")
        assert [(run.session, run.user) for run in imported(spans)] == [("chat-1", "ada")]


@pytest.mark.parametrize("others", ["official", "openinference", "openinference-langchain"])
def test_an_import_has_what_was_spent_at_the_users_own_prices(spans, server, others):
    configure(prices={"gpt-4o": {"input": 1000, "output": 0}})
    model, outcomes = chat_model(server, cache=InMemoryCache()), iter([0, 1])
    graph = Graph("one").add_node("ask", lambda _: {"ok": model.invoke("Hi") and 1 / next(outcomes)})
    with instrumented(others):
        with pytest.raises(RunFailed) as failure:
            graph.run({})
        run = graph.resume(failure.value.run.id)
    configure(prices={})

    for [again] in (imported(spans), imported(spans_of(run.snapshot))):
        assert [(call.node, call.from_cache) for call in again.calls] == [("ask", False), ("ask", True)]
        assert again.usage == run.usage
        assert again.usage.cost == pytest.approx(0.1)


def test_an_export_leaves_out_the_prompt_that_a_clients_span_had(spans, server):
    with instrumented("openinference"):
        run = Graph().add_node("ask", lambda _: say(server, "seaweed") and None).run({})

    assert "seaweed" in spans.text()
    assert "seaweed" not in text_of(spans_of(run.snapshot))
    check_spent(*imported(spans_of(run.snapshot)), server)
