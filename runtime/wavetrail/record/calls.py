"""Write a run's spans and their payloads to its journal, and add up its calls when it ends."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

from wavetrail.agents.prices import Price
from wavetrail.record import journal
from wavetrail.record.events import EarlierRecord, Json, SpanEnded
from wavetrail.record.masking import Masker
from wavetrail.record.payloads import PayloadWriter, resolve_copies, with_copies
from wavetrail.record.sinks import Tracing
from wavetrail.record.spans import about_calls, detached, prices_in, recorded_span, steps_with_spans

if TYPE_CHECKING:
    from wavetrail.settings import MaskRule, Settings


class CallOptions(NamedTuple):
    with_prompts: bool
    prices: Mapping[str, Price]
    keeps_session: bool
    """Whether the run's session stands even if one of its spans names another."""
    mask: tuple[MaskRule, ...]

    @classmethod
    def of(cls, options: Settings, *, keeps_session: bool = True) -> CallOptions:
        return cls(options.prompts, options.prices, keeps_session, options.mask)


def identity(span: Mapping[str, Any]) -> tuple[int, int, str]:
    """What tells a span that is delivered twice. Its id alone does not, since a seeded `random` repeats ids."""
    return span["start_ns"], span["end_ns"], span["span_id"]


def stored_prices(record: Mapping[str, Any]) -> dict[str, Price]:
    """The user's own prices, as a run's summary has kept them."""
    return {spent["model"]: spent["price"] for spent in record.get("spent") or () if spent.get("price")}


class CallLog:
    """The calls of one run. Each is written as it ends, so it stays in the record whatever becomes of its step."""

    def __init__(self, entries: list[journal.Entry], masker: Masker, tracing: Tracing, options: CallOptions) -> None:
        self._entries, self._masker, self._tracing, self._options = entries, masker, tracing, options
        self._payloads: PayloadWriter | None = None
        self._earlier: set[tuple[int, int, str]] = set()
        """The spans from before the run was taken over. On Temporal, a step's result may bring them again."""

    def add(self, event: SpanEnded) -> Json | None:
        """Record a span, and return it as it was recorded, or None if the record has it already."""
        if identity(event.span) in self._earlier:
            return None
        options = self._options
        span = recorded_span(
            event.span, self._writer(), self._masker, options.prices, with_prompts=options.with_prompts
        )
        self._write(span := span | {"span_id": self._tracing.unique_id(span["span_id"])}, event.step)
        return span

    def go_on_from(self, earlier: EarlierRecord) -> None:
        """Keep the calls of a stored run. Those of a step that has to run again are listed apart from it."""
        record, options = earlier.record, self._options
        resolve_copies(record)
        self._writer().go_on_from(record.get("payloads", ()))
        on_spans = prices_in(steps_with_spans([*record["steps"], *record.get("results", ())]), record.get("spans", ()))
        self._options = options._replace(prices={**on_spans, **stored_prices(record), **options.prices})
        unsettled = steps_with_spans([*record["steps"][len(earlier.steps) :], *record.get("results", ())])
        spans = {span["span_id"]: (span, "") for span in record.get("spans", ())}
        reused = {result.get("span_id") for result in earlier.results}
        for step in unsettled:
            step_id = step.get("span_id", "")
            spans |= {
                span["span_id"]: (span if step_id in reused else detached(step, span), step_id)
                for span in step["spans"]
            }
        for span in (span for step in steps_with_spans(earlier.steps) for span in step["spans"]):
            spans.pop(self._tracing.unique_id(span["span_id"]), None)
        for span, step_id in spans.values():
            self._tracing.unique_id(span["span_id"])
            self._write(span, step_id)
            self._earlier.add(identity(span))

    def finish(self, contents: journal.Contents, summary: Json, body: Json) -> None:
        """Add the calls to the summary and the body of the run's snapshot."""
        body |= contents.of_calls()
        steps = [orjson.loads(step) for step in contents.steps if b'"spans":[' in step] if self._payloads else ()
        about = about_calls(steps, body, self._options.prices)
        if self._options.keeps_session:
            about.pop("session", None)
        summary |= about
        if "payloads" in body:
            with_copies(body["payloads"], body["state"])

    def _writer(self) -> PayloadWriter:
        """It is made on first use, so that a run with no calls does not pay for it."""
        if self._payloads is None:
            append = self._entries.append
            self._payloads = PayloadWriter(self._masker, lambda data: append((b"payload", data, b"", b"")))
        return self._payloads

    def _write(self, span: Json, step_id: str) -> None:
        self._entries.append((b"span", journal.entry_body(span), b"", step_id.encode()))
