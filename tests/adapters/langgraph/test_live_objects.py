"""`converge=` does not take a live object to stand still."""

import queue
from typing import Any, TypedDict

from langgraph.graph import END, START, StateGraph

from wavetrail import Unchanged, instrument, load


class State(TypedDict):
    jobs: Any
    busy: bool


def test_a_loop_that_drains_a_queue_finishes_with_no_finding():
    jobs = queue.Queue()
    for job in range(8):
        jobs.put(job)
    builder = StateGraph(State).add_node("work", lambda s: {"busy": s["jobs"].get() >= 0}).add_edge(START, "work")
    builder.add_conditional_edges("work", lambda s: END if s["jobs"].empty() else "work")

    instrument(builder.compile(), converge=Unchanged()).invoke({"jobs": jobs})

    assert (jobs.empty(), load("last").status, load("last").findings) == (True, "completed", [])
