"""What the temporal suite's workers run: its graphs, and the same loop as a bare workflow.

As a program, `ADDRESS TASK_QUEUE`, this is the bare workflow's worker.
"""

import asyncio
import sys
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker

from wavetrail import END, Graph

STEPS = 60
WAIT_SECONDS = 1

counting = (
    Graph("counting")
    .add_node("count", lambda s: {"n": s["n"] + 1})
    .add_edge("count", "count", cond=lambda s: s["n"] < STEPS)
    .add_edge("count", END, cond=lambda s: s["n"] >= STEPS)
    .set_loop("count", max_laps=STEPS)
)


async def wait(state: dict[str, object], item: int) -> int:
    return await asyncio.sleep(WAIT_SECONDS, item)


waiting = Graph("waiting").add_node("wait", wait, each="items", into="done")


@activity.defn
async def count(state: dict[str, int]) -> dict[str, int]:
    return {"n": state["n"] + 1}


@workflow.defn(sandboxed=False)
class Counting:
    @workflow.run
    async def run(self, state: dict[str, int]) -> dict[str, int]:
        while state["n"] < STEPS:
            state = await workflow.execute_activity(count, state, start_to_close_timeout=timedelta(minutes=1))
        return state


async def serve(address: str, task_queue: str) -> None:
    await Worker(await Client.connect(address), task_queue=task_queue, workflows=[Counting], activities=[count]).run()


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
