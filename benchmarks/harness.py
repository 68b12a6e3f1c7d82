"""Times several sides of one comparison fairly.

Every side writes into a fresh folder, and the export of its spans is timed with it.
A time counts only if the side's own check passes.
"""

import gc
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol

from benchmarks.tracing import Tracing, application_provider


class Side(Protocol):
    def run(self, folder: Path) -> Any:
        """Do the work that is timed, and keep its records in `folder`."""

    def check(self, result: Any, spans: Counter[str] | None, folder: Path) -> None:
        """Raise unless the work was really done. `spans` counts the exported spans by name, if any are exported."""


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    disk_bytes: int


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise AssertionError(f"Wrong {what}: found {found!r:.300}, wanted {wanted!r:.300}")


def measure(side: Side, clock: Callable[[], float], tracing: Tracing | None = None) -> Cost:
    tracing = tracing or application_provider()
    tracing.flush()  # Spans from a side's set-up are neither timed nor counted.
    tracing.take_spans()
    with tempfile.TemporaryDirectory(prefix="wavetrail-bench-") as name:
        folder = Path(name)
        gc.collect()
        start = clock()
        result = side.run(folder)
        tracing.flush()
        seconds = clock() - start
        side.check(result, tracing.take_spans(), folder)
        return Cost(seconds, sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()))


def compare(sides: Mapping[str, Side], rounds: int, clock: Callable[[], float] = time.perf_counter) -> dict[str, Cost]:
    """Each side's best round. The sides take turns, so that a slow spell of the machine meets them all."""
    costs = [{name: measure(side, clock) for name, side in sides.items()} for _ in range(rounds)]
    return {name: min(cost[name] for cost in costs) for name in sides}


def versions(*packages: str) -> str:
    return ", ".join(f"{name} {version(name)}" for name in packages)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Markdown that also reads well in a terminal."""
    first, *widths = (max(map(len, column)) for column in zip(header, *rows, strict=True))
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in widths)]
    lines = (
        " | ".join([label.ljust(first), *map(str.rjust, cells, widths)]) for label, *cells in (header, rule, *rows)
    )
    return "\n".join(f"| {line} |" for line in lines)


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"
