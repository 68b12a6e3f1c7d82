"""Temporal limits a payload to 2 MiB and a history to 51,200 events. A run is bound by neither."""

import asyncio
import os

from temporalio.client import Client

from tests.temporal import graphs
from wavetrail.temporal.workflow import workflow_id


def histories(pool, run):
    """The history of each workflow that the run has had, oldest first."""

    async def fetch():
        client = await Client.connect(pool.address)
        found = [await client.get_workflow_handle(workflow_id(run.id)).fetch_history()]
        while earlier := found[0].events[0].workflow_execution_started_event_attributes.continued_execution_run_id:
            found.insert(0, await client.get_workflow_handle(workflow_id(run.id), run_id=earlier).fetch_history())
        return found

    return asyncio.run(fetch())


def test_a_5_mb_state_goes_to_nodes_and_back_but_not_into_the_history(pool, remote):
    text = os.urandom(2_500_000).hex()
    run = graphs.large.run({"text": text}, **remote)
    assert (run["same"], run["reversed"] == text[::-1]) == (True, True)
    assert sum(event.ByteSize() for history in histories(pool, run) for event in history.events) < 20_000


def test_the_history_holds_nothing_of_the_state(pool, remote):
    run = graphs.typed.run({"api_key": graphs.KEY, "name": "Ann Tide"}, **remote)
    held = b"".join(event.SerializeToString() for history in histories(pool, run) for event in history.events)
    assert run.id.encode() in held
    assert [text for text in (graphs.KEY, "Ann Tide", "2030-01-02") if text.encode() in held] == []


def test_a_long_run_continues_as_new_and_is_still_one_run(pool, remote):
    run = graphs.counting.run({"n": 0, "until": 700}, **remote)
    assert len(histories(pool, run)) > 1
    assert run.path == [(wave, "count") for wave in range(1, 701)]
    assert (run["n"], run.loops[0].laps, run.loops[0].reason) == (700, 700, "exited")
