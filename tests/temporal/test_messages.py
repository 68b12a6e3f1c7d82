"""What cannot work says why, and does not hang."""

import asyncio
import subprocess
import sys
import threading

import pytest

from tests.support import postgres
from tests.support.servers import ROOT, environment, free_ports
from tests.temporal import graphs
from wavetrail import Graph, WavetrailError, runs
from wavetrail.temporal import Temporal

STATE = {"draft": "", "log": []}


def worker_error(address, store):
    command = [sys.executable, "-m", "wavetrail", "worker", "tests.temporal.graphs:article", "--task-queue=refused"]
    command += [f"--temporal={address}", f"--store={store}"]
    result = subprocess.run(command, env=environment(PYTHONPATH=ROOT), capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    return result.stderr


def test_with_no_server_a_run_and_a_worker_name_the_address(database):
    address = f"127.0.0.1:{free_ports(1)[0]}"
    with pytest.raises(WavetrailError, match=f"No Temporal server answers at {address}"):
        graphs.article.run(STATE, executor=Temporal(address), store=database)
    assert f"No Temporal server answers at {address}" in worker_error(address, database)


def test_with_no_worker_the_command_to_start_one_is_given_and_the_id_stays_free(pool, remote):
    nobody = Temporal(pool.address, task_queue="nobody")
    asyncio.run(nobody.client())  # Only the worker gets the short wait, and not the server.
    nobody.wait = 1
    with pytest.raises(WavetrailError, match=r"No worker answered .* `wavetrail worker .* --task-queue nobody`"):
        graphs.article.run(STATE, executor=nobody, store=remote["store"], run_id="unheard")
    assert graphs.article.run(STATE, run_id="unheard", **remote)["article"] == "xx"


def test_an_unknown_namespace_is_named(pool, database):
    with pytest.raises(WavetrailError, match="namespace 'elsewhere'"):
        graphs.article.run(STATE, executor=Temporal(pool.address, namespace="elsewhere"), store=database)


def test_workers_with_another_version_of_the_graph_run_none_of_it(remote):
    with pytest.raises(WavetrailError, match="another version of graph 'article'"):
        graphs.changed_article.run(STATE, tags={"version": "new"}, **remote)
    assert runs(tags={"version": "new"}, store=remote["store"]) == []


def test_workers_without_the_graph_say_so(remote):
    with pytest.raises(WavetrailError, match="has no graph 'unserved'"):
        Graph("unserved").add_node("only", lambda s: None).run({}, **remote)


@pytest.mark.parametrize(
    ("store", "message"),
    [("a folder here", "Give the run and all its workers the same store"), ("memory", "workers cannot share")],
)
def test_a_store_that_the_workers_do_not_have_is_refused(store, message, pool):
    with pytest.raises(WavetrailError, match=message) as refusal:
        graphs.article.run(STATE, executor=pool.executor, store=store)
    assert postgres.PASSWORD not in str(refusal.value)


def test_a_worker_that_cannot_reach_its_store_does_not_start(pool):
    place = f"127.0.0.1:{free_ports(1)[0]}"
    said = worker_error(pool.address, f"postgresql://wavetrail:{postgres.PASSWORD}@{place}/runs")
    assert place in said
    assert postgres.PASSWORD not in said


@pytest.mark.parametrize("option", ["context", "on_node"])
def test_an_option_that_cannot_cross_processes_is_refused_by_name(option, remote):
    with pytest.raises(WavetrailError, match=f"{option}= cannot be sent"):
        graphs.article.run(STATE, **{option: print}, **remote)


def test_a_live_object_is_refused_by_its_field(remote):
    with pytest.raises(WavetrailError, match="field 'lock' holds a live object"):
        graphs.article.run(STATE | {"lock": threading.Lock()}, **remote)


def test_a_stream_is_refused(remote):
    with pytest.raises(WavetrailError, match="cannot be streamed"):
        list(graphs.article.stream(STATE, **remote))
