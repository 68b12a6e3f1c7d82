"""Each framework's messages read alike, in a prompt and in a recorded state."""

import random

import pytest
from anthropic.types import Message as AnthropicMessage
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    messages_to_dict,
)
from openai.types.chat import ChatCompletionMessage

from tests.support.calls import model_call, tool_request, user
from wavetrail import Graph, load
from wavetrail.agents.messages import as_message


def text(content):
    return {"type": "text", "content": content}


CALL = {"type": "tool_call", "id": "c1", "name": "tide", "arguments": {"port": "Brest"}}
RESULT = {"type": "tool_call_response", "id": "c1", "response": "At 6."}
THOUGHT = {"type": "reasoning", "content": "Hm."}
PNG = {"type": "blob", "modality": "image", "mime_type": "image/png", "content": "AAAA"}
PDF = {"type": "blob", "modality": "document", "mime_type": "application/pdf", "content": "AAAA"}
USE = {"type": "tool_use", "id": "c1", "name": "tide", "input": {"port": "Brest"}}
LANGCHAIN_CALL = {"id": "c1", "name": "tide", "args": {"port": "Brest"}}
THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "abc"}

SHAPES = {
    "OpenAI's text": (user("Hi"), "user", [text("Hi")]),
    "OpenAI's tool call": (tool_request("tide", "c1", port="Brest"), "assistant", [CALL]),
    "OpenAI's object": (ChatCompletionMessage(**tool_request("tide", "c1", port="Brest")), "assistant", [CALL]),
    "OpenAI's result": ({"role": "tool", "tool_call_id": "c1", "content": "At 6."}, "tool", [RESULT]),
    "OpenAI's refusal": ({"role": "assistant", "content": None, "refusal": "No."}, "assistant", [text("No.")]),
    "OpenAI's image": (
        user([{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]),
        "user",
        [PNG],
    ),
    "OpenAI's link": (
        user([{"type": "input_image", "image_url": "https://example.com/a.png"}]),
        "user",
        [{"type": "uri", "modality": "image", "uri": "https://example.com/a.png"}],
    ),
    "OpenAI's file": (
        user([{"type": "file", "file": {"file_data": "data:application/pdf;base64,AAAA"}}]),
        "user",
        [PDF],
    ),
    "a Responses call": (
        {"type": "function_call", "id": "fc", "call_id": "c1", "name": "tide", "arguments": '{"port": "Brest"}'},
        "assistant",
        [CALL],
    ),
    "a Responses result": ({"type": "function_call_output", "call_id": "c1", "output": "At 6."}, "tool", [RESULT]),
    "reasoning beside the content": (
        ChatCompletionMessage(role="assistant", content="Yes.", reasoning_content="Hm."),
        "assistant",
        [THOUGHT, text("Yes.")],
    ),
    "Anthropic's dict": ({"role": "assistant", "content": [THINKING, USE]}, "assistant", [THOUGHT, CALL]),
    "Anthropic's object": (
        AnthropicMessage(
            id="m",
            type="message",
            role="assistant",
            model="claude",
            content=[THINKING, USE],
            usage={"input_tokens": 1, "output_tokens": 1},
        ),
        "assistant",
        [THOUGHT, CALL],
    ),
    "Anthropic's document": (
        user([{"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "AAAA"}}]),
        "user",
        [PDF],
    ),
    "Gemini's": ({"role": "model", "parts": [{"text": "Hi"}]}, "assistant", [text("Hi")]),
    "LangChain's system": (SystemMessage("Hi"), "system", [text("Hi")]),
    "LangChain's pair": (("human", "Hi"), "user", [text("Hi")]),
    "LangChain's chunk": (AIMessageChunk("Hi"), "assistant", [text("Hi")]),
    "LangChain's dict": (messages_to_dict([HumanMessage("Hi")])[0], "user", [text("Hi")]),
    "LangChain's image": (HumanMessage([{"type": "image", "base64": "AAAA", "mime_type": "image/png"}]), "user", [PNG]),
    "LangChain's tool call": (AIMessage("", tool_calls=[LANGCHAIN_CALL]), "assistant", [CALL]),
    "LangChain's call, also a block": (AIMessage([USE], tool_calls=[LANGCHAIN_CALL]), "assistant", [CALL]),
    "LangChain's error": (
        ToolMessage("At 6.", tool_call_id="c1", status="error"),
        "tool",
        [RESULT | {"is_error": True}],
    ),
    "arguments that are no JSON": (
        AIMessage("", invalid_tool_calls=[{"id": "c1", "name": "tide", "args": '{"port', "error": None}]),
        "assistant",
        [CALL | {"arguments": '{"port'}],
    ),
    "a part of a new kind": (user([{"type": "smell"}]), "user", [{"type": "unknown", "content": {"type": "smell"}}]),
}


def conversation_of(state):
    return load(Graph().add_node("only", lambda _: state).run({}).id).conversation


@pytest.mark.parametrize(("given", "role", "parts"), SHAPES.values(), ids=SHAPES)
def test_a_message_reads_alike_live_and_recorded(given, role, parts):
    assert as_message(given) == {"role": role, "parts": parts}
    assert as_message(as_message(given)) == as_message(given)
    assert [message.to_json() for message in conversation_of({"chat": {"history": [given]}})] == [as_message(given)]


def test_anthropics_results_are_the_tools_in_a_conversation():
    result = {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "At 6."}]}

    said = conversation_of({"messages": [user([result, {"type": "text", "text": "Thanks."}])]})

    assert [(message.role, message.parts) for message in said] == [("tool", [RESULT]), ("user", [text("Thanks.")])]


@pytest.mark.parametrize(
    "value",
    [{"role": "admin", "content": "x"}, {"role": "user", "name": "Ana"}, ["user", "assistant"], {"type": "model"}],
)
def test_other_data_is_no_conversation(value):
    assert conversation_of({"value": value, "values": [value]}) == []


def test_a_message_of_an_unknown_shape_is_kept_as_it_is(spans):
    run = Graph().add_node("only", lambda _: model_call([{"speaker": 7}]) and None).run({})

    assert run.calls[0].messages[0].parts == [{"type": "unknown", "content": {"speaker": 7}}]


def garbled(chance, depth=0):
    """Some JSON that has the words of messages, in the wrong places."""
    words = [
        "user",
        "assistant",
        "tool",
        "text",
        "tool_use",
        "tool_result",
        "image",
        "reasoning",
        "blob",
        "TextMessage",
    ]
    names = ["role", "type", "content", "parts", "tool_calls", "function", "id", "name", "source", "text", "data"]
    kind = chance.random() if depth else 1
    if kind < 0.5 or depth > 3:
        return chance.choice([*words, None, 1, "", True])
    if kind < 0.7:
        return [garbled(chance, depth + 1) for _ in range(chance.randrange(3))]
    entries = {name: garbled(chance, depth + 1) for name in chance.sample(names, 4)}
    return entries | {chance.choice(["role", "type"]): chance.choice(words)}


@pytest.mark.parametrize("seed", range(10))
def test_garbled_messages_never_fail_a_run_or_its_reading(seed, spans):
    messages = [garbled(chance) for chance in [random.Random(seed)] for _ in range(300)]

    def talk(_):
        model_call(messages[:200])
        model_call(messages[100:])
        return {"messages": messages}

    run = Graph().add_node("talk", talk).run({"messages": messages[:50]})

    assert [len(call.to_json()["messages"]) for call in run.calls] == [200, 200]
    assert {type(message.text) for message in run.conversation} == {str}
