"""The estimate of what filled a context, and the size of a chat's JSON for the viewer."""

import json

import pytest

from tests.dashboard.conversations import chat_graph, long_chat, one_step, tide_agent
from tests.support.calls import model_call, system, tool_request, user
from wavetrail.insight.context import context_use
from wavetrail.insight.prompts import prompt_changes
from wavetrail.insight.replay import replay
from wavetrail.insight.run_view import RunView

pytestmark = pytest.mark.usefixtures("spans")


def uses(run):
    view = RunView(run.snapshot)
    return [*context_use(view.calls, view.earlier_calls).values()]


def use_of(prompt, **options):
    [use] = uses(one_step(lambda _: model_call(prompt, **options) and None))
    return use


def test_reported_tokens_are_shared_out_by_size():
    result = {"type": "tool_result", "tool_use_id": "c", "content": "r" * 40_000}
    prompt = [system("s" * 10_000), user("u" * 30_000), tool_request("t", "c"), user([result])]

    use = use_of(prompt, tools=[{"name": "t", "description": "d" * 20_000}], tokens=(100, 1))

    assert (use.split, use.is_reported) == ((10, 20, 30, 40), True)
    assert use.largest[:3] == [(3, 40), (1, 30), (0, 10)]


def test_a_prompt_that_grows_is_measured_as_it_would_be_alone():
    view = RunView(tide_agent().snapshot)

    found = context_use(view.calls, view.earlier_calls)

    assert found == context_use(view.calls, {})
    assert [sum(use.split) for use in found.values()] == [400, 800, 1200]


def test_an_image_does_not_count_by_its_bytes():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "AAAA" * 100_000}}

    assert use_of([system("s" * 4000), user([image])]).split == (50, 0, 50, 0)


def test_a_call_that_reports_no_tokens_is_estimated_and_says_so():
    use = use_of([user("four" * 996)], tokens=None)

    assert (use.tokens, use.is_reported) == (1000, False)


@pytest.mark.parametrize("options", [{}, {"window": 21}, {"judged": True}], ids=str)
def test_the_json_grows_with_the_chat_and_not_with_its_square(options):
    short, long = (len(json.dumps(replay(long_chat(turns, **options).snapshot)["chat"])) for turns in (40, 160))

    assert long < 4.2 * short


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("seen", [1, 2, 6, 100])
def test_a_judge_that_reads_the_latest_messages_leaves_the_agents_thread_alone(nodes, seen):
    history = []

    def answer(_):
        history.append(user(f"Question {len(history)}"))
        history.append(model_call([system("Answer."), *history], f"Answer {len(history)}"))

    def judge(_):
        model_call([system("Judge."), *history[-seen:]], f"Verdict {len(history)}")
        return {"judged": len(history)}

    graph = chat_graph().add_node("answer", answer if nodes == 2 else lambda state: answer(state) or judge(state))
    graph = graph.add_node("next", judge if nodes == 2 else lambda _: None).add_edge("answer", "next")
    graph = graph.add_edge("next", "answer", cond=lambda _: len(history) < 16).set_loop("answer", max_laps=8)
    view = RunView(graph.run({"messages": []}, store="off").snapshot)

    said = [each.message.text for each in view.conversation if each.message.role != "system"]
    assert said == [text for n in range(0, 16, 2) for text in (f"Question {n}", f"Answer {n + 1}", f"Verdict {n + 2}")]
    changes = [change for call in view.calls[2::2] for change in prompt_changes(view.earlier_calls[call], call)]
    assert sum(change.kind == "added" for change in changes) <= 14
