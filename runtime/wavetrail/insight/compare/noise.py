"""Tell the differences that any two runs have, such as new ids and the time of day, from those that matter.

When in doubt a difference matters. A time is noise only if each run wrote a time close to its own, so two due
dates differ; and an id only if it looks generated, so `order_id` 17 and 18 differ.
"""

from __future__ import annotations

import re
from datetime import UTC, datetime
from typing import Any

from wavetrail.record.models import Summary

_GENERATED = re.compile(
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
    r"|\b(?:call|chatcmpl|msg|req|resp|run|toolu)[-_](?=[a-z]*[0-9A-Z])[0-9A-Za-z]{16,}"
    r"|(?<= at )0x[0-9a-f]{6,}"
)
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?")
_ID_NAME = re.compile(r"(?:^|_)(?:id|ID|uuid|nonce)s?$|[a-z]Ids?$")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[a-zA-Z])[0-9a-zA-Z]{12,}", re.ASCII)
_STOPWATCH_NAME = re.compile(r"(?:^|_)(?:elapsed|latency|took)(?:_|$)")
_SLACK = 300
"""How many seconds a time may lie outside its run."""
_ZONES = 14 * 3600
"""How many seconds a time with no zone may lie outside its run, since it may be any machine's local time."""


def is_noise(name: str, a: Any, b: Any, runs: tuple[Summary, Summary]) -> bool:
    """Whether the unequal values `a` and `b`, which stand under the key `name`, differ only as all runs do."""
    match a, b:
        case str(), str():
            return _blanked(name, a, runs[0]) == _blanked(name, b, runs[1])
        case {"$type": "uuid" | "datetime" as kind, "$value": left}, {"$type": other, "$value": right}:
            return kind == other and is_noise(name, left, right, runs)
    if type(a) not in (int, float) or type(b) not in (int, float):
        return False
    return bool(_STOPWATCH_NAME.search(name)) or any(
        _during(a / unit, runs[0]) and _during(b / unit, runs[1]) for unit in (1, 1e3, 1e6, 1e9)
    )


def _blanked(name: str, text: str, run: Summary) -> str:
    if text == run.trace_id or (_ID_NAME.search(name) and (text == run.id or _RANDOM.fullmatch(text))):
        return "\0id"
    return _TIME.sub(lambda time: "\0time" if _is_now(time[0], run) else time[0], _GENERATED.sub("\0id", text))


def _is_now(text: str, run: Summary) -> bool:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return False
    return _during(time.replace(tzinfo=time.tzinfo or UTC).timestamp(), run, _SLACK if time.tzinfo else _ZONES)


def _during(seconds: float, run: Summary, slack: int = _SLACK) -> bool:
    ended = run.end_ns / 1e9 if run.end_ns else run.start_ns / 1e9 + 24 * 3600
    return run.start_ns > 0 and run.start_ns / 1e9 - slack <= seconds <= ended + slack
