"""An instrumented LangGraph workflow gives the same metrics as the engine."""

from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

import wavetrail
from tests.support.langgraph import looping
from tests.support.meters import measured


def test_steps_loops_and_tokens_are_measured_with_no_tracer_provider():
    usage = {"input_tokens": 5, "output_tokens": 2, "total_tokens": 7}
    model = GenericFakeChatModel(messages=iter([AIMessage("more", usage_metadata=usage) for _ in range(3)]))
    graph = looping(lambda state: {"log": [model.invoke("Go on.").content]}, until=lambda state: len(state["log"]) == 3)

    with measured() as meter:
        wavetrail.instrument(graph.compile()).invoke({"log": []})

    assert meter.steps() == {("work", "ok"): 3, ("check", "ok"): 3}
    assert meter.loops() == {("work", "exited"): 1}
    assert meter.tokens() == {("work", "input"): 15, ("work", "output"): 6}
    assert [*meter.by("run.duration", "wavetrail.source", part="count")] == [("langgraph",)]
