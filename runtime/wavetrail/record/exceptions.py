"""Describe an exception for the record: masked, and with a traceback that leads with the user's frames."""

from __future__ import annotations

import traceback
from pathlib import Path
from typing import Any, TypeVar

from wavetrail.record.masking import Masker
from wavetrail.record.scalars import clean

E = TypeVar("E", bound=BaseException)

_PACKAGE = Path(__file__).parent.parent
_OWN_CODE = tuple(str(_PACKAGE / part) for part in ("engine", "state", "convergence", "adapters"))
_LONGEST = 20_000


def without_own_frames(error: E) -> E:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_OWN_CODE):
        frames = frames.tb_next
    return error.with_traceback(frames)


def safe_text(text: str, masker: Masker) -> str:
    """Masked before it is cut, since half a secret would not be recognised."""
    masker.learn_environment()
    text = clean(masker.text(text))
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST // 2]}\n… cut …\n{text[-_LONGEST // 2 :]}"


def message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "(its message cannot be shown)"


def describe(error: BaseException, masker: Masker) -> dict[str, Any]:
    """A `record.models.Error`, as JSON."""
    frames = error.__traceback__
    lines = traceback.format_exception(without_own_frames(error))
    error.__traceback__ = frames
    told = safe_text("".join(lines), masker)  # First, since a cause may give away a secret that the message quotes.
    return {"type": type(error).__name__, "message": safe_text(message_of(error), masker), "traceback": told}
