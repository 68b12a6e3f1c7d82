"""The speed targets in one table: CPU time a step beside Burr, however it is traced, and beside OpenInference."""

import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from math import ceil, floor

from benchmarks.harness import Side, compare, measure, table, verdict, versions
from benchmarks.sides.burr import Burr
from benchmarks.sides.wavetrail import Wavetrail
from benchmarks.tracing import NoExporter, SdkOverOtlp, Tracing, WavetrailOverOtlp, receiver
from benchmarks.workloads import BESIDE_DOCUMENTS, LOOP, MESSAGES, SHORT_RUNS, Workload

SetUp = tuple[Callable[[], Side], Callable[[], Tracing]]
"""What makes a side and its tracing, in the process that is measured."""

_here: tuple[Side, Tracing]
"""In a measured process, its side and its tracing."""


def _set_up_here(make_side: Callable[[], Side], make_tracing: Callable[[], Tracing]) -> None:
    global _here
    tracing = make_tracing()
    _here = make_side(), tracing


def _seconds_here() -> float:
    side, tracing = _here
    return measure(side, time.process_time, tracing).seconds


def in_own_processes(burr: SetUp, wavetrail: SetUp, rounds: int) -> list[float]:
    """Each side's best CPU seconds. The sides need different global providers, so they cannot share a process."""
    process = partial(ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"), _set_up_here)
    with process(burr) as theirs, process(wavetrail) as ours:
        times = [[side.submit(_seconds_here).result() for side in (theirs, ours)] for _ in range(rounds)]
    return [min(side) for side in zip(*times, strict=True)]


def in_this_process(work: Workload, rounds: int, *, is_async: bool = False) -> list[float]:
    """Each side's best CPU seconds, with the application's provider."""
    sides: dict[str, Side] = {"Burr": Burr(work, is_async=is_async), "Wavetrail": Wavetrail(work, is_async=is_async)}
    return [cost.seconds for cost in compare(sides, rounds, time.process_time).values()]


def row(title: str, work: Workload, least: float, seconds: list[float]) -> list[str]:
    """The ratio is rounded down, so that a near miss never reads as the target."""
    ratio, micros = seconds[0] / seconds[1], (f"{each / work.steps * 1e6:,.0f}" for each in seconds)
    return [title, *micros, f"{floor(ratio * 100) / 100:.2f}×", f"{least}×, {verdict(ratio >= least)}"]


def beside_burr(rounds: int) -> Iterator[list[str]]:
    loop_rounds = 3 * rounds  # A round of the loop is brief, and so noisy.
    burr, wavetrail = partial(Burr, LOOP, is_async=False), partial(Wavetrail, LOOP, is_async=False)
    seconds = in_own_processes((partial(burr, is_traced=False), NoExporter), (wavetrail, NoExporter), loop_rounds)
    yield row("Tiny-state loop, no exporter", LOOP, 1.3, seconds)
    with receiver() as url:
        exporting = (burr, partial(SdkOverOtlp, url)), (wavetrail, partial(WavetrailOverOtlp, url))
        yield row("Tiny-state loop, OTLP/HTTP", LOOP, 1.3, in_own_processes(*exporting, loop_rounds))
    yield row("Tiny-state loop, the application's provider", LOOP, 1.2, in_this_process(LOOP, loop_rounds))
    yield row("Short runs, `run`", SHORT_RUNS, 2, in_this_process(SHORT_RUNS, rounds))
    yield row("Short runs, `arun`", SHORT_RUNS, 2, in_this_process(SHORT_RUNS, rounds, is_async=True))
    yield row("A growing chat", MESSAGES, 8, in_this_process(MESSAGES, rounds))
    yield row("Beside 1 MB of documents", BESIDE_DOCUMENTS, 20, in_this_process(BESIDE_DOCUMENTS, rounds))


def beside_openinference(rounds: int) -> list[str]:
    # Imported last, so that the garbage collector does not walk LangGraph's objects in Burr's rounds.
    from benchmarks.suites.langgraph import WORKS, added_micros

    _, theirs, ours = max((added_micros(work, rounds) for work in WORKS), key=lambda cost: cost[2] / cost[1])
    ratio, target = f"{ceil(ours / theirs * 100) / 100:.2f}", f"0.5, {verdict(ours / theirs <= 0.5)}"
    return ["Added to a LangGraph node, worst case", f"{theirs:,.0f}", f"{ours:,.0f}", ratio, target]


def main(rounds: int) -> Iterator[str]:
    yield f"{versions('opentelemetry-sdk', 'apache-burr', 'langgraph', 'openinference-instrumentation-langchain')}."
    rows = [*beside_burr(rounds), beside_openinference(rounds)]
    yield table(["CPU µs a step", "Peer", "Wavetrail", "Ratio", "Target"], rows)
