"""The lines that a run writes as it goes, and the snapshot that they add up to.

Each line is one JSON object. Its first key says what it is:

    run      first: the summary, the graph and the input
    began    a step has started
    result   a step has finished, in a wave or a subgraph that has not; or with `retracted`, that did not count.
             Its large values are patches: see `record.large_updates`
    step     a step with its patch; these come in the snapshot's order
    span     a span that has ended inside the step whose span id is `of`, if that step is still in the record
    payload  the next of the run's payloads, which spans refer to: see `record.payloads`
    more     parts of the step whose span id is `of`, which became known only after it had ended
    open     a step has begun a subgraph, or has begun it afresh
    graph    the graph, which has grown
    loop     a lap has started, or a loop has ended; `stay` numbers the times that a loop was entered
    loops    all the loops so far, where one was recognised only after it had begun

A line about the inside of a subgraph has `in`, the span id of the step that runs it. A snapshot is put
together from the same bytes as the lines, so a step is serialised once.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Final, TypeAlias

import orjson

from wavetrail.errors import RecordError
from wavetrail.record import patches
from wavetrail.record.large_updates import MARKER, LargeUpdates
from wavetrail.record.spans import detached

FORMAT: Final = 2
"""Format 2 adds calls, texts in pieces and arrays in blocks. Every record in format 1 is also valid in format 2."""

_UNFINISHED: Final = ("running", "paused", "failed", "cancelled", "crashed")

MAX_NESTING: Final = 50
"""How many subgraphs deep a record can go and still be read."""

SUMMARY_END: Final = b",\n"
"""What ends the first line of a stored snapshot. Up to there, it is the run's `Summary`."""

# A step's span id comes before its values, and a line about a subgraph's inside ends in a string.
_OWN_STEP: Final = re.compile(rb'^\{"(?:began|result|step)":\{.*?"span_id":"(\w*)".*\}\}$', re.MULTILINE)

DAMAGE: Final = (ValueError, LookupError, TypeError, AttributeError, RecursionError, StopIteration)
"""What code that takes a record as plain JSON raises when the record is not as it was written."""

Entry: TypeAlias = tuple[bytes, bytes, bytes, bytes]
"""A line's kind, its JSON, the span id of the subgraph's step that it is in, and that of its own step."""


def line(kind: bytes, body: bytes, within: bytes = b"", of: bytes = b"") -> bytes:
    if kind == b"more" or kind == b"span":
        body += b',"of":"%b"' % of
    return b'{"%b":%b,"in":"%b"}\n' % (kind, body, within) if within else b'{"%b":%b}\n' % (kind, body)


def entry_body(body: Any) -> bytes:
    """An entry's JSON. It is copied, since the bytes that orjson returns hold kilobytes of unused memory."""
    return b"".join((orjson.dumps(body), b""))


def step_body(step: Mapping[str, Any], patch: bytes) -> bytes:
    """The JSON of a step that has ended, with its patch."""
    return b'%b,"patch":%b}' % (orjson.dumps(step)[:-1], patch)


def entries_in(journal: bytes) -> list[Entry]:
    """Parse a journal, without a last line that was only partly written. Any other bad line raises `ValueError`."""
    entries: list[Entry] = []
    try:
        for parsed in map(orjson.loads, journal.split(b"\n")[:-1]):
            (kind, body), *_ = parsed.items()
            if kind not in ("payload", "loops") and type(body) is not dict:
                raise ValueError(f"its {kind} is no JSON object")
            of = body["span_id"] if kind in ("began", "step") else parsed.get("of", "")
            if kind == "result":  # One that was kept from a crashed run has lost its span.
                of = body.get("span_id", "")
            entries.append((kind.encode(), entry_body(body), parsed.get("in", "").encode(), of.encode()))
    except DAMAGE as error:
        raise ValueError(f"line {len(entries) + 1}: {fault_of(error)}") from None
    return entries


def is_resumable(summary: Mapping[str, Any]) -> bool:
    """Whether a run can go on, so that its secrets and its finished steps' results must be kept."""
    return summary["status"] in _UNFINISHED or summary.get("stalled_loop") is not None


def fault_of(error: BaseException) -> str:
    """Describe, for a user, an error of one of the types in `DAMAGE`."""
    if isinstance(error, RecursionError | orjson.JSONEncodeError) and "recursion" in str(error).lower():
        return "it is nested too deeply"
    if isinstance(error, orjson.JSONDecodeError):
        return f"not JSON, {error.msg}"
    if isinstance(error, LookupError):
        return f"a part is missing, {error}"
    return str(error) if isinstance(error, ValueError) else f"a part is of the wrong kind, {error}"


def own_steps(lines: bytes) -> list[bytes]:
    """The span ids of the run's own steps that these lines tell of. Nothing is parsed, so that it costs little."""
    return _OWN_STEP.findall(lines)


class Loops:
    """What the `loop` lines of a run, or of a subgraph in it, add up to."""

    def __init__(self) -> None:
        self._by_number: dict[int, dict[str, Any]] = {}

    def take(self, news: Mapping[str, Any]) -> None:
        """Take in a line that says that a lap has started or that a loop has ended."""
        if (loop := self._by_number.get(news["stay"])) is None:
            loop = self._by_number[news["stay"]] = {"head": "", "laps": 0, "reason": None, "waves": []}
        if "wave" in news:
            loop["waves"].append(news["wave"])
            loop["head"], loop["laps"] = news["head"], loop["laps"] + 1
        else:
            loop |= {part: news[part] for part in ("reason", "last_wave", "exit_to")}

    def replace(self, loops: list[dict[str, Any]]) -> None:
        self._by_number = dict(enumerate(loops))

    def as_json(self) -> list[dict[str, Any]]:
        """The loops, each as the JSON of a `record.models.Loop`."""
        return [*self._by_number.values()]


class _GraphEntries:
    """The entries of one graph: the run's own, or a subgraph's."""

    def __init__(self, opening: bytes = b"{}") -> None:
        self.opening = opening
        self.graph: bytes | None = None
        self.ended: dict[bytes, bytes] = {}
        self.unsettled: dict[bytes, bytes] = {}
        self.loops = Loops()


class Contents:
    """What a journal's entries add up to."""

    def __init__(self, entries: Sequence[Entry], loops: Loops | None = None) -> None:
        """`loops` are the run's own, if the caller has added them up already."""
        self._levels: dict[bytes, _GraphEntries] = defaultdict(_GraphEntries)
        self._more: dict[bytes, bytes] = {}
        self._results: list[bytes] = []
        self._spans: dict[bytes, list[bytes]] = defaultdict(list)
        self.payloads: list[bytes] = []
        self._entries = entries
        for kind, body, within, of in entries:
            level = self._levels[within]
            if kind == b"began":
                if of not in level.ended:
                    level.unsettled[of] = body
            elif kind == b"step":
                level.unsettled.pop(of, None)
                level.ended[of] = body
            elif kind == b"loop":
                if within or loops is None:
                    level.loops.take(orjson.loads(body))
            elif kind == b"payload":
                self.payloads.append(body)
            elif kind == b"span":
                self._spans[of].append(body)
            elif kind == b"result":
                self._results.append(body)
                if of not in level.ended:
                    level.unsettled[of] = body
            elif kind == b"more":
                self._more[of] = body
            elif kind == b"open":
                self._levels[within] = _GraphEntries(body)
            elif kind == b"graph":
                level.graph = body
            elif kind == b"loops":
                level.loops.replace(orjson.loads(body))
        top = self._top = self._levels.pop(b"", _GraphEntries())
        self.steps = self._steps(top)
        self.loops = (loops or top.loops).as_json()
        self.graph = top.graph

    def of_calls(self) -> dict[str, Any]:
        """The snapshot's `payloads`, and its `spans`: those that no listed step has taken. Empty parts are left out."""
        if not (self._spans or self.payloads):
            return {}
        steps = {of: body for kind, body, _, of in self._entries if kind == b"began" and of in self._spans}
        spans = [
            detached(orjson.loads(steps.get(of, b"{}")), orjson.loads(span))
            for of, bodies in self._spans.items()
            for span in bodies
        ]
        parts = {"spans": spans, "payloads": [*map(orjson.loads, self.payloads)]}
        return {name: part for name, part in parts.items() if part}

    def results(self) -> list[dict[str, Any]]:
        """The finished steps' results that resuming can need: those from the last wave with a committed step on."""
        if not self._results:
            return []
        ended = map(orjson.loads, reversed(self._top.ended.values()))
        wave = next((step["wave"] for step in ended if not (step.get("ahead") or step.get("after_stall"))), 0)
        latest = {result["address"]: result for result in map(self._whole, self._results)}
        valid = (result for result in latest.values() if "retracted" not in result)
        return [result for result in valid if int(result["address"][1:].partition(":")[0]) >= wave]

    def _whole(self, body: bytes) -> dict[str, Any]:
        """A finished step's entry, with whole values in its update."""
        entry: dict[str, Any] = self._expanded[id(body)] if MARKER in body else orjson.loads(body)
        return entry

    @cached_property
    def _expanded(self) -> dict[int, Any]:
        """The entries whose updates have patches, expanded, by the id of their JSON."""
        found, graphs = {}, defaultdict[bytes, LargeUpdates](LargeUpdates)
        for _, body, within, _ in self._entries:
            if MARKER in body:
                found[id(body)] = entry = orjson.loads(body)
                entry["update"] = graphs[within].expand(entry["update"])
        return found

    def _steps(self, level: _GraphEntries) -> list[bytes]:
        unsettled = level.unsettled.items()
        steps = level.ended | {
            of: orjson.dumps(self._whole(body)) if MARKER in body else body for of, body in unsettled
        }
        for of in steps.keys() & self._more.keys():
            steps[of] = _merged(steps[of], self._more[of])
        for of in steps.keys() & self._spans.keys():
            steps[of] = _merged(steps[of], b'{"spans":[%b]}' % b",".join(self._spans.pop(of)))
        for of in steps.keys() & self._levels.keys():
            inner = self._levels.pop(of)  # Each is used once, even if damaged lines say that it is inside itself.
            inside = {"loops": inner.loops.as_json(), "steps": list(map(orjson.Fragment, self._steps(inner)))}
            if inner.graph:
                inside["graph"] = orjson.Fragment(inner.graph)
            steps[of] = _merged(_merged(steps[of], inner.opening), orjson.dumps(inside))
        return list(steps.values())


def _merged(one: bytes, other: bytes) -> bytes:
    """Two JSON objects with no key in common, as one."""
    return one if other == b"{}" else b"%b,%b" % (one[:-1], other[1:])


def assemble(summary: Mapping[str, Any], body: Mapping[str, Any], steps: Iterable[bytes]) -> bytes:
    """A snapshot, with its summary on the first line and then one line for each step."""
    parts = [orjson.dumps({"format": FORMAT, **summary})[:-1], SUMMARY_END]
    for name, part in body.items():  # The input and the state may be large, so they are copied only by the last join.
        parts += b'"%b":' % name.encode(), orjson.dumps(part), b",\n"
    return b"".join([*parts, b'"steps":[\n', b",\n".join(steps), b"\n]}\n"])


def fold(journal: bytes, status: str, source: str) -> bytes:
    """The snapshot of a run that has not ended. `source` names the journal in errors."""
    try:
        return _fold(entries_in(journal), status)
    except DAMAGE as error:
        raise RecordError(
            f"{source} is a damaged journal ({fault_of(error)}). Cut it off before the damage, or delete it."
        ) from None


def _fold(entries: list[Entry], status: str) -> bytes:
    if entries[0][0] != b"run":
        raise ValueError("line 1: it does not begin a run")
    run, contents = orjson.loads(entries[0][1]), Contents(entries)
    steps = (orjson.loads(body) for kind, body, within, _ in entries if kind == b"step" and not within)
    body = run["body"] | {
        "state": patches.apply(run["body"]["input"], [op for step in steps for op in step["patch"]]),
        "loops": contents.loops,
        "results": contents.results(),
        **contents.of_calls(),
    }
    if contents.graph:
        body["graph"] = orjson.Fragment(contents.graph)
    return assemble(run["summary"] | {"status": status, "step_count": len(contents.steps)}, body, contents.steps)
