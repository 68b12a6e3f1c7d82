"""The spans inside a step as a tree, each with the tokens that count for it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from wavetrail.agents.counting import calls_in, span_tree
from wavetrail.record.models import Span


class Tokens(NamedTuple):
    input: int = 0
    output: int = 0

    @classmethod
    def sum(cls, parts: Iterable[Tokens]) -> Tokens:
        return cls(*map(sum, zip(*parts, strict=True)))


class NestedSpan(NamedTuple):
    span: Span
    depth: int
    tokens: Tokens
    """None of them count if the span only repeats what another says."""


def nested(spans: Sequence[Span]) -> list[NestedSpan]:
    """The spans in order of their start, each followed by those inside it."""
    by_id = {span.span_id: span for span in spans}
    tokens = {
        call["span_id"]: Tokens(call["input_tokens"] or 0, call["output_tokens"] or 0)
        for call in calls_in(map(vars, spans))
    }
    return [
        NestedSpan(by_id[span["span_id"]], depth, tokens.get(span["span_id"], Tokens()))
        for span, depth in span_tree(map(vars, spans))
    ]
