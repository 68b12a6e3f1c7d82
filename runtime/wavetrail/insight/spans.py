"""The spans inside a step as a tree, each with the call that it stands for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wavetrail.agents.counting import span_tree
from wavetrail.agents.usage import Usage
from wavetrail.insight.calls import Call
from wavetrail.record.models import Span


class NestedSpan(NamedTuple):
    span: Span
    depth: int
    call: Call | None
    """None if the span is no call, or only repeats what another span says."""

    @property
    def usage(self) -> Usage:
        return self.call.usage if self.call else Usage()


def span_of(call: Call) -> NestedSpan:
    """A call as a span that stands alone."""
    return NestedSpan(Span.model_construct(**call.span), 0, call)


def nested(spans: Sequence[Span], calls: Mapping[str, Call]) -> list[NestedSpan]:
    """The spans in order of their start, each followed by those inside it. `calls` are by the ids of their spans."""
    by_id = {span.span_id: span for span in spans}
    return [
        NestedSpan(by_id[span["span_id"]], depth, calls.get(span["span_id"]))
        for span, depth in span_tree(map(vars, spans))
    ]
