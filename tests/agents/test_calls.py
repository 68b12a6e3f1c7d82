"""`run.calls`, `run.conversation` and `run.usage`, for calls that spans report."""

import json
import operator
import random

import pytest
from genai_prices import data

from tests.support.calls import model_call, system, tool_call, tool_request, user
from wavetrail import END, Graph, Retry, RunFailed, WavetrailError, ask, configure, load, runs
from wavetrail.agents.prices import TIERS, priced, spending
from wavetrail.agents.usage import Usage
from wavetrail.insight.prompts import prompt_changes
from wavetrail.insight.run_view import RunView

pytestmark = pytest.mark.usefixtures("spans")

TOOLS = [{"type": "function", "name": "login", "parameters": {"properties": {"password": {"type": "string"}}}}]


def agent(replies, tool=lambda port: f"High tide at {port} is at 6."):
    replies = iter(replies)

    def model(state):
        return {"messages": [model_call([system("Be brief."), *state["messages"]], next(replies), tools=TOOLS)]}

    return (
        Graph("agent", reducers={"messages": operator.add})
        .add_node("model", model)
        .add_node("tools", lambda state: {"messages": [tool_call(state["messages"][-1], tool)]})
        .add_edge("model", "tools", cond=lambda state: "tool_calls" in state["messages"][-1])
        .add_edge("model", END, cond=lambda state: "tool_calls" not in state["messages"][-1])
        .add_edge("tools", "model")
    )


def tide_run(**options):
    return agent([tool_request("tide", "c1", port="Brest"), "At 6."], **options).run({"messages": [user("When?")]})


def one_node(fn, **options):
    return Graph("one").add_node("only", fn, **options)


def said(run):
    return [(message.role, message.text) for message in run.conversation]


def test_calls_have_all_that_was_sent_and_got():
    first, tool, second = load(tide_run().id).calls

    assert [(call.kind, call.name, call.step) for call in (first, tool, second)] == [
        ("model", "gpt-4o", 0),
        ("tool", "tide", 1),
        ("model", "gpt-4o", 2),
    ]
    assert [message.role for message in second.messages] == ["system", "user", "assistant", "tool"]
    assert (first.tools, first.finish_reason, second.reply.text) == (TOOLS, "tool_calls", "At 6.")
    assert (tool.arguments, tool.result, tool.asked_by) == ({"port": "Brest"}, "High tide at Brest is at 6.", first)


def test_the_conversation_has_each_message_once():
    assert said(tide_run()) == [
        ("system", "Be brief."),
        ("user", "When?"),
        ("assistant", ""),
        ("tool", ""),
        ("assistant", "At 6."),
    ]


def test_a_failed_tool_is_marked_in_the_conversation():
    run = tide_run(tool=lambda port: 1 / 0)

    assert "ZeroDivisionError" in run.calls[1].error
    assert run.conversation[3].parts == [
        {"type": "tool_call_response", "id": "c1", "response": "Error: division by zero", "is_error": True}
    ]


def test_usage_is_priced_alike_on_a_call_a_run_and_a_summary():
    cached = {"gen_ai.usage.cache_read.input_tokens": 400}
    run = one_node(lambda _: {"reply": model_call([user("Hi")], tokens=(1000, 100), **cached)}).run({})

    assert run.usage == run.calls[0].usage == runs()[0].summary.usage
    assert (run.usage.input_tokens, run.usage.cached_tokens, run.usage.cost) == (1000, 400, pytest.approx(0.003))


def test_short_prompts_are_not_priced_as_one_long_one():
    calls = [{"kind": "model", "model": "gemini-2.5-pro", "input_tokens": n} for n in (150_000, 150_000, 250_000)]
    january_2026 = 1_768_000_000 * 10**9

    usage = Usage.total(priced(spent, january_2026) for spent in spending(calls, {}))

    assert usage.cost == pytest.approx(0.3 * 1.25 + 0.25 * 2.5)


def test_every_tier_of_the_price_library_is_known():
    listed = [model.prices for provider in data.providers for model in provider.models]
    prices = [each.prices for one in listed if isinstance(one, list) for each in one]
    prices += [one for one in listed if not isinstance(one, list)]
    starts = {tier.start for price in prices for rate in vars(price).values() for tier in getattr(rate, "tiers", ())}
    assert {200_000} <= starts <= set(TIERS)


@pytest.mark.parametrize("options", [{"model": "my-model"}, {"tokens": None}])
def test_a_cost_that_is_not_known_is_not_zero(options):
    run = one_node(lambda _: {"replies": [model_call([user("Hi")]), model_call([user("Hi")], **options)]}).run({})

    assert (run.usage.cost, run.calls[1].usage.cost) == (None, None)
    assert run.usage.known_cost == run.calls[0].usage.cost > 0


def test_own_prices_stay_with_the_run():
    configure(prices={"my-model": {"input": 1, "output": 20}})
    run = one_node(lambda _: {"reply": model_call([user("Hi")], model="my-model")}).run({})
    configure(prices={})

    assert load(run.id).usage.cost == load(run.id).calls[0].usage.cost == pytest.approx(0.0003)


@pytest.mark.parametrize("prices", [[1], {"m": 1}, {"m": {"input": 1}}, {"m": {"input": 1, "output": -1}}])
def test_a_wrong_price_is_refused(prices):
    with pytest.raises(WavetrailError, match="price"):
        configure(prices=prices)


def test_prompts_can_be_left_out():
    configure(prompts=False)
    run = one_node(lambda _: model_call([system("The plan is Z.")], "Quite so.") and None).run({})

    assert (run.calls[0].messages, run.calls[0].reply, run.usage.input_tokens) == ([], None, 100)
    assert b"plan" not in run.to_json()
    assert b"Quite" not in run.to_json()


def test_a_secret_that_is_learnt_late_leaves_the_prompts():
    secret = "Zq8" + "x7Lm2Pw9Rt4Vb6"
    graph = one_node(lambda _: model_call([user(f"Try {secret} now")]) and None)
    run = graph.add_node("learn", lambda _: {"api_key": secret}).add_edge("only", "learn").run({})

    assert run.calls[0].messages[0].text == run.summary.preview == "Try [masked:1] now"
    assert secret.encode() not in run.to_json()


def test_a_call_that_two_instrumentations_saw_counts_once(spans):
    def nested(_):
        attributes = {"openinference.span.kind": "LLM", "llm.model_name": "gpt-4o", "llm.token_count.prompt": 100}
        with spans.tracer.start_as_current_span("outer", attributes=attributes):
            model_call([user("Hi")])
        beside = spans.tracer.start_span("beside", attributes=attributes)
        model_call([user("Hi again")])
        beside.end()

    run = one_node(nested).run({})

    assert [call.messages[0].text for call in run.calls] == ["Hi", "Hi again"]
    assert run.usage.input_tokens == 200


def test_the_calls_of_a_retried_subgraph_all_count():
    attempts = iter([0, 0, 1])
    inner = Graph().add_node("ask", lambda _: {"reply": model_call([user("Hi")])})
    inner.add_node("check", lambda _: {"ok": 1 / next(attempts)}).add_edge("ask", "check")

    run = one_node(inner, retry=Retry(attempts=3, backoff=0)).run({})

    assert (run.usage.input_tokens, [call.step for call in run.calls]) == (300, [0, 0, 0])


def test_calls_before_a_failure_and_a_question_count_after_resuming():
    attempts = iter([0, 1, 1])

    def wary(_):
        model_call([user("Hi")])
        return {"ok": 1 / next(attempts) and ask("Go on?")}

    graph = Graph().add_node("start", lambda _: {"a": model_call([user("Start")])}).add_node("wary", wary)
    graph.add_node("beside", lambda _: {"b": model_call([user("Beside")])})
    graph.add_edge("start", "wary").add_edge("start", "beside")
    with pytest.raises(RunFailed) as failure:
        graph.run({})
    paused = graph.resume(failure.value.run.id)
    run = graph.resume(paused.id, answers={paused.questions[0].id: True})

    assert sorted(call.messages[0].text for call in run.calls) == ["Beside", "Hi", "Hi", "Hi", "Start"]
    assert run.usage.input_tokens == 500


def chat(turns, prompt):
    """A run in which the user says one of a few things in each turn. `prompt` makes a prompt of the history."""
    sent, chance = [], random.Random(turns)

    def turn(state):
        asked = user(chance.choice(["Yes.", "No.", f"Tell me of {chance.randbytes(250).hex(' ', 3)}"]))
        sent.append(prompt([*state["messages"], asked]))
        return {"messages": [asked, model_call(sent[-1], chance.randbytes(1000).hex(" ", 3))]}

    graph = Graph(reducers={"messages": operator.add}).add_node("turn", turn)
    graph.add_edge("turn", "turn", cond=lambda state: len(state["messages"]) < 2 * turns).set_loop("turn", max_laps=999)
    return graph.run({"messages": []}), sent


PROMPTS = {
    "whole": lambda history: [system("Be brief."), *history],
    "a window": lambda history: [system("Be brief."), *history[-5:]],
    "a system prompt that changes": lambda history: [system(f"Turn {len(history)}."), *history],
}


@pytest.mark.parametrize("prompt", PROMPTS.values(), ids=PROMPTS)
def test_a_chat_is_recorded_whole_in_three_times_its_size(prompt):
    run, sent = chat(120, prompt)

    assert [[message.text for message in call.messages] for call in run.calls] == [
        [message["content"] for message in messages] for messages in sent
    ]
    assert said(run)[1:] == [(message["role"], message["content"]) for message in run["messages"]]
    assert len(run.to_json()) < 3 * len(json.dumps(run["messages"]))


def test_what_changed_between_two_prompts_is_told():
    def summarise(_):
        model_call([system("Monday."), user("One"), user("Two"), user("Three")])
        model_call([system("Tuesday."), user("So far: counting."), user("Three"), user("Four")])

    view = RunView(one_node(summarise).run({}).snapshot)
    first, second = view.calls

    assert view.earlier_calls == {second: first}
    assert prompt_changes(first, second) == [
        ("rewritten", 0, 0),
        ("dropped", 1, 1),
        ("dropped", 1, 2),
        ("added", 1, None),
        ("added", 3, None),
    ]


def test_a_subgraph_adds_to_the_conversation_once():
    inner = agent([tool_request("tide", "c1", port="Brest"), "When?"])
    run = Graph(reducers={"messages": operator.add}).add_node("expert", inner).run({"messages": [user("When?")]})

    assert [role for role, _ in said(run)] == ["user", "system", "assistant", "tool", "assistant"]
    assert [each.agent for each in RunView(run.snapshot).conversation[:2]] == [(), ("expert",)]


@pytest.mark.parametrize(
    "damage",
    [
        lambda record: record["payloads"].clear(),
        lambda record: record["steps"][0]["spans"][0].update(prompt=0),
        lambda record: record["payloads"].append({"$type": "copy", "$value": "/nowhere"}),
    ],
)
def test_damaged_payloads_are_refused(damage, tmp_path):
    damage(record := json.loads(tide_run().to_json()))
    (tmp_path / "run.json").write_text(json.dumps(record))

    with pytest.raises(WavetrailError, match=r"damaged snapshot.*payload"):
        load(tmp_path / "run.json")


def test_an_odd_message_in_the_input_does_not_fail_the_run():
    odd = {"role": "tool", "content": [{"block_type": "blob"}]}

    assert one_node(lambda _: None).run({"messages": [user("Hi"), odd]}).summary.preview == "Hi"
