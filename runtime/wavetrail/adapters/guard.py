"""Keep a fault in an adapter from reaching the workflow that is watched."""

from __future__ import annotations

import traceback
from pathlib import Path
from types import TracebackType

from wavetrail.otel.logs import logger


class Guard:
    """A context manager that swallows exceptions, and logs the first. It goes around an adapter's own code only."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._logged = False

    def __enter__(self) -> None:
        pass

    def __exit__(self, cls: type | None, error: BaseException | None, frames: TracebackType | None) -> bool:
        if not isinstance(error, Exception):
            return False
        if not self._logged:
            self._logged = True
            # The error's message is left out: it may quote the state, and no run's masker is at hand.
            place = traceback.extract_tb(frames)[-1]
            fault = f"{type(error).__name__} in {Path(place.filename).name}, line {place.lineno}"
            logger.warning(
                "Recording a %s run failed (%s). It goes on, but its record may lack steps.", self._source, fault
            )
        return True
