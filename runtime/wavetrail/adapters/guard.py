"""Keep a fault in an adapter from reaching the workflow that is watched."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import Any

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

    def reporting(self, report: Callable[[Any, BaseException | None], object]) -> Outcome:
        """A context manager that goes around the user's code, and then calls `report(result, error)` in this guard."""
        return Outcome(self, report)


class Outcome:
    """Reports how a `with` block ended. The block sets `result`, and an exception is reported and then goes on."""

    def __init__(self, guard: Guard, report: Callable[[Any, BaseException | None], object]) -> None:
        self._guard, self._report = guard, report
        self.result: Any = None

    def __enter__(self) -> Outcome:
        return self

    def __exit__(self, cls: type | None, error: BaseException | None, frames: TracebackType | None) -> None:
        with self._guard:
            self._report(self.result, error)
