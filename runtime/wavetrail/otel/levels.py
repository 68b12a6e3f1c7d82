"""Record the steps and laps of a run, or of a subgraph in it.

Steps take their place in the order in which they end. A level that has been closed takes in nothing more, so a
thread that was left behind cannot change the record.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opentelemetry import context as otel_context

from wavetrail.otel.outlets import Outlets
from wavetrail.otel.outline import Outline
from wavetrail.otel.steps import StepRecord
from wavetrail.record import journal
from wavetrail.record.differ import StateDiffer
from wavetrail.record.remasking import relabelled
from wavetrail.record.scalars import clean


class Level:
    def __init__(
        self,
        out: Outlets,
        shape: dict[str, Any],
        mirror: StateDiffer,
        context: otel_context.Context,
        within: bytes = b"",
    ) -> None:
        self.out = out
        self.shape = shape
        self.mirror = mirror
        self.ended = 0
        self.closed = False
        self.context = context
        """Its steps' spans open in this."""
        self._within = within
        self.open_steps: dict[StepRecord, None] = {}
        self.outline: Outline | None = None

    def write(self, kind: bytes, body: Any, of: bytes = b"") -> None:
        if not self.closed:
            self.out.keeper.entries.append((kind, text := journal.entry_body(body), self._within, of))
            if self.outline:
                self.outline.take(kind, text)

    def begin(self, node: str, wave: int, lap: int = 1, *, after: Sequence[int] = (), **parts: Any) -> StepRecord:
        """`after` has the positions of the steps that led to it. `parts` are more of a `record.models.Step`."""
        return StepRecord(self, clean(node), wave, lap, after, parts)

    def below(self, shape: dict[str, Any], mirror: StateDiffer, context: otel_context.Context, within: bytes) -> Level:
        """The level of a subgraph, which the step with the span id `within` runs."""
        return Level(self.out, shape, mirror, context, within)

    def reshape(self, shape: dict[str, Any]) -> None:
        """The graph has grown. Its edges must keep their positions."""
        self.shape = shape
        self.write(b"graph", relabelled(shape, self.out.masker.text))

    def lap(self, stay: int, head: str, wave: int) -> None:
        """A stay in a loop begins a lap in `wave`."""
        self.write(b"loop", {"stay": stay, "head": clean(head), "wave": wave})
        if self.out.metrics is not None and not self.closed:
            self.out.metrics.lap(self, stay, clean(head))

    def end_loop(self, stay: int, reason: str, last_wave: int, exit_to: str | None = None) -> None:
        self.write(
            b"loop", {"stay": stay, "reason": reason, "last_wave": last_wave, "exit_to": exit_to and clean(exit_to)}
        )
        if self.out.metrics is not None:
            self.out.metrics.end_loop(self, stay, reason, last_wave)

    def close(self) -> None:
        with self.out.lock:
            for step in list(self.open_steps):
                step.end("cancelled") if step.position is None else step.settle(())
            self.closed = True
            if self.out.metrics is not None:
                self.out.metrics.end_level(self)
