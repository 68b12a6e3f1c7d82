"""Keep a fault in the watching from reaching the workflow that is watched."""

from __future__ import annotations

import traceback
from pathlib import Path
from types import TracebackType

from wavetrail.otel.logs import logger


class Guard:
    """`with guard:` goes around an adapter's own code, and never around the user's. It logs its first fault."""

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
            # Its message may quote the state, and which run's secrets to look for is not known here.
            place = traceback.extract_tb(frames)[-1]
            fault = f"{type(error).__name__} in {Path(place.filename).name}, line {place.lineno}"
            logger.warning(
                "Recording a %s run failed (%s). It goes on, but its record may lack steps.", self._source, fault
            )
        return True
