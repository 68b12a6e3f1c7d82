"""Whether large values cost in step with what is done to them: each job at one size, and at ten times that.

`Bare` is the same nodes and reducers in a plain loop, with no isolation and no record. Where that grows, the job does.
A step may edit in place what it reads, so isolating it takes more: `deepcopy` is the plain way to keep an edit from
other steps, and `==` with that copy the plain way to notice one. Both are timed on the state of the middle step.
"""

import copy
import operator
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy
import pandas
from langchain_core.messages import AIMessage

from benchmarks.harness import table
from benchmarks.tracing import application_provider
from wavetrail import Graph

SCALE = 10
PARAGRAPH = "The tide comes in, and the tide goes out again.\n" * 104  # 5 KB


class Job(NamedTuple):
    node: Callable[..., Any]
    state: dict[str, Any]
    reducers: dict[str, Callable[[Any, Any], Any]] = {}  # noqa: RUF012


def growing_text(size: int) -> Job:
    return Job(lambda s: {"text": s["text"] + PARAGRAPH}, {"text": ""})


def edited_rows(size: int) -> Job:
    def edit(state: Any) -> None:
        state["array"][state["n"]] += 1

    return Job(edit, {"array": numpy.random.default_rng(0).random((1000, 750))})


def read_array(size: int) -> Job:
    return Job(
        lambda s, i: {"last": bool(s["array"][i, 0] < 2)}, {"array": numpy.random.default_rng(0).random((1000, 750))}
    )


def read_frame(size: int) -> Job:
    frame = pandas.DataFrame(numpy.random.default_rng(0).random((75_000, 10)))
    return Job(lambda s, i: {"last": bool(s["frame"].iloc[i, 0] < 2)}, {"frame": frame})


def read_texts(size: int) -> Job:
    return Job(lambda s, i: {"last": bool(s["docs"][i])}, {"docs": [f"doc {i}" for i in range(size)]})


def read_dicts(size: int) -> Job:
    return Job(lambda s, i: {"last": s["docs"][i]["id"] == i}, {"docs": [{"id": i, "text": "t"} for i in range(size)]})


def merged_by_operator(size: int) -> Job:
    return Job(lambda s, i: {"found": {i: {"score": i}}}, {"found": {}}, {"found": operator.or_})


def merged_by_function(size: int) -> Job:
    return Job(lambda s, i: {"found": {f"doc {i}": i}}, {"found": {}}, {"found": lambda a, b: {**a, **b}})


def overwritten_entries(size: int) -> Job:
    found = {f"doc {i}": {"score": 0} for i in range(size)}
    return Job(lambda s: {"found": {f"doc {s['n']}": {"score": 1}}}, {"found": found}, {"found": operator.or_})


def chat(size: int) -> Job:
    def reply(state: Any) -> dict[str, Any]:
        return {"messages": [AIMessage(f"After {len(state['messages'][-1].content)} letters")]}

    return Job(reply, {"messages": [AIMessage("Hello")]}, {"messages": operator.add})


def embeddings(make: Callable[[Any], Any]) -> Callable[[int], Job]:
    random = numpy.random.default_rng(0).random
    return lambda size: Job(lambda s: s["vectors"].append(make(random(768))), {"vectors": []})


class Case(NamedTuple):
    title: str
    job: Callable[[int], Job]
    size: int
    unit: str


CASES = [
    Case("A text that gains 5 KB", growing_text, 66, "steps"),
    Case("One row of a 6 MB array edited", edited_rows, 10, "steps"),
    Case("Items that read a 6 MB array", read_array, 50, "items"),
    Case("Items that read a 6 MB frame", read_frame, 50, "items"),
    Case("Items that read one list of texts", read_texts, 1000, "items"),
    Case("Items that read one list of dicts", read_dicts, 1000, "items"),
    Case("Items that feed `operator.or_`", merged_by_operator, 1000, "items"),
    Case("Items that feed `{**a, **b}`", merged_by_function, 1000, "items"),
    Case("A dict whose entries `operator.or_` overwrites", overwritten_entries, 200, "steps"),
    Case("LangChain messages, read and appended", chat, 500, "steps"),
    Case("A list that gains an embedding, as a list", embeddings(numpy.ndarray.tolist), 200, "steps"),
    Case("A list that gains an embedding, as an array", embeddings(numpy.asarray), 200, "steps"),
]


def run(case: Case, size: int, job: Job, store: str) -> None:
    graph = Graph("growth", reducers=job.reducers)
    if case.unit == "items":
        graph.add_node("work", job.node, each="items").run(job.state | {"items": [*range(size)]}, store=store)
    else:
        graph.add_node("work", lambda s: {**(job.node(s) or {}), "n": s["n"] + 1})
        graph.add_edge("work", "work", lambda s: s["n"] < size).set_loop("work", max_laps=size)
        graph.run(job.state | {"n": 0}, store=store)


def run_bare(case: Case, job: Job, steps: int) -> dict[str, Any]:
    node, state, reducers = job
    for n in range(steps):
        state["n"] = n
        for field, value in ((node(state, n) if case.unit == "items" else node(state)) or {}).items():
            state[field] = reducers[field](state[field], value) if field in reducers else value
    return state


def equal(a: Any, b: Any) -> bool:
    if isinstance(a, numpy.ndarray | pandas.DataFrame):
        return numpy.array_equal(a, b)
    holds_arrays = isinstance(a, list) and isinstance(a[0], numpy.ndarray)
    return all(map(equal, a, b)) if holds_arrays else bool(a == b)


def microseconds(work: Callable[[], Any]) -> float:
    began = time.process_time()
    work()
    return (time.process_time() - began) * 1e6


def plain_costs(case: Case, size: int) -> tuple[float, float, float]:
    """The microseconds of a step with no runtime, of a deep copy of its state, and of comparing the two."""
    bare = microseconds(partial(run_bare, case, case.job(size), size)) / size
    state = run_bare(case, case.job(size), size // 2)
    twin = copy.deepcopy(state)
    compared = microseconds(lambda: [*map(equal, state.values(), twin.values())])
    return bare, microseconds(lambda: copy.deepcopy(state)), compared


def seconds_and_disk(case: Case, size: int) -> tuple[float, int]:
    with tempfile.TemporaryDirectory(prefix="wavetrail-bench-") as store:
        job, began = case.job(size), time.process_time()
        run(case, size, job, store)
        return time.process_time() - began, sum(path.stat().st_size for path in Path(store).rglob("*.json*"))


def peak_bytes(case: Case, size: int) -> int:
    """In a pass of its own, since tracing allocations slows the work several times over."""
    with tempfile.TemporaryDirectory(prefix="wavetrail-bench-") as store:
        job = case.job(size)
        tracemalloc.start()
        try:
            run(case, size, job, store)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


def row(case: Case, rounds: int) -> list[str]:
    small, large = case.size, case.size * SCALE
    seconds_and_disk(case, small)  # Pays for imports.
    # Memory comes first. Until malloc has freed a block as large, each new version of a growing text is mapped afresh,
    # which makes even a bare concatenation ten times as slow.
    peak_before, peak = peak_bytes(case, small), peak_bytes(case, large)
    before, disk_before = min(seconds_and_disk(case, small) for _ in range(rounds))
    after, disk = min(seconds_and_disk(case, large) for _ in range(rounds))
    plain = zip(plain_costs(case, small), plain_costs(case, large), strict=True)
    return [
        *(case.title, f"{small:,} {case.unit}", f"{before / small * 1e6:,.0f}", f"{after / large * 1e6:,.0f}"),
        f"{after / before / SCALE:.1f}×",
        *(f"{at_small:,.0f} → {at_large:,.0f}" for at_small, at_large in plain),
        *(f"{peak / 1e6:,.0f}", f"{peak / peak_before / SCALE:.1f}×"),
        *(f"{disk / 1e6:,.1f}", f"{disk / disk_before / SCALE:.1f}×"),
    ]


def main(rounds: int) -> Iterator[str]:
    application_provider()
    header = ["Job", "Size", "CPU µs each", "At 10×", "Growth", "Bare µs", "`deepcopy` µs", "`==` µs"]
    header += ["Peak MB at 10×", "Growth", "Disk MB at 10×", "Growth"]
    yield table(header, [row(case, rounds) for case in CASES])
