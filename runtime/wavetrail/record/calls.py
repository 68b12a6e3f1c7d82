"""The spans inside a step as a tree, and the tokens that they used.

An agent's span often repeats the usage of the model calls below it, and two instrumentations may each
report one call. So a span counts only for what it reports beyond the spans inside it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from wavetrail.record.encoder import Encoder
from wavetrail.record.masking import Masker
from wavetrail.record.scalars import clean

if TYPE_CHECKING:
    from wavetrail.record.models import Span

_LONGEST_ATTRIBUTE = 2_000


class Tokens(NamedTuple):
    input: int = 0
    output: int = 0

    @classmethod
    def sum(cls, parts: Iterable[Tokens]) -> Tokens:
        return cls(*map(sum, zip(*parts, strict=True)))


@dataclass(frozen=True, slots=True)
class Call:
    span: Span
    depth: int
    tokens: Tokens
    """Its own, without those of the spans inside it."""


def calls(spans: Iterable[Span]) -> list[Call]:
    """The spans in order of their start, each followed by those inside it."""
    by_id = {span.span_id: span for span in spans}
    children: dict[str | None, list[Span]] = defaultdict(list)
    for span in sorted(by_id.values(), key=lambda span: span.start_ns):
        children[span.parent_id if span.parent_id in by_id else None].append(span)
    order, due = [], [(span, 0) for span in reversed(children[None])]
    while due:
        span, depth = due.pop()
        order.append((span, depth))
        due += [(child, depth + 1) for child in reversed(children[span.span_id])]

    found, totals = [], dict[str, Tokens]()
    for span, depth in reversed(order):
        below = Tokens.sum(totals[child.span_id] for child in children[span.span_id])
        own = Tokens(max((span.input_tokens or 0) - below.input, 0), max((span.output_tokens or 0) - below.output, 0))
        totals[span.span_id] = Tokens.sum([own, below])
        found.append(Call(span, depth, own))
    return found[::-1]


def masked_span(span: Mapping[str, Any], masker: Masker) -> dict[str, Any]:
    """A `record.models.Span` with its attributes encoded and shortened, and its secrets masked."""
    encoder = Encoder(masker)
    if span["error"]:
        masker.learn_environment()
    attributes = {
        masker.key(clean(name)): shortened(encoder.encode(list(value) if type(value) is tuple else value, name))
        for name, value in span["attributes"].items()
    }
    texts = {part: span[part] and clean(masker.text(span[part])) for part in ("name", "model", "error")}
    return {**span, **texts, "attributes": attributes}


def shortened(value: Any) -> Any:
    """Cut a long attribute. A model's span often repeats the whole history, which would make the record quadratic."""
    too_long = isinstance(value, str) and len(value) > _LONGEST_ATTRIBUTE
    return value[:_LONGEST_ATTRIBUTE] + "…" if too_long else value
