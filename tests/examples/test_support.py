"""The demo's support agent."""

import pytest

from tests.support.spans import collected
from wavetrail import RunFailed
from wavetrail.examples.chat_stand_in import USER, stand_in_chat
from wavetrail.examples.demo import demo_chat
from wavetrail.examples.support import SYSTEM_PROMPT, TOOLS, chat


@pytest.fixture(autouse=True)
def _spans():
    with collected():
        yield


def test_three_turns_are_one_session_with_a_mended_tool_call_and_a_cost():
    first, _, last = turns = demo_chat()

    assert first.session
    assert [(run.session, run.user, run.findings) for run in turns] == [(first.session, USER, [])] * 3
    assert [(call.name, bool(call.error)) for call in first.calls if call.kind == "tool"] == [
        ("list_orders", False),
        ("track_parcel", True),
        ("get_order", False),
        ("track_parcel", False),
    ]
    assert {call.name for run in turns for call in run.calls if call.kind == "tool"} == set(TOOLS)
    assert all(run.usage.cost > 0 and 0 < run.usage.cached_tokens < run.usage.input_tokens for run in turns)
    assert [message.text for message in last.conversation if message.role == "system"] == [SYSTEM_PROMPT]
    assert len(last.conversation) == len(last["messages"]) + 1


def test_the_agent_takes_any_model_that_answers_as_openai_does():
    def model(**request):
        choice = {"message": {"role": "assistant", "content": "Hello."}, "finish_reason": "stop"}
        return {"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 2}}

    [run] = chat(["Hi"], model, user="ann")

    assert (run.calls[0].reply.text, run.usage.input_tokens) == ("Hello.", 9)


def test_the_stand_in_refuses_other_questions():
    with pytest.raises(RunFailed, match="no reply to 'Hi'"):
        chat(["Hi"], stand_in_chat, user="ann")
