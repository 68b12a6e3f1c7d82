"""Values as people enter them, on the command line and in the page: JSON if they are that, and otherwise text."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any, NoReturn

from wavetrail.errors import WavetrailError
from wavetrail.insight.text import safe
from wavetrail.record.masking import MASK

# Values are shown as Python, so people type them so, and the text "False" would count as a yes.
_PYTHON = {"True": True, "False": False, "None": None}


def read_all(entries: Iterable[tuple[str, str]]) -> dict[str, Any]:
    values = {}
    for name, text in entries:
        if name in values:
            raise WavetrailError(f"{name!r} is given twice. Keep one.")
        values[name] = read(name, text)
    return values


def read(name: str, text: str) -> Any:
    """The value that was entered for the field or question `name`."""
    if text.strip() in _PYTHON:
        return _PYTHON[text.strip()]
    try:
        return json.loads(text, parse_constant=_not_json)
    except (ValueError, RecursionError) as error:
        if text.lstrip().startswith(("{", "[", '"')):
            raise WavetrailError(
                f"The value for {name!r} begins like JSON, but is not JSON ({error}). "
                "Mend it, or if it is meant as text, write it as a JSON string."
            ) from None
        return text


def spell(value: Any) -> str | None:
    """What to enter to get a recorded value. None if nothing would: it has a type that JSON lacks, or a mask."""
    document = json.dumps(value, ensure_ascii=False)
    if '"$type":' in document or MASK.search(document):
        return None
    if isinstance(value, str) and value and safe(value, lines=True) == value and _reads_as_itself(value):
        return value
    return document if len(document) <= 60 else json.dumps(value, ensure_ascii=False, indent=2)


def _reads_as_itself(text: str) -> bool:
    try:
        return bool(read("", text) == text)
    except WavetrailError:
        return False


def _not_json(word: str) -> NoReturn:
    raise ValueError(f"JSON has no {word}")
