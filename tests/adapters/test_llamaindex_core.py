"""The conversation of a workflow that passes llama-index-core's own messages around comes from its state alone."""

import asyncio

from llama_index.core.base.llms.types import ToolCallBlock
from llama_index.core.llms import ChatMessage
from workflows import Context, Workflow, step
from workflows.events import Event, StartEvent, StopEvent

from tests.support.watching import said
from wavetrail import instrument, load

EXPECTED = ["user: When?", "assistant: Soon.", "user: Exactly?", "assistant: At noon."]


class Turn(Event):
    messages: list[ChatMessage]


def run(workflow):
    async def main():
        await instrument(workflow).run(question="When?")

    asyncio.run(main())
    return load("last")


def test_messages_in_events():
    class Chat(Workflow):
        @step
        async def begin(self, ev: StartEvent) -> Turn:
            return Turn(messages=[ChatMessage(ev.question)])

        @step
        async def answer(self, ev: Turn) -> Turn | StopEvent:
            if len(ev.messages) == 1:
                return Turn(messages=[*ev.messages, ChatMessage("Soon.", role="assistant"), ChatMessage("Exactly?")])
            return StopEvent(result=ChatMessage("At noon.", role="assistant"))

    assert said(run(Chat())) == EXPECTED


def test_messages_in_both_the_store_and_events():
    class Chat(Workflow):
        @step
        async def begin(self, ctx: Context, ev: StartEvent) -> Turn:
            messages = [ChatMessage(ev.question), ChatMessage("Soon.", role="assistant")]
            await ctx.store.set("history", messages)
            return Turn(messages=messages)

        @step
        async def answer(self, ctx: Context, ev: Turn) -> StopEvent:
            reply = ChatMessage("At noon.", role="assistant")
            await ctx.store.set("history", [*ev.messages, ChatMessage("Exactly?"), reply])
            return StopEvent(result=reply)

    assert said(run(Chat())) == EXPECTED


def test_a_tool_call_and_its_result():
    class Chat(Workflow):
        @step
        async def answer(self, ev: StartEvent) -> StopEvent:
            block = ToolCallBlock(tool_call_id="1", tool_name="search", tool_kwargs={"q": "tides"})
            result = ChatMessage("Noon.", role="tool", additional_kwargs={"tool_call_id": "1"})
            return StopEvent(result=[ChatMessage(role="assistant", blocks=[block]), result])

    asked, answered = run(Chat()).conversation
    assert asked.parts == [{"type": "tool_call", "id": "1", "name": "search", "arguments": {"q": "tides"}}]
    assert answered.parts == [{"type": "tool_call_response", "id": "1", "response": "Noon."}]
