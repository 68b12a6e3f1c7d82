"""No one process holds a run: not a worker, and not the one that started it."""

import subprocess
import sys
from pathlib import Path

import wavetrail
from tests.support.postgres import sql
from tests.support.servers import ROOT, environment, eventually
from tests.support.temporal import shared, workers, working
from tests.temporal.graphs import calls, holding

STARTER = """
import sys
from tests.temporal.graphs import KEY, holding
from wavetrail.temporal import Temporal

address, queue, store, desk, run_id = sys.argv[1:]
state = {"desk": desk, "log": [], "api_key": KEY}
holding.run(state, run_id=run_id, executor=Temporal(address, task_queue=queue), store=store)
"""
IMPATIENT = """
import asyncio
from pathlib import Path
from wavetrail.cli import main
from wavetrail.temporal import owner

async def once_seen(blobs, drop=owner._drop_uncollected):
    while not Path("seen").exists():
        await asyncio.sleep(0.05)
    await drop(blobs)

owner._COLLECT_SECONDS, owner._drop_uncollected = 0, once_seen
main()
"""


def in_flight(desk):
    [call] = eventually(lambda: calls(desk["desk"], "held"))
    return call


def release(desk):
    Path(desk["desk"], "go").touch()


def orphan(pool, database, desk, run_id):
    """Kills the process that waits for a run, in the middle of a node."""
    command = [sys.executable, "-c", STARTER, pool.address, pool.task_queue, database, desk["desk"], run_id]
    with subprocess.Popen(command, env=environment(PYTHONPATH=ROOT)) as starter:
        try:
            in_flight(desk)
        finally:
            starter.kill()


def blobs_of(run_id, database):
    return [name for run, name, _ in sql(database, "SELECT * FROM wavetrail_parcels") if run == run_id]


def assert_whole(run):
    assert run["log"] == ["first", "held", "last"]
    assert run.path == [(1, "first"), (2, "held"), (3, "last")]


def test_when_a_worker_is_killed_another_runs_only_the_node_in_flight_again(database, desk):
    with workers("tests.temporal.graphs:holding", store=database) as pool:
        run_id = pool.executor.start(holding, desk, store=database)
        lost = in_flight(desk)
        pool.kill(int(lost.pid))
        release(desk)

        assert_whole(pool.executor.result(holding, run_id, store=database))

    first, _, again, last = calls(desk["desk"])
    assert (first.name, again.name, last.name) == ("first", "held", "last")
    assert (again.key, again.pid != lost.pid) == (lost.key, True)


def test_a_run_outlives_the_process_that_started_it(pool, database, desk):
    orphan(pool, database, desk, "orphan")
    assert wavetrail.load("orphan", store=database).status == "running"
    release(desk)

    assert_whole(pool.executor.result(holding, "orphan", store=database))
    assert [call.name for call in calls(desk["desk"])] == ["first", "held", "last"]


def test_a_run_that_nobody_waits_for_is_finished_in_the_store(pool, database, desk):
    release(desk)
    run_id = pool.executor.start(holding, desk, store=database)

    assert eventually(lambda: wavetrail.load(run_id, store=database).status == "completed")
    assert_whole(wavetrail.load(run_id, store=database))


def test_a_cancelled_run_keeps_its_finished_steps_and_resumes(pool, remote, desk):
    run_id = pool.executor.start(holding, desk, store=remote["store"])
    in_flight(desk)
    pool.executor.cancel(run_id)
    assert pool.executor.result(holding, run_id, store=remote["store"]).status == "cancelled"
    release(desk)

    assert_whole(holding.resume(run_id, **remote))
    assert len(calls(desk["desk"], "first")) == 1


def test_the_secrets_that_a_dead_caller_never_collects_are_removed(database, desk):
    command = [sys.executable, "-c", IMPATIENT, "worker", "tests.temporal.graphs:holding", "--task-queue=impatient"]
    with working([*command, f"--temporal={shared()}", f"--store={database}"], "impatient", 1) as pool:
        orphan(pool, database, desk, "uncollected")
        release(desk)

        assert eventually(lambda: any(name.startswith("ending-") for name in blobs_of("uncollected", database)))
        (pool.folder / "seen").touch()
        assert eventually(lambda: not blobs_of("uncollected", database))
