"""Time limits, cancellation and Ctrl-C: the run ends, every span ends, and finished work is kept."""

import asyncio
import sys
import threading

import pytest

from tests.support.graphs import PATIENCE, both_ways, failure, sketch, statuses
from tests.support.servers import python
from tests.support.spans import collected
from wavetrail import load


@pytest.fixture
def hang():
    """A sync node that returns only after the test."""
    over = threading.Event()
    yield lambda state: {"late": over.wait()}
    over.set()


@both_ways
def test_the_time_limit_ends_a_run_whose_node_hangs(go, hang):
    error = failure(go, sketch("quick>after", quick=lambda s: {"x": 1}, stuck=hang), timeout=0.5)

    assert all(part in str(error) for part in ("0.5 s", "'stuck'", "timeout="))
    assert isinstance(error.__cause__, TimeoutError)
    assert (statuses(error.run), error.run.state) == ({"quick": "ok", "stuck": "cancelled"}, {"x": 1})


@both_ways
def test_the_time_limit_cancels_an_async_node_and_lets_it_clean_up(go):
    cleaned = []

    async def stuck(state):
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            cleaned.append(True)

    failure(go, sketch(stuck=stuck), timeout=0.3)

    assert cleaned == [True]


@both_ways
def test_the_time_limit_ends_a_loop_of_quick_nodes(go):
    graph = sketch("a>a").set_loop("a", max_laps=10**9, converge=None)

    assert "time limit" in str(failure(go, graph, timeout=0.05))


def test_a_hung_node_does_not_keep_the_process_alive():
    result = python("""
        import threading, wavetrail
        try:
            wavetrail.Graph().add_node("stuck", lambda s: threading.Event().wait()).run(timeout=0.05)
        except wavetrail.RunFailed as error:
            print(error.run.status)
    """)

    assert result.stdout == "failed\n"


def test_cancelling_arun_ends_every_span_and_stores_the_run(hang):
    async def main():
        began = asyncio.Event()

        async def waits(state):
            began.set()
            await asyncio.Event().wait()

        task = asyncio.create_task(sketch("a>b a>c", a=lambda s: {"x": 1}, b=waits, c=hang).arun())
        await asyncio.wait_for(began.wait(), PATIENCE)
        task.cancel()
        await task

    with collected() as spans, pytest.raises(asyncio.CancelledError):
        asyncio.run(main())

    stored = load("last")
    assert (stored.status, stored.state) == ("cancelled", {"x": 1})
    assert statuses(stored) == {"a": "ok", "b": "cancelled", "c": "cancelled"}
    assert {span.name for span in spans} == {"a", "b", "c", "invoke_workflow g"}


@pytest.mark.parametrize("call", ["graph.run()", "asyncio.run(graph.arun())"], ids=["run", "arun"])
@pytest.mark.parametrize("node", ["blocks", "awaits"])
def test_ctrl_c_reaches_the_caller_and_the_run_is_stored_as_cancelled(call, node):
    result = python(f"""
        import asyncio, signal, threading, time, wavetrail

        signal.signal(signal.SIGINT, signal.default_int_handler)

        def press():
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        def blocks(state):
            press()
            time.sleep({PATIENCE})

        async def awaits(state):
            press()
            await asyncio.sleep({PATIENCE})

        graph = wavetrail.Graph().add_node("a", lambda s: dict(x=1)).add_node("b", {node}).add_edge("a", "b")
        try:
            {call}
        except KeyboardInterrupt:
            print("interrupted")
    """)

    stored = load("last")
    assert (result.stdout, result.stderr) == ("interrupted\n", "")
    assert (stored.status, stored.state, statuses(stored)) == ("cancelled", {"x": 1}, {"a": "ok", "b": "cancelled"})


@both_ways
def test_sys_exit_in_a_node_exits_rather_than_fails(go):
    with pytest.raises(SystemExit, match="3"):
        go(sketch("sibling", quits=lambda s: sys.exit(3)))

    assert load("last").status == "cancelled"
