"""Times several sides of one comparison fairly.

Every side sends its spans through the same batch processor to an exporter that counts and discards them,
and writes into a fresh folder. A time counts only if the side's own check passes.
"""

import gc
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol

from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult


class Side(Protocol):
    def run(self, folder: Path) -> Any:
        """Do the work that is timed, and keep its records in `folder`."""

    def check(self, result: Any, spans: Counter[str], folder: Path) -> None:
        """Raise unless the work was really done. `spans` counts the exported spans by name."""


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    disk_bytes: int


class CountingExporter(SpanExporter):
    def __init__(self) -> None:
        self.names: Counter[str] = Counter()

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        self.names.update(span.name for span in spans)
        return SpanExportResult.SUCCESS


@cache
def tracing() -> tuple[TracerProvider, CountingExporter]:
    """Install the global provider, as an application would."""
    provider, exporter = TracerProvider(), CountingExporter()
    # The default queue drops spans when it fills, which would reward a side for losing them.
    provider.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=1_000_000))
    trace.set_tracer_provider(provider)
    return provider, exporter


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise AssertionError(f"Wrong {what}: found {found!r:.300}, wanted {wanted!r:.300}")


def measure(side: Side, clock: Callable[[], float]) -> Cost:
    provider, exporter = tracing()
    provider.force_flush()  # Spans from a side's set-up are neither timed nor counted.
    exporter.names.clear()
    with tempfile.TemporaryDirectory(prefix="wavetrail-bench-") as name:
        folder = Path(name)
        gc.collect()
        start = clock()
        result = side.run(folder)
        provider.force_flush()
        seconds = clock() - start
        side.check(result, exporter.names, folder)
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
