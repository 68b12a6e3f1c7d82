"""What `wavetrail doctor` checks.

No check repeats a header, a password, or the words of an exporter or an endpoint, which may quote either.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple


class Check(NamedTuple):
    level: Literal["ok", "warning", "problem"]
    kind: str
    """A stable name for the check's outcome, for programs that read `--json`."""
    message: str


@dataclass(slots=True)
class Section:
    facts: dict[str, Any]
    checks: list[Check] = field(default_factory=list)
