"""Tell a request that repeats the one behind a stored run from another that only has the same `run_id=`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from wavetrail import settings
from wavetrail.errors import RecordError
from wavetrail.record.encoding import Encoder
from wavetrail.record.masking import MASK, Masker
from wavetrail.record.mirror import Mirror


def reused(run_id: str, why: str) -> RecordError:
    return RecordError(f"Run {run_id} {why}. Give each request its own run_id=.")


def check_values(
    run_id: str, recorded: Mapping[str, Any], given: Mapping[str, Any], fields: Iterable[str] | None
) -> None:
    """Compare `fields`, or with None, all that either has."""
    now = Mirror(Encoder(Masker(settings.current().mask)), given).state
    for field in {**now, **recorded} if fields is None else now.keys() & fields:
        if field not in now or field not in recorded or not _alike(recorded[field], now[field]):
            raise reused(run_id, f"was begun with another {field!r}")


def _alike(old: Any, new: Any) -> bool:
    """As far as a record can tell. A mask stands for any text, and a script's classes have two names."""
    if type(old) is not type(new):
        return False
    if isinstance(old, list):
        return len(old) == len(new) and all(map(_alike, old, new))
    if isinstance(old, dict):
        if old.keys() == new.keys():
            return all(_alike(old[key], new[key]) for key in old if not (key == "$class" and "$type" in old))
        return _alike([*map(list, old.items())], [*map(list, new.items())])  # Keys may be masked.
    if isinstance(old, str) and MASK.search(old):
        return re.fullmatch(".+".join(map(re.escape, MASK.split(old))), new, re.DOTALL) is not None
    return bool(old == new)
