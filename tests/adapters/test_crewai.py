"""A CrewAI Flow's methods, routes, loops and failures are recorded."""

import asyncio
import threading

import pytest
from crewai.flow import Flow, and_, listen, or_, router, start
from crewai.flow.persistence import SQLiteFlowPersistence

from tests.support.crewai_flows import Approval, Broken, Diamond, Essay, Stuck
from tests.support.graphs import kinds
from wavetrail import Unchanged, instrument, load


def taken(run):
    edges = run.snapshot.graph.edges
    return [(step.node, edges[at].label, edges[at].target) for step in run.steps for at in step.edges]


def causes(run):
    return {step.node: [run.steps[at].node for at in step.after] for step in run.steps}


def kickoff(flow):
    return flow.kickoff({"topic": "tides"})


def test_a_loop_through_a_router_has_its_laps_routes_and_diffs():
    kickoff(instrument(Essay(), tags={"team": "a"}))

    run = load("last")
    assert (run.name, run.snapshot.source, run.status, kinds(run)) == ("Essay", "crewai", "completed", [])
    assert (run.snapshot.input["topic"], run.snapshot.tags) == ("tides", {"team": "a"})
    assert run.path == list(enumerate(["plan", *["write", "review"] * 3, "publish"], 1))
    assert [(loop.head, loop.laps, loop.reason) for loop in run.loops] == [("write", 3, "exited")]
    assert [edge[1:] for edge in taken(run) if edge[0] == "review"] == [*[("again", "write")] * 2, ("good", "publish")]
    assert run.steps[0].patch == [{"op": "replace", "path": "/topic", "value": "Tides"}]
    assert run.steps[3].patch == [{"op": "add", "path": "/notes/-", "value": {"on": "b"}}]


def test_an_and_follows_from_all_of_its_branches():
    kickoff(instrument(Diamond()))

    run = load("last")
    assert sorted(run.path) == [(1, "split"), (2, "left"), (2, "right"), (3, "after_left"), (3, "join")]
    assert causes(run)["join"] == ["left", "right"]
    assert [step.writes for step in run.steps[:2]] == [["scratch"], ["left"]]
    assert run.steps[-1].patch == [{"op": "remove", "path": "/scratch"}]
    assert kinds(run) == []


def test_an_or_follows_only_from_what_triggered_it():
    class Either(Flow):
        @start()
        def a(self): ...

        @listen(a)
        def b(self): ...

        @listen(or_(and_(a, "never"), b))
        def c(self): ...

    instrument(Either()).kickoff()

    assert taken(load("last")) == [("a", "", "b"), ("b", "", "c")]


def test_the_losers_of_a_race_are_cancelled_or_failed_and_the_run_completes():
    class Race(Flow):
        @start()
        def go(self): ...

        @listen(go)
        async def faulty(self):
            raise OSError("down")

        @listen(go)
        async def fast(self): ...

        @listen(go)
        async def slow(self):
            await asyncio.Event().wait()

        @listen(or_(faulty, fast, slow))
        def first(self): ...

    instrument(Race()).kickoff()

    run = load("last")
    assert (run.status, causes(run)["first"]) == ("completed", ["fast"])
    assert {step.node: step.status for step in run.steps if step.status != "ok"} == {
        "faulty": "error",
        "slow": "cancelled",
    }


def test_a_label_that_nobody_listens_to_is_a_route_to_the_end():
    class Gate(Flow):
        @start()
        def knock(self): ...

        @router(knock)
        def answer(self):
            return "closed"

    instrument(Gate()).kickoff()

    assert taken(load("last"))[-1] == ("answer", "closed", None)


def test_a_state_that_another_thread_keeps_editing_is_recorded_whole(caplog):
    done = threading.Event()

    class Busy(Flow):
        @start()
        def churn(self):
            self.state.update(items=[], index={})
            while not done.is_set() and len(self.state["items"]) < 200_000:
                self.state["items"].append(number := len(self.state["items"]))
                self.state["index"][str(number)] = [number]

        @start()
        def one(self): ...

        @listen(one)
        def two(self):
            done.set()

    flow = instrument(Busy(suppress_flow_events=True))
    flow.kickoff()

    assert load("last").snapshot.state == flow.state
    assert not caplog.records


def test_a_failure_names_its_method_and_keeps_what_it_wrote():
    with pytest.raises(ValueError, match="cannot parse 7"):
        instrument(Broken()).kickoff()

    run = load("last")
    assert (run.status, run.error.node, run.error.type) == ("failed", "parse", "ValueError")
    assert [(step.status, step.writes) for step in run.steps] == [("ok", []), ("error", ["got"])]


def test_a_cancelled_kickoff_is_a_cancelled_run():
    class Impatient(Flow):
        @start()
        async def wait(self):
            self.task.cancel()
            await asyncio.Event().wait()

    async def main(flow):
        flow.task = asyncio.current_task()
        await flow.kickoff_async()

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main(instrument(Impatient())))

    run = load("last")
    assert (run.status, run.steps[0].status) == ("cancelled", "cancelled")


def test_a_stall_is_reported_when_crewai_gives_up():
    with pytest.raises(RecursionError):
        instrument(Stuck()).kickoff()

    run = load("last")
    assert (run.status, run.error.node, run.loops[0].reason) == ("failed", None, "fuse")
    assert kinds(run) == ["stalled_loop", "lap_limit"]
    routes = {edge.label: edge.target for edge in run.snapshot.graph.edges if edge.kind == "route"}
    assert routes == {"retry": "fetch", "found": "read", "give up": None}


def test_converge_stops_a_stall_and_leaves_progress_alone():
    flow = instrument(Stuck(), converge=Unchanged())

    assert (flow.kickoff(), flow.state["page"]) == ("retry", "empty")
    run = load("last")
    assert (run.status, run.loops[0].reason, run.loops[0].laps) == ("stopped", "converged", 3)
    assert kinds(run) == ["stalled_loop"]
    assert taken(run)[-1] == ("check", "retry", "fetch")
    assert kickoff(instrument(Essay(), converge=Unchanged())) == "Tides is good"


def test_converge_stops_a_loop_whose_routes_are_not_declared():
    kickoff(instrument(Essay(), converge=lambda before, after: len(after["notes"]) == 2))

    run = load("last")
    assert (run.status, run.loops[0].laps, run.path[-1]) == ("stopped", 2, (5, "review"))


def test_a_method_that_both_starts_on_a_label_and_listens_to_it_has_one_lap_for_each():
    class Twice(Flow):
        @start("again")
        @listen("again")
        def step(self):
            self.state["path"] = self.state.get("path", "") + "x"

        @router(step)
        def check(self):
            return "again" if len(self.state["path"]) < 5 else "done"

    instrument(Twice(), converge=Unchanged()).kickoff()

    run = load("last")
    assert (run.status, run.path) == ("completed", list(enumerate(["step", "check"] * 5, 1)))


def test_waiting_for_feedback_is_a_pause_and_resuming_is_another_run(tmp_path):
    kept = SQLiteFlowPersistence(str(tmp_path / "flows.db"))
    pending = instrument(Approval(persistence=kept)).kickoff()

    run = load("last")
    assert (run.status, run.steps[0].status, run.snapshot.questions[0].question) == ("paused", "paused", "Send it?")

    instrument(Approval.from_pending(pending.context.flow_id, kept)).resume("yes")
    run = load("last")
    assert (run.status, run.path, run.snapshot.input["text"]) == ("completed", [(1, "send")], "hello")
    assert run.snapshot.state["answer"] == "yes"
