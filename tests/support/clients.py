"""The real `openai` and `anthropic` clients, and their instrumentors, for a `ChatServer`."""

import json
import os
from contextlib import contextmanager
from importlib import import_module
from unittest.mock import patch

from opentelemetry import trace

from wavetrail.otel.call_content import OPT_IN

INSTRUMENTORS = {
    "official": ("opentelemetry.instrumentation.genai.openai", "OpenAIInstrumentor"),
    "official-anthropic": ("opentelemetry.instrumentation.genai.anthropic", "AnthropicInstrumentor"),
    "openinference": ("openinference.instrumentation.openai", "OpenAIInstrumentor"),
    "openinference-langchain": ("openinference.instrumentation.langchain", "LangChainInstrumentor"),
    "openllmetry": ("opentelemetry.instrumentation.openai", "OpenAIInstrumentor"),
}
MODELS = {"completions": "gpt-4o", "responses": "gpt-4o", "messages": "claude-sonnet-4-5"}
SCHEMA = {"type": "object", "properties": {"port": {"type": "string"}}, "required": ["port"]}
TIDE = {"name": "tide", "description": "The next high tide.", "parameters": SCHEMA}


@contextmanager
def instrumented(*names, content=True):
    """Turns instrumentors on, for the tracer provider that is current."""
    from openai.resources import Embeddings
    from openai.resources.chat.completions import AsyncCompletions, Completions
    from openai.resources.responses import AsyncResponses, Responses

    classes = (Completions, AsyncCompletions, Responses, AsyncResponses, Embeddings)
    before = [(cls, name, vars(cls)[name]) for cls in classes for name in ("create", "parse") if name in vars(cls)]
    instrumentors = [getattr(import_module(module), cls)() for module, cls in map(INSTRUMENTORS.get, names)]
    with patch.dict(os.environ, {OPT_IN: "SPAN_ONLY"} if content else {}):
        for instrumentor in instrumentors:
            instrumentor.instrument(tracer_provider=trace.get_tracer_provider())
    try:
        yield
    finally:
        for instrumentor in reversed(instrumentors):
            instrumentor.uninstrument()
        for cls, name, method in before:  # OpenLLMetry leaves its wrappers in place.
            setattr(cls, name, method)
        if "openllmetry" in names:  # It remembers responses by their ids, which each server gives out anew.
            import_module("opentelemetry.instrumentation.openai.v1.responses_wrappers").responses.clear()


def method(server, api="completions", *, is_async=False, retries=0):
    """A client's method for making a request."""
    options = {"api_key": "none", "max_retries": retries}
    if api == "messages":
        import anthropic

        cls = anthropic.AsyncAnthropic if is_async else anthropic.Anthropic
        return cls(base_url=server.root, **options).messages.create
    import openai

    client = (openai.AsyncOpenAI if is_async else openai.OpenAI)(base_url=server.url, **options)
    return client.responses.create if api == "responses" else client.chat.completions.create


def say(server, text="Hi", **options):
    """The reply to one message."""
    return method(server, **options)(model="gpt-4o", messages=[{"role": "user", "content": text}]).choices[0].message


def request(api, *, stream=False):
    """A request with a system prompt, a question, a tool call, its result, and a tool on offer."""
    asked, arguments = {"role": "user", "content": "When?"}, {"port": "Brest"}
    call = {"name": "tide", "arguments": json.dumps(arguments)}
    if api == "messages":
        used = {"type": "tool_use", "id": "c1", "name": "tide", "input": arguments}
        result = {"type": "tool_result", "tool_use_id": "c1", "content": "At 6."}
        parts = {
            "max_tokens": 99,
            "system": "Be brief.",
            "messages": [asked, {"role": "assistant", "content": [used]}, {"role": "user", "content": [result]}],
            "tools": [{"name": "tide", "description": TIDE["description"], "input_schema": SCHEMA}],
        }
    elif api == "responses":
        result = {"type": "function_call_output", "call_id": "c1", "output": "At 6."}
        parts = {
            "instructions": "Be brief.",
            "input": [asked, {"type": "function_call", "call_id": "c1", **call}, result],
            "tools": [{"type": "function", **TIDE}],
        }
    else:
        used = {"role": "assistant", "tool_calls": [{"id": "c1", "type": "function", "function": call}]}
        result = {"role": "tool", "tool_call_id": "c1", "content": "At 6."}
        parts = {
            "messages": [{"role": "system", "content": "Be brief."}, asked, used, result],
            "tools": [{"type": "function", "function": TIDE}],
            **({"stream_options": {"include_usage": True}} if stream else {}),
        }
    return {"model": MODELS[api], "stream": stream, **parts}


def chat_model(server, api="completions", **options):
    """LangChain's model for an API."""
    options = {"model": MODELS[api], "api_key": "none", "max_retries": 0} | options
    if api == "messages":
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(base_url=server.root, **options)
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(base_url=server.url, use_responses_api=api == "responses", stream_usage=True, **options)


def check_reply(call, exchange, *, with_reasoning=True):
    """Holds a recorded model call to what the server answered and billed."""
    reply, usage = exchange.reply, exchange.usage
    assert (call.name, call.error, call.reply.role, call.reply.text) == (
        MODELS[exchange.api],
        None,
        "assistant",
        reply.text,
    )
    assert [(p["id"], p["name"], p["arguments"]) for p in call.reply.of_type("tool_call")] == exchange.tool_calls
    assert call.finish_reason == ("length" if reply.cut else "tool_calls" if reply.tools else "stop")
    if with_reasoning and exchange.api != "completions":
        assert "".join(part["content"] for part in call.reply.of_type("reasoning")) == reply.reasoning
    assert {name: getattr(call.usage, name) for name in usage} == usage


def check_spent(run, server):
    """Holds a run's totals to all that the server billed."""
    counts = ("input_tokens", "output_tokens", "cached_tokens")
    assert [getattr(run.usage, count) for count in counts] == [*map(server.billed, counts)]
    assert sum(call.usage.input_tokens for call in run.calls) == server.billed()
    assert run.usage.model_calls == len(server.log)
