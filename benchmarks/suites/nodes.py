"""What one traced, recorded node costs in Wavetrail, in Burr and in LangGraph, and whether each target is met."""

from collections.abc import Iterator, Mapping
from math import floor

from benchmarks import workloads
from benchmarks.harness import Cost, Side, compare, table, verdict, versions
from benchmarks.sides.bare_span import BareSpan
from benchmarks.sides.burr import Burr
from benchmarks.sides.langgraph import LangGraph, openinference
from benchmarks.sides.wavetrail import Wavetrail
from benchmarks.workloads import Workload

PEERS = {"Burr": Burr, "LangGraph": LangGraph}
TARGETS = [
    (workloads.SHORT_RUNS, 2, "Burr"),
    (workloads.LOOP, 2, "Burr"),
    (workloads.MESSAGES, 8, "Burr"),
    (workloads.MESSAGES_READ, 4, "Burr"),
    (workloads.BESIDE_DOCUMENTS, 20, "Burr"),
    (workloads.DOCUMENTS_READ, 4, "Burr"),
    (workloads.FAN_OUT, 5, "LangGraph"),
]
"""The work, and how many times faster Wavetrail is to be than which peer."""
DISK_WORK, DISK_TARGET = (workloads.MESSAGES, workloads.BESIDE_DOCUMENTS), 40


def costs_of(work: Workload, rival: str, rounds: int, *, is_async: bool) -> dict[str, Cost]:
    """The rival takes turns with Wavetrail. LangGraph is slow, so where it is not the rival it gets one sync round."""
    sides: dict[str, Side] = {
        "Bare span": BareSpan(work.steps),
        rival: PEERS[rival](work, is_async=is_async),
        "Wavetrail": Wavetrail(work, is_async=is_async),
    }
    costs = compare(sides, rounds)
    if rival != "LangGraph" and not is_async:
        costs |= compare({"LangGraph": LangGraph(work, is_async=False)}, rounds=1)
    return costs


def judged(ratio: float, target: int, rival: str) -> list[str]:
    """The ratio is rounded down, so that a near miss never reads as the target."""
    return [f"{floor(ratio * 10) / 10:.1f}× {rival}", f"{target}×, {verdict(ratio >= target)}"]


def disk_row(work: Workload, costs: Mapping[str, Cost]) -> list[str]:
    sizes = {side: costs[side].disk_bytes / 1e6 for side in (*PEERS, "Wavetrail")}
    rival = min(PEERS, key=sizes.__getitem__)
    cells = [f"{size:.2f}" for size in sizes.values()]
    return [work.title, *cells, *judged(sizes[rival] / sizes["Wavetrail"], DISK_TARGET, rival)]


def main(rounds: int) -> Iterator[str]:
    langgraph = versions("langgraph", "langgraph-checkpoint-sqlite", "openinference-instrumentation-langchain")
    yield f"{versions('opentelemetry-sdk', 'apache-burr')}, {langgraph}."
    columns, disk = ["Bare span", *PEERS, "Wavetrail"], []
    for method, is_async in (("run()", False), ("arun()", True)):
        rows = []
        for work, target, rival in TARGETS:
            with openinference():
                costs = costs_of(work, rival, rounds, is_async=is_async)
            micros = {side: f"{cost.seconds / work.steps * 1e6:,.0f}" for side, cost in costs.items()}
            lead = judged(costs[rival].seconds / costs["Wavetrail"].seconds, target, rival)
            rows.append([work.title, *(micros.get(side, "") for side in columns), *lead])
            if work in DISK_WORK and not is_async:
                disk.append(disk_row(work, costs))
        yield table([f"`{method}`, µs a step", *columns, "Faster by", "Target"], rows)
    yield table(["Disk, MB", *PEERS, "Wavetrail", "Smaller by", "Target"], disk)
