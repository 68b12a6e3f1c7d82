"""Add a call to a stored run: one that ended after its run did, as in a thread that outlived its time limit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import orjson

from wavetrail.record import journal
from wavetrail.record.calls import CallOptions, identity, stored_prices
from wavetrail.record.events import Json, SpanEnded
from wavetrail.record.masking import Masker, Unnumbered
from wavetrail.record.payloads import PayloadWriter, resolve_copies, with_copies
from wavetrail.record.spans import about_calls, recorded_span


@dataclass(frozen=True, slots=True)
class LateCall:
    """A `record.sinks.Amendment`. `masker` is the run's, as it was in the process that made the call."""

    event: SpanEnded
    trace_id: str
    masker: Masker
    options: CallOptions

    def to_snapshot(self, snapshot: bytes) -> bytes:
        record = orjson.loads(snapshot)
        resolve_copies(record)
        span, payloads = self._recorded(record)
        if span is None:
            return snapshot
        record["payloads"] = [*record.get("payloads", ()), *map(orjson.loads, payloads)]
        step = next((step for step in _steps(record) if step.get("span_id") == self.event.step), None)
        holder = record if step is None else step
        holder["spans"] = [*holder.get("spans", ()), span | self.event.place if step is None else span]
        steps, prices = record.pop("steps"), {**self.options.prices, **stored_prices(record)}
        record["spent"] = about_calls(steps, record, prices)["spent"]
        with_copies(record["payloads"], record["state"])
        names = [*orjson.loads(snapshot[: snapshot.index(journal.SUMMARY_END)] + b"}"), "spent"]
        summary = {name: record.pop(name) for name in dict.fromkeys(names)}
        return journal.assemble(summary, record, map(orjson.dumps, steps))

    def to_journal(self, lines: bytes) -> bytes:
        span, payloads = self._recorded(orjson.loads(journal.fold(lines, "crashed", "The run")))
        if span is None:
            return lines
        added = [journal.line(b"payload", payload) for payload in payloads]
        added.append(journal.line(b"span", orjson.dumps(span | self.event.place), of=self.event.step.encode()))
        return b"".join([lines[: lines.rindex(b"\n") + 1], *added])

    def _recorded(self, record: Json) -> tuple[Json | None, list[bytes]]:
        """The span and its new payloads. The span is None if the run has it, or is another run with the same id."""
        holders = [record, *_steps(record)]
        known = {identity(span) for holder in holders for span in holder.get("spans", ())}
        if record["trace_id"] != self.trace_id or identity(self.event.span) in known:
            return None, []
        masker = Unnumbered(self.options.mask)  # A resume may have given the run's next numbers to other secrets.
        masker.share(self.masker)
        written: list[bytes] = []
        payloads = PayloadWriter(masker, written.append)
        payloads.go_on_from(record.get("payloads", ()))
        written.clear()
        prices, with_prompts = self.options.prices, self.options.with_prompts
        return recorded_span(self.event.span, payloads, masker, prices, with_prompts=with_prompts), written


def _steps(record: Mapping[str, Any]) -> list[Json]:
    """A run's steps, at any depth."""
    steps = [*record["steps"]]
    for step in steps:
        steps += step.get("steps", ())
    return steps
