"""With real clients under each instrumentor, `run.calls` is what the server logged."""

import random
from unittest.mock import patch

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanLimits

from tests.support.chat import Reply
from tests.support.clients import TIDE, check_reply, check_spent, instrumented, method, request, say
from tests.support.spans import collected
from wavetrail import Graph, load
from wavetrail.agents.conventions import USAGE_NAMES
from wavetrail.otel import inner
from wavetrail.otel.own_provider import OwnProvider

PAIRS = [
    *[(name, api) for name in ("official", "openinference") for api in ("completions", "responses")],
    ("openllmetry", "completions"),
    ("official-anthropic", "messages"),
]
RICH = Reply("Let me look.", [("tide", {"port": "Cork"})], "Cork is next", (1000, 100), cached=400, cache_write=50)
# gpt-4o costs $2.50, $1.25 cached and $10 out a million. Sonnet costs $3, $0.30 cached, $3.75 to cache and $15 out.
COSTS = {"completions": 0.003, "responses": 0.003, "messages": (550 * 3 + 400 * 0.3 + 50 * 3.75 + 100 * 15) / 1e6}


def in_a_step(node):
    return load(Graph("one").add_node("only", node).run({}).id)


def asking(server, api, way):
    given = request(api, stream="stream" in way)

    def node(_):
        answer = method(server, api)(**given)
        for _ in answer if given["stream"] else ():
            pass

    async def async_node(_):
        answer = await method(server, api, is_async=True)(**given)
        if given["stream"]:
            async for _ in answer:
                pass

    return async_node if "async" in way else node


@pytest.mark.parametrize("way", ["plain", "stream", "async", "async stream"])
@pytest.mark.parametrize(("instrumentor", "api"), PAIRS)
def test_a_call_is_what_the_server_logged(spans, server, instrumentor, api, way):
    server.script = [RICH]
    if (instrumentor, api) == ("openllmetry", "completions") and "stream" in way:  # It leaves the reasoning out.
        server.script = [Reply(RICH.text, RICH.tools, tokens=RICH.tokens, cached=400)]
    with instrumented(instrumentor):
        run = in_a_step(asking(server, api, way))

    [call], [exchange] = run.calls, server.log
    check_reply(call, exchange)
    assert [message.role for message in call.messages[:3]] == ["system", "user", "assistant"]
    assert [message.parts for message in call.messages] == [
        [{"type": "text", "content": "Be brief."}],
        [{"type": "text", "content": "When?"}],
        [{"type": "tool_call", "id": "c1", "name": "tide", "arguments": {"port": "Brest"}}],
        [{"type": "tool_call_response", "id": "c1", "response": "At 6."}],
    ]
    assert call.tools == [{"type": "function", **TIDE}]
    assert (call.span["response_id"], run.usage.cost) == (exchange.id, pytest.approx(COSTS[api]))


@pytest.mark.parametrize("way", ["plain", "stream", "async", "async stream"])
def test_openllmetry_gives_the_usage_and_the_text_of_a_response(spans, server, way):
    """Its spans of this API have the wrong ids for tool calls, so less is checked than of the others."""
    server.script = [RICH]
    with instrumented("openllmetry"):
        run = in_a_step(asking(server, "responses", way))

    check_spent(run, server)
    assert (run.calls[0].messages[0].text, run.calls[0].reply.text) == ("Be brief.", RICH.text)


@pytest.mark.parametrize(("instrumentor", "api"), PAIRS)
def test_a_reply_that_was_cut_ends_on_length(spans, server, instrumentor, api):
    server.script = [Reply("High tide is", cut=True)]
    with instrumented(instrumentor):
        check_reply(*in_a_step(asking(server, api, "plain")).calls, *server.log)


@pytest.mark.parametrize(("instrumentor", "api"), PAIRS)
def test_a_refused_call_has_its_error_and_costs_nothing(spans, server, instrumentor, api):
    def node(state):
        with pytest.raises(Exception, match="Refused"):
            asking(server, api, "plain")(state)

    server.script = [400]
    with instrumented(instrumentor):
        [call] = in_a_step(node).calls

    assert "Refused" in call.error
    assert call.usage.cost == 0


@pytest.mark.parametrize(("instrumentor", "api"), PAIRS)
def test_a_clients_own_retries_are_one_call(spans, server, instrumentor, api):
    server.script = [429, 500, RICH]
    with instrumented(instrumentor):
        run = in_a_step(lambda _: method(server, api, retries=2)(**request(api)) and None)

    check_reply(*run.calls, server.log[2])


def test_anthropics_client_needs_no_instrumentor_for_its_usage(spans, server):
    server.script = [RICH]
    run = in_a_step(asking(server, "messages", "plain"))

    check_spent(run, server)
    assert (run.calls[0].messages, run.calls[0].finish_reason) == ([], "tool_calls")


@pytest.mark.parametrize("way", ["plain", "stream"])
def test_three_instrumentors_of_one_client_give_one_call(spans, server, way):
    server.script = [RICH]
    with instrumented("official", "openinference", "openllmetry"):
        check_reply(*in_a_step(asking(server, "completions", way)).calls, *server.log)


def test_recording_puts_no_content_on_the_clients_spans(spans, server):
    with instrumented("official", content=False):
        run = in_a_step(lambda _: say(server, "seaweed") and None)

    check_spent(run, server)
    assert "seaweed" not in spans.text()


LONG_CHAT = [{"role": ("user", "assistant")[at % 2], "content": f"Line {at}."} for at in range(201)]


def long_chat(server):
    with instrumented("openinference"):
        return in_a_step(lambda _: method(server)(model="gpt-4o", messages=LONG_CHAT) and None)


def test_a_call_is_whole_although_the_sdk_drops_attributes(spans, server):
    server.script = [RICH]
    [call] = long_chat(server).calls

    assert spans["ChatCompletion"].dropped_attributes
    assert [message.text for message in call.messages] == [message["content"] for message in LONG_CHAT]
    check_reply(call, *server.log)


def flattened_chat(_):
    with trace.get_tracer("client").start_as_current_span("chat") as span:
        for at, message in enumerate(LONG_CHAT):
            span.set_attributes({f"llm.input_messages.{at}.message.{name}": part for name, part in message.items()})
        span.set_attribute("openinference.span.kind", "LLM")


def test_a_flattened_prompt_is_whole_under_wavetrails_provider():
    with patch.object(trace, "get_tracer_provider", return_value=(provider := OwnProvider(None))):
        [call] = in_a_step(flattened_chat).calls
    provider.shutdown()

    assert [message.text for message in call.messages] == [message["content"] for message in LONG_CHAT]


def test_a_prompt_that_lost_messages_says_so(spans):
    [call] = in_a_step(flattened_chat).calls

    assert (call.messages[0].role, len(call.messages)) == ("unknown", 65)
    assert "missing" in call.messages[0].text


@pytest.mark.parametrize("instrumentor", ["official", "openinference"])
def test_a_prompt_that_was_shortened_says_so(server, instrumentor):
    with collected(span_limits=SpanLimits(max_span_attribute_length=60)), instrumented(instrumentor):
        run = in_a_step(lambda _: say(server, "word " * 50) and None)

    assert "missing" in run.calls[0].messages[0].text
    check_spent(run, server)


def test_attributes_of_any_shape_fail_nothing_and_lose_no_tokens(spans, caplog):
    names = [*sorted(USAGE_NAMES - {"gen_ai.operation.name", "wavetrail.from_cache"}), "input.value", "output.value"]
    names = [name for name in names if "token" not in name]
    names += [f"gen_ai.{name}" for name in ("input.messages", "output.messages", "system_instructions", "prompt.0")]
    names += ["gen_ai.tool.definitions", "llm.tools.0.tool", "llm.input_messages.0.message", "llm.input_messages.².x"]
    names += ["llm.output_messages.0.message.contents.0.message_content", "gen_ai.completion.0.tool_calls.0.tool_call"]
    texts = ["", "[", "[null]", "[[1]]", '{"role": 1}', '[{"role": "user", "parts": [{"type": []}, 7]}]', "\ud800"]
    texts += ['{"model": 1, "messages": [{"role": "user", "content": {}}], "tools": 3}', "[" * 900 + "]" * 900]
    values, chance = [*texts, 7, 2**70, 1.5, float("nan"), True, b"\xff", (1, 2), ("a",)], random.Random(0)

    def node(_):
        for _ in range(300):
            odd = {name: chance.choice(values) for name in chance.sample(names, 6)}
            known = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 1}
            spans.tracer.start_span("chat", attributes=odd | known).end()

    run = in_a_step(node)

    assert run.usage.input_tokens == len([call.to_json() for call in run.calls]) == 300
    assert not [record for record in caplog.records if record.name == "wavetrail"]


def test_a_fault_in_reading_a_span_does_not_reach_the_call(spans, server, monkeypatch, caplog):
    monkeypatch.setattr(inner, "read_span", lambda *_, **__: 1 / 0)
    with instrumented("official"):
        run = in_a_step(lambda _: {"replies": [say(server).content, say(server).content]})

    assert run["replies"] == ["Done.", "Done."]
    assert caplog.text.count("could not be recorded (ZeroDivisionError)") == 1
