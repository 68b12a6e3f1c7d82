"""Watching changes nothing, whatever is run, however it is run, and whatever goes wrong in the watching."""

import asyncio
import gc
import re
import subprocess
import sys
import traceback
import weakref
from pathlib import Path

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.pregel._loop import PregelLoop
from langgraph.types import Send, interrupt

import wavetrail
from tests.support.langgraph import agent, builder, drain, fails, last_run, question, stalling
from tests.support.watching import wait_for_writes
from wavetrail.adapters import watch, watched_graph
from wavetrail.adapters.langchain.calls import CallSpan
from wavetrail.adapters.langgraph import runs, shape, writes
from wavetrail.adapters.options import WatchOptions, default_options

MODES = ["values", "updates", "messages", "custom", "tasks", "checkpoints", "debug", "tools"]


def config():
    return {"configurable": {"thread_id": "1"}, "recursion_limit": 9, "max_concurrency": 1}


def reports(state):
    get_stream_writer()("halfway")
    return {"text": "reported"}


def fan_out():
    graph = builder("a").add_node("work", lambda n: {"log": [n]})
    return graph.add_conditional_edges("a", lambda state: [Send("work", 0), Send("work", 0)])


WORKFLOWS = {
    "nested": lambda saver: builder("a>sub>z", a=reports, sub=builder("x>y", y=reports).compile()).compile(saver),
    "failing": lambda saver: builder("a>b", b=fails).compile(saver),
    "pausing": lambda saver: builder("a>b", b=lambda state: interrupt("Sure?")).compile(saver),
    "endless": lambda saver: stalling().compile(saver),
    "agent": lambda saver: agent("tides", checkpointer=saver),
}
WAYS = {
    "invoke": lambda app, given: app.invoke(given, config()),
    "invoke v2": lambda app, given: app.invoke(given, config(), version="v2"),
    "ainvoke": lambda app, given: asyncio.run(app.ainvoke(given, config())),
    "batch": lambda app, given: app.batch([given], config()),
    "abatch": lambda app, given: asyncio.run(app.abatch([given], config())),
    "stream": lambda app, given: list(app.stream(given, config(), stream_mode=MODES, subgraphs=True)),
    "astream": lambda app, given: drain(app.astream(given, config(), stream_mode=MODES, subgraphs=True)),
    "events": lambda app, given: drain(app.astream_events(given, config())),
    **{mode: lambda app, given, mode=mode: list(app.stream(given, config(), stream_mode=mode)) for mode in MODES},
}


def outcome(call):
    """What a call returns or raises, less the ids and times that differ between any two calls."""
    try:
        text = repr(call())
    except Exception as error:
        text = repr([error, getattr(error, "__notes__", None)])
    return re.sub(r"[0-9a-f]{8}-[0-9a-f-]{27}|[0-9a-f]{32}|0x[0-9a-f]+|\d{4}-\d\d-\d\dT[\d:.+]+", "…", text)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("workflow", WORKFLOWS)
def test_results_exceptions_and_streams_are_the_same(workflow, way):
    given = question if workflow == "agent" else lambda: {"n": 0}
    plain = outcome(lambda: WAYS[way](WORKFLOWS[workflow](InMemorySaver()), given()))
    assert wavetrail.runs() == []
    assert outcome(lambda: WAYS[way](wavetrail.instrument(WORKFLOWS[workflow](InMemorySaver())), given())) == plain
    expected = {"failing": "failed", "endless": "failed", "pausing": "paused"}.get(workflow, "completed")
    assert [run.status for run in wavetrail.runs()] == [expected]


def test_it_is_still_a_compiled_graph():
    graph = fan_out().compile()
    app = wavetrail.instrument(graph)
    assert (type(app), app.get_graph().draw_mermaid()) == (type(graph), graph.get_graph().draw_mermaid())
    assert app.invoke({"n": 0}) == graph.invoke({"n": 0})


def test_a_traceback_has_no_frame_of_the_adapter():
    with pytest.raises(ValueError, match="no good") as caught:
        wavetrail.instrument(builder("a", a=fails).compile()).invoke({"n": 0})
    assert str(Path(runs.__file__).parent) not in "".join(traceback.format_exception(caught.value))


def test_the_users_callbacks_hear_the_same():
    def heard(app):
        class Listener(BaseCallbackHandler):
            def on_chain_start(self, serialized, inputs, name=None, tags=None, **kwargs):
                names.append((name, tags))

        names = []
        app.invoke(question(), {"callbacks": [Listener()]})
        return names

    assert heard(wavetrail.instrument(agent("tides"))) == heard(agent("tides")) != []


def test_the_calls_of_a_batch_are_separate_runs():
    app = wavetrail.instrument(fan_out().compile())
    app.batch([{"n": 0}, {"n": 1}])
    asyncio.run(app.abatch([{"n": 2}, {"n": 3}]))
    assert sorted((run.state["n"], len(run.steps)) for run in wavetrail.runs()) == [(n, 3) for n in range(4)]


def test_twice_records_once_and_keeps_the_earlier_options(monkeypatch):
    monkeypatch.setitem(default_options, "langgraph", WatchOptions())
    once = wavetrail.instrument(builder("a").compile(), name="first", tags={"a": 1})
    wavetrail.instrument(once, tags={"b": 2}).invoke({"n": 0})
    assert [(run.name, run.tags, run.path) for run in wavetrail.runs()] == [("first", {"a": 1, "b": 2}, [(1, "a")])]


def test_a_runs_state_is_let_go_when_its_call_returns():
    class Client:
        pass

    app, client = wavetrail.instrument(builder("a>b").compile()), Client()
    app.invoke({"text": client})
    held = weakref.ref(client)
    del client
    gc.collect()
    assert held() is None


def test_a_store_that_cannot_be_written_costs_one_warning(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("WAVETRAIL_STORE", str(tmp_path / "file" / "store"))
    app = wavetrail.instrument(builder("a>b").compile())
    assert app.invoke({"n": 0})["log"] == app.invoke({"n": 0})["log"] == ["a", "b"]
    wait_for_writes()
    assert len(caplog.messages) == 1


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (shape.GraphLayout, "__init__"),
        (shape.GraphLayout, "state"),
        (watch.Watch, "__init__"),
        (watch.Watch, "finish"),
        (watched_graph.WatchedGraph, "begin"),
        (watched_graph.WatchedStep, "end"),
        (runs.GraphRun, "finished"),
        (writes.ParallelWrites, "release"),
        (CallSpan, "__init__"),
        (CallSpan, "end"),
    ],
)
def test_a_fault_in_the_adapter_is_logged_once(owner, name, expects_fault, monkeypatch, caplog):
    monkeypatch.setattr(owner, name, lambda *args, **options: 1 / 0)
    assert wavetrail.instrument(fan_out().compile()).invoke({"n": 0})["log"] == ["a", 0, 0]
    assert wavetrail.instrument(agent("tides")).invoke(question())["messages"][-1].content == "High at noon."
    (warning,) = caplog.messages
    assert "ZeroDivisionError" in warning


def test_a_langgraph_whose_loop_is_unknown_is_refused_by_name(monkeypatch):
    monkeypatch.delattr(PregelLoop, "after_tick")
    with pytest.raises(wavetrail.WavetrailError, match="it has no after_tick"):
        wavetrail.instrument(builder("a").compile())


def test_an_unedited_script_is_watched():
    Path("script.py").write_text(
        "from langgraph.graph import StateGraph\n"
        "graph = StateGraph(int).add_node('double', lambda n: 2 * n).set_entry_point('double').compile()\n"
        "print(graph.invoke(21))\n"
    )
    done = subprocess.run([sys.executable, "-m", "wavetrail", "run", "script.py"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "42\n")
    assert (last_run().path, last_run().state) == ([(1, "double")], {"state": 42})
