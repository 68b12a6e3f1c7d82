"""Record one step, from its beginning to its end: its entry in the journal, its span, and its log event."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import orjson
from opentelemetry import context as otel_context
from opentelemetry import trace

from wavetrail.otel import logs
from wavetrail.otel.outline import Outline
from wavetrail.otel.scope import OWNER_KEY
from wavetrail.record import exceptions
from wavetrail.record.calls import shortened
from wavetrail.record.differ import StateDiffer
from wavetrail.record.encoding import Encoder
from wavetrail.record.masking import Masker
from wavetrail.record.remasking import rename
from wavetrail.record.scalars import clean
from wavetrail.state.values import MISSING
from wavetrail.state.writes import Change

if TYPE_CHECKING:
    from wavetrail.otel.levels import Level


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
            self.span = level.out.spans.open_step(node, level.context, start_ns)
            self.span_id = level.out.spans.unique_id(f"{self.span.get_span_context().span_id:016x}")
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
        level.open_steps[self] = None
        level.write(b"began", self.entry, self._of)

    @property
    def trace_id(self) -> str:
        return self._level.out.spans.trace_id

    @property
    def masker(self) -> Masker:
        return self._level.out.masker

    def otel_context(self) -> otel_context.Context:
        """The context in which spans are below the step, and are recorded with it."""
        return trace.set_span_in_context(self.span, otel_context.Context({**self._level.context, OWNER_KEY: self}))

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
            inside = self._inside = level.below(shape, mirror, self.otel_context(), self._of)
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
        if span["parent_id"] == f"{self.span.get_span_context().span_id:016x}":
            span["parent_id"] = self.span_id
        span["span_id"] = self._level.out.spans.unique_id(span["span_id"])
        self.add_masked_span(span)

    def add_masked_span(self, span: dict[str, Any]) -> None:
        self.entry.setdefault("spans", []).append(span)

    def attempt_failed(self, error: BaseException) -> None:
        self._failed_ns += (time.time_ns(),)
        self.entry.setdefault("errors", []).append(exceptions.describe(error, self._level.out.masker))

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
            return StateDiffer(self._level.out.encoder, {f: v for f, v in update.items() if v is not MISSING}).state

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
            if (masker := level.out.masker).version or masker.masks:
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
            if self in self._level.open_steps:
                self._end_span(edges)
            elif edges:
                self._level.out.spans.late_edges[self.span_id] = [*edges]

    def _end_span(self, edges: Sequence[int]) -> None:
        level = self._level
        del level.open_steps[self]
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
