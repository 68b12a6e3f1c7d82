"""What the record of a LlamaIndex workflow says."""

import asyncio

import jsonpatch
import pytest
from workflows import Context, Workflow, step
from workflows.events import HumanResponseEvent, StartEvent, StopEvent

from tests.support import llamaindex_flows as flows
from tests.support.graphs import kinds, targets
from tests.support.llamaindex_flows import Done, Draft, Task, drive
from tests.support.watching import step_recorded
from wavetrail import Unchanged, WavetrailError, instrument, load, runs


def recorded(workflow, react=flows.answer, **given):
    drive(instrument(workflow), react, **given)
    run = load("last")
    patches = [op for each in run.steps for op in each.patch]
    assert jsonpatch.apply_patch(run.snapshot.input, patches) == run.snapshot.state
    return run


def test_a_loop_that_moves_only_in_its_events_is_recorded_and_is_no_stall():
    run = recorded(flows.Article(["a", "b", "c", "good"]), topic="tides")

    assert (run.snapshot.name, run.snapshot.source, run.status) == ("Article", "llamaindex", "completed")
    assert run.path == list(enumerate(["write", "review"] * 4, 1))
    assert targets(run) == [["review"], ["write"]] * 3 + [["review"], [None]]
    assert [edge.label for edge in run.snapshot.graph.edges if edge.source == "write"] == ["Draft"]
    assert [(loop.head, loop.laps, loop.reason) for loop in run.loops] == [("write", 4, "exited")]
    assert run.steps[2].patch == [{"op": "replace", "path": "/Draft.text", "value": "b"}]
    assert run.state == {"StartEvent.topic": "tides", "Draft.text": "good", "StopEvent.result": "good"}
    assert run.findings == []


@pytest.mark.parametrize(
    ("counted", "kind", "named"), [(False, "stalled_loop", "Draft.text"), (True, "idle_loop", "Feedback.attempts")]
)
def test_a_loop_that_repeats_its_events_gets_a_finding(counted, kind, named):
    (finding,) = recorded(flows.Article(["bad"] * 5 + ["good"], counted=counted)).findings

    assert finding.kind == kind
    assert named in finding.message


def test_converge_ends_a_stalled_run_with_its_last_state():
    workflow = flows.Article(["bad"] * 9, counted=True)
    result, streamed = drive(instrument(workflow, converge=Unchanged(ignore=["Feedback.attempts"])))

    run = load("last")
    assert result == run.state == {"Draft.text": "bad", "Feedback.attempts": 3}
    assert type(streamed[-1]) is StopEvent
    assert (workflow.laps, run.status, run.loops[0].reason, kinds(run)) == (3, "stopped", "converged", ["stalled_loop"])


def test_converge_leaves_a_moving_loop_alone():
    assert drive(instrument(flows.Article([*"abcde", "good"]), converge=Unchanged()))[0] == "good"


class Rounds(Workflow):
    """Of each round's three results, only the first can differ from the round before."""

    def __init__(self, firsts):
        super().__init__()
        self.firsts = firsts

    @step
    async def split(self, ev: StartEvent | Draft) -> list[Task]:
        return [Task(n=n) for n in range(3)]

    @step
    async def work(self, ev: Task) -> Done:
        return Done(n=self.firsts.pop() if ev.n == 0 else 0)

    @step
    async def join(self, done: list[Done]) -> Draft | StopEvent:
        return Draft(text="again") if self.firsts else StopEvent(result="end")


@pytest.mark.parametrize(("firsts", "status"), [([10, 20, 30, 40, 50, 60], "completed"), ([0] * 9, "stopped")])
def test_a_lap_is_judged_by_all_the_items_of_its_fan_out(firsts, status):
    drive(instrument(Rounds(firsts), converge=Unchanged()))

    assert (load("last").status, bool(load("last").findings)) == (status, status == "stopped")


def test_converge_is_refused_where_callers_expect_their_own_stop_event():
    class Report(StopEvent):
        pages: int

    class Reports(Workflow):
        @step
        async def make(self, ev: StartEvent) -> Report:
            return Report(pages=2)

    with pytest.raises(WavetrailError, match="expect a Report"):
        instrument(Reports(), converge=Unchanged())
    assert recorded(Reports()).state == {"Report.pages": 2}


def test_sent_events_fan_out_and_the_call_that_collects_the_last_follows_them_all():
    run = recorded(flows.Squares())

    squares = {at: each.item for at, each in enumerate(run.steps) if each.node == "square"}
    assert sorted(run.path) == [(1, "split"), *[(2, "square")] * 4, *[(3, "total")] * 4]
    assert sorted(squares.values()) == [0, 1, 2, 3]
    assert sorted(run.steps[-1].after) == [*squares]
    assert [edges for each, edges in zip(run.steps, targets(run), strict=True) if each.node == "total"] == [
        [],
        [],
        [],
        [None],
    ]
    assert (run.state["Task.n"], sorted(run.state["Done.n"])) == ([0, 1, 2, 3], [0, 1, 4, 9])
    assert (run.loops, run.findings) == ([], [])


@pytest.mark.parametrize(("count", "wave", "after"), [(3, 3, [1, 2, 3]), (0, 2, [0])])
def test_a_returned_list_fans_out_and_is_joined_once(count, wave, after):
    run = recorded(flows.Listed(), count=count)

    assert [(each.wave, sorted(each.after)) for each in run.steps if each.node == "total"] == [(wave, after)]


class Pair(Workflow):
    """Two parallel steps each `write`, and only then does either end."""

    def __init__(self, write):
        super().__init__()
        self.write, self.both = write, asyncio.Barrier(2)

    @step
    async def left(self, ctx: Context, ev: StartEvent) -> Task:
        await self.write(ctx.store, "left")
        await self.both.wait()
        return Task(n=1)

    @step
    async def right(self, ctx: Context, ev: StartEvent) -> Done:
        await self.write(ctx.store, "right")
        await self.both.wait()
        return Done(n=2)

    @step
    async def join(self, task: Task, done: Done) -> StopEvent:
        return StopEvent(result=task.n + done.n)


async def edit(store, name):
    async with store.edit_state() as state:
        state[name] = 1


@pytest.mark.parametrize("write", [edit, lambda store, name: store.set(f"{name}.deep", 1)])
def test_parallel_steps_each_get_their_own_changes_to_the_store(write):
    run = recorded(Pair(write))

    writes = {each.node: each.writes for each in run.steps}
    assert writes == {"left": ["left", "Task.n"], "right": ["right", "Done.n"], "join": ["StopEvent.result"]}
    assert (sorted(run.steps[-1].after), run.findings) == ([0, 1], [])


async def count(store, name):
    await store.set("n", await store.get("n", 0) + 1)


async def count_in_an_edit(store, name):
    async with store.edit_state() as state:
        state["n"] = state.get("n", 0) + 1


@pytest.mark.parametrize(
    ("write", "found"),
    [(lambda store, name: store.set("n", name), ["lost_write"]), (count, []), (count_in_an_edit, [])],
)
def test_only_a_blind_parallel_write_is_a_lost_write(write, found):
    class InTurn(Pair):
        @step
        async def right(self, ctx: Context, ev: StartEvent) -> Done:
            await self.both.wait()
            await step_recorded("left")
            await self.write(ctx.store, "right")
            return Done(n=2)

    assert kinds(recorded(InTurn(write))) == found


def test_a_typed_store_is_diffed_by_field():
    run = recorded(flows.Typed())

    assert run.snapshot.input == {"seen": []}
    assert run.steps[0].patch[0] == {"op": "add", "path": "/seen/-", "value": "x"}


def test_retries_are_attempts_of_one_step():
    (fetch,) = recorded(flows.Flaky(2)).steps

    assert (fetch.status, fetch.attempts, [e.message for e in fetch.errors]) == ("ok", 3, ["refused 1", "refused 2"])


def test_a_step_that_fails_for_good_fails_the_run():
    run = recorded(flows.Flaky(9))

    assert (run.status, run.error.node, run.error.type) == ("failed", "fetch", "ConnectionError")
    assert [(each.status, each.attempts, len(each.errors), each.edges) for each in run.steps] == [("error", 3, 3, [])]


def test_an_error_handler_follows_the_step_that_failed():
    run = recorded(flows.Rescued(9))

    assert (run.status, [each.status for each in run.steps]) == ("completed", ["error", "ok"])
    assert targets(run) == [["rescue"], [None]]


@pytest.mark.parametrize(
    ("timeout", "react", "status"), [(3600, flows.time_out, "failed"), (None, flows.cancel, "cancelled")]
)
def test_a_time_out_or_a_cancellation_keeps_what_the_running_step_had_written(timeout, react, status):
    run = recorded(flows.Hangs(timeout=timeout), react)

    assert (run.status, run.steps[0].status, run.state) == (status, "cancelled", {"began": True})
    assert (run.error and run.error.type) == ("WorkflowTimeoutError" if timeout else None)


def test_a_run_that_is_dropped_with_its_event_loop_is_cancelled():
    async def main():
        await anext(instrument(flows.Hangs()).run().stream_events())

    asyncio.run(main())

    assert load("last").status == "cancelled"


@pytest.mark.parametrize(("cls", "path"), [(flows.Waits, [(1, "approve")]), (flows.Asks, [(1, "ask"), (2, "act")])])
def test_a_persons_answer_is_recorded_and_waiting_for_it_is_no_error(cls, path):
    run = recorded(cls())

    assert (run.status, run.path, run.state["HumanResponseEvent.response"]) == ("completed", path, "yes")
    assert all(each.edges and not each.errors and each.attempts == 1 for each in run.steps)


@pytest.mark.parametrize("cls", [flows.Waits, flows.Asks])
def test_a_run_that_is_put_away_with_a_question_is_paused_and_goes_on_as_another(cls):
    workflow, saved = instrument(cls()), {}

    async def put_away(handler, event):
        if not saved:
            saved.update(handler.ctx.to_dict())
            await handler.cancel_run()

    async def resume():
        handler = workflow.run(ctx=Context.from_dict(workflow, saved))
        await handler.send_event(HumanResponseEvent(response="later"))
        return await handler

    drive(workflow, put_away)
    paused = load("last")
    assert (paused.status, [each.question["prefix"] for each in paused.questions]) == ("paused", ["Send it?"])
    assert asyncio.run(resume()) == "later"
    assert [each.status for each in runs()] == ["completed", "paused"]
    assert load("last").state["HumanResponseEvent.response"] == "later"


def test_streamed_events_are_counted_under_their_step():
    write = recorded(flows.Article(["good"])).steps[0]

    assert [(span.name, span.attributes) for span in write.spans] == [("stream Token", {"events": 4})]


def test_a_secret_in_an_event_is_masked():
    run = recorded(flows.Article(["good"]), api_key="hunter2-hunter2", password="swordfish-9")

    assert "StartEvent.api_key" in run.state
    assert not any(secret in str(run.to_json()) for secret in ("hunter2", "swordfish"))
