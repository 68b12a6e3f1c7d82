"""Record the steps and laps of a run, or of a subgraph in it.

Steps take their place in the order in which they end. A level that has been closed takes in nothing more, so a
thread that was left behind cannot change the record.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import orjson
from opentelemetry import context as otel_context
from opentelemetry import trace

from wavetrail.record import journal
from wavetrail.record.encoding import Encoder
from wavetrail.record.masking import Masker
from wavetrail.record.mirror import Change, Mirror
from wavetrail.record.remasking import relabelled, rename
from wavetrail.record.scalars import clean
from wavetrail.record.values import MISSING
from wavetrail.telemetry import failures, logs
from wavetrail.telemetry.outlets import Outlets
from wavetrail.telemetry.scope import OWNER_KEY

_LONGEST_ATTRIBUTE = 2_000


class Outline:
    """What the span of a subgraph's step tells of the subgraph, besides its steps."""

    def __init__(self, span_id: str, earlier: Outline | None) -> None:
        self.number: int = earlier.number + 1 if earlier else 1
        self.name = f"{span_id}.{self.number}"
        """Tells its steps from those of another attempt."""
        self._entries: list[journal.Entry] = []
        self._parts: dict[str, Any] = {"name": self.name, "step_count": 0, "base": None, "opening": []}

    def take(self, kind: bytes, body: bytes) -> None:
        if kind == b"step":
            self._parts["step_count"] += 1
        elif kind == b"open":
            self._parts |= orjson.loads(body)
        elif kind == b"graph":
            self._parts["graph"] = orjson.Fragment(body)
        elif kind in (b"loop", b"loops"):
            self._entries.append((kind, body, b"", b""))

    def as_json(self) -> dict[str, Any]:
        return self._parts | {"loops": journal.Contents(self._entries).loops}


class Level:
    def __init__(
        self, out: Outlets, shape: dict[str, Any], mirror: Mirror, parent: otel_context.Context, within: bytes = b""
    ) -> None:
        self.out = out
        self.shape = shape
        self.mirror = mirror
        self.ended = 0
        self.closed = False
        self._parent = parent
        self._within = within
        self._open: dict[StepRecord, None] = {}
        self.outline: Outline | None = None

    def write(self, kind: bytes, body: Any, of: bytes = b"") -> None:
        if not self.closed:
            self.out.keeper.entries.append((kind, text := journal.entry_body(body), self._within, of))
            if self.outline:
                self.outline.take(kind, text)

    def begin(self, node: str, wave: int, lap: int = 1, *, after: Sequence[int] = (), **parts: Any) -> StepRecord:
        """`after` has the positions of the steps that led to it. `parts` are more of a `record.models.Step`."""
        return StepRecord(self, clean(node), wave, lap, after, parts)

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
            for step in list(self._open):
                step.end("cancelled") if step.position is None else step.settle(())
            self.closed = True
            if self.out.metrics is not None:
                self.out.metrics.end_level(self)


class StepRecord:
    """A step from its beginning to its end."""

    __slots__ = (
        "__weakref__",
        "_ending",
        "_failed_ns",
        "_inside",
        "_level",
        "_of",
        "entry",
        "position",
        "span",
        "span_id",
    )

    def __init__(self, level: Level, node: str, wave: int, lap: int, after: Sequence[int], parts: Any) -> None:
        start_ns = parts.get("start_ns") or time.time_ns()
        self._level = level
        self._inside: Level | None = None
        self._failed_ns: tuple[int, ...] = ()
        self.position: int | None = None
        """Its place among its level's steps, once it has ended."""
        if "span_id" in parts:  # It ran, and had its span, before the run was resumed.
            self.span: trace.Span = trace.INVALID_SPAN
            self.span_id: str = parts["span_id"]
        else:
            self.span = level.out.spans.open_step(node, level._parent, start_ns)
            self.span_id = f"{self.span.get_span_context().span_id:016x}"
        self._of = self.span_id.encode()
        self.entry: dict[str, Any] = {
            "node": node,
            "wave": wave,
            "span_id": self.span_id,
            "status": "running",
            "lap": lap,
            "attempts": 1,
            "start_ns": start_ns,
            "after": after,
            **parts,
        }
        """A `record.models.Step`, as JSON. Parts that hold no user's values may be set until it ends."""
        level._open[self] = None
        level.write(b"began", self.entry, self._of)

    @property
    def trace_id(self) -> str:
        return self._level.out.spans.trace_id

    @property
    def masker(self) -> Masker:
        return self._level.out.masker

    def otel_context(self) -> otel_context.Context:
        """The context in which spans are below the step, and are recorded with it."""
        return trace.set_span_in_context(self.span, otel_context.Context({**self._level._parent, OWNER_KEY: self}))

    def log_ids(self) -> dict[str, Any]:
        entry = self.entry
        return {"trace_id": self.trace_id, "span_id": self.span_id, "node": entry["node"], "wave": entry["wave"]}

    def make_current(self) -> None:
        """Put the spans and log lines of this context below the step. The context must be the step's own."""
        otel_context.attach(self.otel_context())
        logs.bind(self.log_ids())

    @contextmanager
    def current(self) -> Iterator[None]:
        """Like `make_current`, for a step that shares its context with what runs after it."""
        token = otel_context.attach(otel_context.set_value(OWNER_KEY, self, trace.set_span_in_context(self.span)))
        try:
            with logs.bound(self.log_ids()):
                yield
        finally:
            otel_context.detach(token)

    def open(self, shape: dict[str, Any], changes: Iterable[Change] = (), *, declared: bool = False) -> Level:
        """Begin a subgraph, on its level's state as that is now, with `changes`. It replaces any earlier one.

        `declared` says that the level's own shape already has the subgraph's.
        """
        level = self._level
        with level.out.lock:
            if earlier := self._inside:
                earlier.close()
            mirror = level.mirror.fork()
            inside = self._inside = Level(level.out, shape, mirror, self.otel_context(), self._of)
            if level.out.spans.are_sent:
                inside.outline = Outline(self.span_id, earlier.outline if earlier else None)
            inside.closed = level.closed or self.position is not None
            inside.write(b"open", {"base": level.ended, "opening": mirror.update(changes)[0]})
            if not declared:
                inside.reshape(shape)
        return inside

    def add_span(self, span: dict[str, Any]) -> None:
        """Take in a `record.models.Span`, as JSON that has yet to be masked."""
        masker = self.masker
        encoder = Encoder(masker)  # Its own, since this is called on the step's thread.
        if span["error"]:
            masker.learn_environment()
        span["attributes"] = {
            masker.key(clean(name)): shortened(encoder.encode(list(value) if type(value) is tuple else value, name))
            for name, value in span["attributes"].items()
        }
        for name in ("name", "model", "error"):
            span[name] = span[name] and clean(masker.text(span[name]))
        self.add_masked_span(span)

    def add_masked_span(self, span: dict[str, Any]) -> None:
        self.entry.setdefault("spans", []).append(span)

    def attempt_failed(self, error: BaseException) -> None:
        self._failed_ns += (time.time_ns(),)
        self.entry.setdefault("errors", []).append(failures.describe(error, self._level.out.masker))

    def hold(self, update: Mapping[str, Any], parts: Mapping[str, Any]) -> None:
        """Write the finished step down, in case its wave never ends. With an address, it is a result to resume from."""
        result = {**self.entry, "status": "ok", "update": self._encoded(update), **parts}
        result.pop("patch", None)
        rename(result, self.masker.field, self.masker.text)
        self._level.write(b"result" if "address" in parts else b"began", result, self._of)

    def keep_update(self, update: Mapping[str, Any]) -> None:
        """The step's wave was never reached, so what it wrote takes the place of a patch."""
        self.entry["update"] = self._encoded(update)

    def _encoded(self, update: Mapping[str, Any]) -> dict[str, Any]:
        with self._level.out.lock:
            return Mirror(self._level.out.encoder, {f: v for f, v in update.items() if v is not MISSING}).state

    def end(
        self,
        status: str,
        changes: Iterable[Change] = (),
        *,
        reads: Iterable[str] = (),
        writes: Iterable[str] | None = (),
        condition_reads: Iterable[str] = (),
        edges: Sequence[int] | None = (),
        end_ns: int | None = None,
    ) -> None:
        """`writes` of None means the fields that changed. With `edges` of None, the span stays open for `settle`."""
        level, entry = self._level, self.entry
        with level.out.lock:
            if self.position is not None:
                return
            if self._inside:
                self._inside.close()
            patch, changed = level.mirror.update(() if level.closed else changes)
            diff = orjson.dumps(patch)
            entry["status"] = status
            entry["end_ns"] = end_ns or time.time_ns()
            entry["reads"], entry["condition_reads"] = [*reads], [*condition_reads]
            entry["writes"] = changed if writes is None else [*writes]
            if not "".join(entry["reads"] + entry["writes"] + entry["condition_reads"]).isascii():
                entry |= {part: [*map(clean, entry[part])] for part in ("reads", "writes", "condition_reads")}
            if edges is not None:
                entry["edges"] = edges
            if (masker := level.out.masker).sought or masker.masks:
                rename(entry, masker.field, masker.text)
            entry["patch"] = orjson.Fragment(diff)
            level.write(b"step", entry, self._of)
            del entry["patch"]  # Or a wide wave would hold every step's buffer until its end.
            self.position, level.ended = level.ended, level.ended + 1
            self._ending = diff, changed
            if level.out.log is not None:
                level.out.log_step(entry, diff, self._taken(edges or ()))
            if edges is not None:
                self._end_span(edges)

    def settle(self, edges: Sequence[int]) -> None:
        """Give the edges of a step that ended before they were known. A later call replaces them in the record."""
        with self._level.out.lock:
            if edges:
                self._level.write(b"more", {"edges": edges}, self._of)
            if self in self._level._open:
                self._end_span(edges)
            elif edges:
                self._level.out.spans.late_edges[self.span_id] = [*edges]

    def _end_span(self, edges: Sequence[int]) -> None:
        level = self._level
        del level._open[self]
        if (spans := level.out.spans).are_sent:
            place: dict[str, Any] = {"at": self.position, "edges": edges}
            if level.outline:
                place["in"] = level.outline.name
            if self._inside and self._inside.outline:
                place["inside"] = self._inside.outline.as_json()
            spans.close_step(self.span, self.entry, *self._ending, self._taken(edges), self._failed_ns, place)
        del self._ending
        if level.out.metrics is not None and self.span is not trace.INVALID_SPAN:
            level.out.metrics.step(self.entry, self.span)

    def _taken(self, edges: Sequence[int]) -> list[dict[str, Any]]:
        taken = []
        for index in edges:
            edge = self._level.shape["edges"][index]
            if edge.get("kind") == "route":  # Its label goes out in the step's span and log event.
                edge = edge | {"label": self.masker.text(edge.get("label", ""))}
            taken.append(edge)
        return taken


def shortened(value: Any) -> Any:
    """A model's span often repeats the whole history, which would make the record grow with its square."""
    too_long = isinstance(value, str) and len(value) > _LONGEST_ATTRIBUTE
    return value[:_LONGEST_ATTRIBUTE] + "…" if too_long else value
