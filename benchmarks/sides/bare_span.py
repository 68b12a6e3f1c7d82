"""The floor: one empty SDK span a step, and nothing else."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from opentelemetry import trace

from benchmarks.harness import expect


@dataclass(frozen=True)
class BareSpan:
    count: int

    def run(self, folder: Path) -> None:
        tracer = trace.get_tracer(__name__)
        for _ in range(self.count):
            with tracer.start_as_current_span("step"):
                pass

    def check(self, result: None, spans: Counter[str], folder: Path) -> None:
        expect("number of bare spans", spans["step"], self.count)
