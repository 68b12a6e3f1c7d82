"""Find the calls among a step's spans, each once.

One call is often reported twice: by a framework and by the client inside it, or by two instrumentations side by side.
An agent's span may also repeat the usage of the calls below it. Spans are the JSON of `record.models.Span`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, Final, TypeAlias

from wavetrail.agents.usage import TOKEN_COUNTS

Span: TypeAlias = Mapping[str, Any]

_DETAILS: Final = (
    *("model", "provider", "response_id", "prompt", "tools", "reply", "finish_reason", "from_cache"),
    *("tool", "call_id", "arguments", "result", "error"),
)
"""What one report of a call may have and another lack."""


def span_tree(spans: Iterable[Span]) -> list[tuple[Span, int]]:
    """The spans in order of their start, each followed by those inside it, and each with its depth."""
    by_id = {span["span_id"]: span for span in spans}
    children: dict[str | None, list[Span]] = defaultdict(list)
    for span in sorted(by_id.values(), key=_start):
        children[span["parent_id"] if span["parent_id"] in by_id else None].append(span)
    order, due = [], [(span, 0) for span in reversed(children[None])]
    while due:
        span, depth = due.pop()
        order.append((span, depth))
        due += [(child, depth + 1) for child in reversed(children[span["span_id"]])]
    return order


def calls_in(spans: Iterable[Span]) -> list[Span]:
    """One span for each call, in order of start, with all that its reports say of it."""
    below: dict[str, list[Span]] = defaultdict(list)
    """By a span's id, the calls at any depth inside it."""
    for span, depth in reversed(span_tree(spans)):
        below[span["parent_id"] if depth else ""] += _with_own_call(span, below.pop(span["span_id"], []))
    calls = _without_twins(sorted(below[""], key=_start))
    return [{**call, **dict.fromkeys(TOKEN_COUNTS, 0)} if call.get("from_cache") else call for call in calls]


def _start(span: Span) -> int:
    start: int = span["start_ns"]
    return start


def _with_own_call(span: Span, inside: list[Span]) -> list[Span]:
    """The calls `inside` a span, and the span itself unless it only repeats them."""
    if span.get("kind", "other") == "other":
        if not (span.get("input_tokens") or span.get("output_tokens")):
            return inside
        span = {**span, "kind": "model"}
    same = [call for call in inside if call["kind"] == span["kind"] and call.get("tool") == span.get("tool")]
    if span["kind"] != "model" or span.get("from_cache"):
        # A tool that calls itself has a new id, or the same instrumentation. A cache's answer made no request.
        same = [call for call in same if _may_be_twins(span, call)]
    # The prompts of a batch begin together, so the requests for them all are inside the last one's span.
    own = [call for call in same if span.get("response_id") and call.get("response_id") == span["response_id"]]
    if not own and span.get("response_id"):
        twins = [call for call in same if _may_be_twins(span, call)]
        own = sorted(twins, key=lambda call: _likeness(span, call))[-1:]
    if len(own := own or same) == 1:
        return [_merged(span, call) if call is own[0] else call for call in inside]
    if not same or span["kind"] != "model":
        return [span, *inside]
    if len(same) > 1 and len(calls := _without_twins(sorted(same, key=_start))) < len(same):
        replaced = {*map(id, same)}
        return _with_own_call(span, [*calls, *(call for call in inside if id(call) not in replaced)])
    rest = {name: max((span.get(name) or 0) - sum(call.get(name) or 0 for call in same), 0) for name in TOKEN_COUNTS}
    if rest["input_tokens"] or rest["output_tokens"]:
        return [{**span, **rest}, *inside]
    return inside


def _sources(call: Span) -> list[str | None]:
    """The instrumentations that have reported a call."""
    return call.get("sources") or [call.get("source")]


def _merged(outer: Span, inner: Span) -> Span:
    """Two reports of one call as one. The outer one's details win, since it is nearer the application."""
    merged = {**inner, **{name: outer[name] for name in _DETAILS if outer.get(name) is not None}}
    merged |= {name: inner[name] for name in ("model", "finish_reason") if inner.get(name)}  # The provider's own words.
    merged["sources"] = _sources(outer) + _sources(inner)
    for name in TOKEN_COUNTS:
        merged[name] = max((span[name] for span in (outer, inner) if span.get(name) is not None), default=None)
    return merged


def _without_twins(calls: list[Span]) -> list[Span]:
    """`calls`, which are in order of start, with those merged that two instrumentations reported side by side."""
    if len({tuple(_sources(call)) for call in calls}) < 2:
        return calls
    kept: list[Span] = []
    going: list[int] = []
    """The positions in `kept` of the calls that had not ended."""
    for call in calls:
        going = [at for at in going if kept[at]["end_ns"] >= call["start_ns"]]
        if twins := [at for at in going if _may_be_twins(kept[at], call)]:
            at = max(twins, key=lambda at: _likeness(kept[at], call))
            # Wavetrail's own callbacks have the messages as objects, which no limit on attributes has cut.
            kept[at] = _merged(call, kept[at]) if "wavetrail" in _sources(call) else _merged(kept[at], call)
        else:
            going.append(len(kept))
            kept.append(call)
    return kept


def _likeness(one: Span, other: Span) -> tuple[int, int]:
    """How well two reports agree. It picks a report's twin from among equal calls that ran at the same time."""
    equal = sum(one.get(name) is not None and one.get(name) == other.get(name) for name in _DETAILS)
    return equal, -abs(one["end_ns"] - other["end_ns"])


def _may_be_twins(one: Span, other: Span) -> bool:
    """Whether two instrumentations made these reports, and nothing in them shows that they are of different calls."""
    if one["kind"] != other["kind"] or not set(_sources(one)).isdisjoint(_sources(other)):
        return False
    if one.get("response_id") and other.get("response_id"):
        return bool(one["response_id"] == other["response_id"])
    for failed, answered in ((one, other), (other, one)):
        if failed.get("error") and answered.get("output_tokens") and not answered.get("error"):
            return False
    shorter, longer = sorted((one.get("model") or "", other.get("model") or ""), key=len)
    told = [name for name in ("tool", "call_id", "input_tokens", "output_tokens") if one.get(name) and other.get(name)]
    return shorter in longer and all(one[name] == other[name] for name in told)
