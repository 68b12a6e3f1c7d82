"""What is recorded of an AutoGen GraphFlow."""

import asyncio

import jsonpatch
import pytest
from autogen_agentchat.agents import SocietyOfMindAgent
from autogen_agentchat.conditions import MaxMessageTermination, TextMentionTermination
from autogen_agentchat.messages import TextMessage
from autogen_core import CancellationToken, SingleThreadedAgentRuntime
from autogen_ext.models.replay import ReplayChatCompletionClient
from opentelemetry import trace

from tests.support.autogen_flows import Says, diamond, flow, forever, review, searcher, streamer, stuck
from tests.support.graphs import targets
from tests.support.spans import collected
from tests.support.watching import step_recorded
from wavetrail import Unchanged, instrument, load, runs


@pytest.fixture(autouse=True)
def no_fault_is_logged(caplog):
    yield
    assert [record.message for record in caplog.get_records("call") if record.name == "wavetrail"] == []


def recorded(team, task="go", **options):
    asyncio.run(instrument(team, **options).run(task=task))
    return load("last")


def causes(run):
    return [(step.node, sorted(run.steps[at].node for at in step.after)) for step in run.steps]


def test_branches_share_a_wave_and_their_join_follows_both():
    run = recorded(diamond(), name="brief", tags={"team": "news"})

    assert (run.snapshot.name, run.snapshot.source, run.tags) == ("brief", "autogen", {"team": "news"})
    assert run.path == [(1, "plan"), (2, "left"), (2, "right"), (3, "join")]
    assert causes(run)[-1] == ("join", ["left", "right"])
    assert (run.status, run.findings) == ("completed", [])


def test_a_join_follows_branches_of_unequal_length():
    run = recorded(flow("abcd", "ab", "bc", "cd", "ad"))

    assert run.path[-1] == (4, "d")
    assert causes(run)[-1] == ("d", ["a", "c"])


def test_a_join_on_any_runs_for_each_arrival():
    first = {"activation_condition": "any"}
    run = recorded(flow("abc", "ab", ("a", "c", first), ("b", "c", first)))

    assert causes(run) == [("a", []), ("b", ["a"]), ("c", ["a"]), ("c", ["b"])]


def test_an_agent_that_two_groups_make_ready_has_two_steps_in_the_wave():
    groups = ("b", "d", {"activation_group": "one"}), ("c", "d", {"activation_group": "two"})
    run = recorded(flow("abcd", "ab", "ac", *groups))

    assert [(step.wave, step.node, step.status) for step in run.steps[3:]] == [(3, "d", "ok")] * 2


def test_the_diffs_add_up_to_the_thread_in_its_own_order():
    async def slowly(token):
        await step_recorded("right")
        return "late"

    result = asyncio.run(instrument(diamond(Says("left", slowly))).run(task="go"))

    run = load("last")
    state = jsonpatch.apply_patch(run.snapshot.input, [op for step in run.steps for op in step.patch])
    assert [message.source for message in result.messages] == ["user", "plan", "right", "left", "join"]
    assert state["messages"] == [{"source": m.source, "content": m.content, "type": m.type} for m in result.messages]
    assert state == run.state
    assert [len(step.patch) for step in run.steps] == [1] * 4


def test_a_loop_has_its_laps_its_conditions_and_the_edges_taken():
    run = recorded(review())

    assert [(loop.head, loop.laps, loop.reason) for loop in run.loops] == [("writer", 3, "exited")]
    assert targets(run) == [["critic"], ["writer"]] * 2 + [["critic"], ["publish"], []]
    assert [edge.label for edge in run.snapshot.graph.edges] == [
        "",
        "'APPROVE' not in message.content",
        "says 'APPROVE'",
    ]
    assert run.findings == []


def test_a_reply_that_meets_no_condition_is_a_dead_end():
    run = recorded(flow("abc", ("a", "b", {"condition": "yes"}), ("a", "c", {"condition": "no"})))

    assert [finding.kind for finding in run.findings] == ["dead_end"]


def test_a_run_that_a_termination_condition_ends_is_complete_and_the_next_goes_on_from_its_thread():
    async def twice():
        team = instrument(review(termination_condition=TextMentionTermination("two")))
        await team.run(task=[TextMessage(content="go", source="user")])
        first = load("last")
        await team.run()
        second = load("last")
        await team.reset()
        await team.run(task="afresh")
        return first, second, load("last")

    first, second, third = asyncio.run(twice())

    assert (first.status, first.findings) == ("completed", [])
    assert second.snapshot.input == first.state
    assert second.path == [(1, "critic"), (2, "writer"), (3, "critic"), (4, "publish")]
    assert [message["content"] for message in third.snapshot.input["messages"]] == ["afresh"]


def test_a_flow_that_has_already_run_can_be_instrumented():
    async def twice():
        await (team := diamond()).run(task="go")
        await instrument(team).run(task="again")

    asyncio.run(twice())

    assert (len(runs()), len(load("last").snapshot.input["messages"]), len(load("last").steps)) == (1, 6, 4)


def test_flows_that_run_at_once_keep_their_own_records():
    async def both():
        await asyncio.gather(
            instrument(diamond(), name="d").run(task="x"), instrument(review(), name="r").run(task="y")
        )

    asyncio.run(both())

    assert [len(load(runs(name=name)[0].id).steps) for name in "dr"] == [4, 7]


def test_a_flow_on_the_users_own_runtime_is_recorded():
    async def hosted():
        (runtime := SingleThreadedAgentRuntime()).start()
        await instrument(review(runtime=runtime)).run(task="go")
        await runtime.stop_when_idle()

    asyncio.run(hosted())

    assert (load("last").status, len(load("last").steps)) == ("completed", 7)


def test_model_and_tool_calls_are_under_their_step():
    run = recorded(flow([searcher(["broken"], "a"), streamer("b")], "ab"))

    model, tool = run.steps[0].spans
    assert (model.kind, model.input_tokens, model.output_tokens) == ("model", 10, 3)
    assert (tool.kind, tool.name, tool.error) == ("tool", "execute_tool search", "the index is down")
    assert [(span.kind, span.output_tokens) for span in run.steps[1].spans] == [("model", 4)]


def test_noted_calls_have_their_content():
    agent = searcher(["tides"], "a")
    agent._model_client._create_args = {"model": "gpt-4o"}  # As AutoGen's clients for OpenAI and Anthropic have it.

    model, tool = recorded(flow([agent, "b"], "ab")).calls

    assert (model.name, model.finish_reason) == ("gpt-4o", "tool_calls")
    assert model.reply.parts == [{"type": "tool_call", "id": "call-0", "name": "search", "arguments": {"q": "tides"}}]
    assert (tool.name, tool.call_id, tool.asked_by) == ("search", "call-0", model)
    assert (tool.arguments, tool.result) == ({"q": "tides"}, "no results")


def test_spans_nest_in_one_trace_and_no_call_counts_twice():
    agent = searcher(["tides"], "a")
    create = agent._model_client.create

    async def traced(*args, **options):
        with trace.get_tracer("client").start_as_current_span("llm", attributes={"gen_ai.usage.input_tokens": 10}):
            return await create(*args, **options)

    agent._model_client.create = traced
    with collected() as spans, spans.tracer.start_as_current_span("request"):
        run = recorded(flow([agent, "b"], "ab"))

    parents = spans.parents()
    assert parents["invoke_workflow GraphFlow"] == "request"
    assert parents["a"] == parents["b"] == "invoke_workflow GraphFlow"
    assert (parents["invoke_agent a"], parents["llm"]) == ("a", "invoke_agent a")
    assert spans["a"].attributes["wavetrail.next"] == ("b",)
    assert len({span.context.trace_id for span in spans}) == 1
    assert [(call.name, call.arguments) for call in run.calls] == [("llm", None), ("search", {"q": "tides"})]


def test_a_flow_inside_an_agent_is_a_run_of_its_own_below_that_step():
    society = SocietyOfMindAgent("a", instrument(diamond(), name="inner"), ReplayChatCompletionClient(["summary"]))
    recorded(flow([society, "b"], "ab"), name="outer")

    inner, outer = (load(runs(name=name)[0].id) for name in ("inner", "outer"))
    assert (outer.path, len(inner.steps)) == ([(1, "a"), (2, "b")], 4)
    assert (inner.trace_id, inner.snapshot.parent_span_id) == (outer.trace_id, outer.steps[0].span_id)


def test_a_secret_in_a_message_is_masked():
    run = recorded(diamond(), task="Use postgresql://app:hunter2hunter2@db/app")

    assert "hunter2" not in run.snapshot.model_dump_json()


def test_a_failure_has_the_agents_own_exception():
    with pytest.raises(RuntimeError, match="KeyError"):
        recorded(diamond(right=Says("right", KeyError("quota"))))

    run = load("last")
    assert (run.status, run.error.type, run.error.node) == ("failed", "KeyError", "right")
    assert [step.node for step in run.steps if step.status == "error"] == ["right"]


def test_of_two_failures_in_a_wave_the_record_names_the_one_that_the_caller_gets():
    with pytest.raises(RuntimeError, match=r"^KeyError"):
        recorded(diamond(Says("left", KeyError("first")), Says("right", OSError("second"))))

    assert (load("last").error.type, load("last").error.node) == ("KeyError", "left")


def test_a_condition_that_raises_fails_the_step_that_it_was_judging():
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        recorded(flow("ab", ("a", "b", {"condition": lambda message: 1 / 0})))

    assert (load("last").error.type, load("last").error.node) == ("ZeroDivisionError", "a")


def test_a_cancelled_run_keeps_the_steps_that_finished():
    async def cancel(token):
        asyncio.get_running_loop().call_soon(token.cancel)
        await forever(token)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(
            instrument(flow(["a", Says("b", cancel)], "ab")).run(task="go", cancellation_token=CancellationToken())
        )

    assert (load("last").status, [step.status for step in load("last").steps]) == ("cancelled", ["ok", "cancelled"])


def test_a_stream_that_is_closed_early_records_the_flow_to_its_end():
    async def peek():
        await anext(stream := instrument(diamond()).run_stream(task="go"))
        await stream.aclose()

    asyncio.run(peek())

    assert (load("last").status, len(load("last").steps)) == ("completed", 4)


@pytest.mark.parametrize("limit", [{}, {"max_turns": None, "termination_condition": MaxMessageTermination(13)}])
def test_a_conversation_that_repeats_up_to_its_limit_is_reported(limit):
    run = recorded(stuck(**limit))

    assert (run.status, run.loops[0].laps) == ("stopped", 6)
    assert sorted(finding.kind for finding in run.findings) == ["idle_loop", "lap_limit"]


def test_a_repeated_tool_call_is_named():
    run = recorded(review(searcher(["tides"] * 6), Says("critic", "no")))

    (idle,) = (finding for finding in run.findings if finding.kind == "idle_loop")
    assert 'search({"q": "tides"})' in idle.message


@pytest.mark.parametrize(
    ("writer", "converge", "laps", "reason"),
    [
        (lambda: Says("writer", "same"), Unchanged(), 3, "converged"),
        (lambda: searcher(["tides"] * 6), Unchanged(), 3, "converged"),
        (lambda: Says("writer", "this", "that"), Unchanged(), 5, "oscillating"),
        (lambda: Says("writer", *"abcdef"), Unchanged(watch="critic"), 3, "converged"),
        (lambda: Says("writer", *"abcdef"), lambda before, after: len(after["messages"]) > 4, 2, "converged"),
    ],
)
def test_converge_stops_a_conversation_as_a_termination_condition_would(writer, converge, laps, reason):
    result = asyncio.run(instrument(review(writer(), Says("critic", "no")), converge=converge).run(task="go"))

    run = load("last")
    assert result.stop_reason == f"Wavetrail stopped the loop at writer: {reason}."
    assert (run.status, run.loops[0].laps, run.loops[0].reason) == ("stopped", laps, reason)
    assert [finding.kind for finding in run.findings] == ["stalled_loop"]
    assert len(result.messages) == len(run.state["messages"])


def test_different_tool_calls_with_the_same_answer_are_progress():
    run = recorded(review(searcher("abcde"), Says("critic", *["no"] * 4, "APPROVE")), converge=Unchanged())

    assert (run.status, run.loops[0].laps, run.findings) == ("completed", 5, [])


def test_a_flow_that_was_stopped_can_go_on():
    async def twice():
        team = instrument(review(Says("writer", "same"), Says("critic", *["no"] * 3, "APPROVE")), converge=Unchanged())
        await team.run(task="go")
        return await team.run(task="Be kinder.")

    assert [message.source for message in asyncio.run(twice()).messages] == ["user", "writer", "critic", "publish"]


def test_a_mistake_in_converge_reaches_the_caller():
    with pytest.raises(RuntimeError, match="KeyError: 'draft'"):
        recorded(stuck(), converge=lambda before, after: after["draft"])

    assert load("last").status == "failed"
