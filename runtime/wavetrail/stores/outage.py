"""Retry a call while its server is away."""

from __future__ import annotations

from collections.abc import Callable
from time import monotonic, sleep
from typing import Final, TypeVar

T = TypeVar("T")

_PAUSE: Final = 0.05


class OutageClock:
    """Times a server's outage from the first call that failed.

    All calls share it. Otherwise a run would sit out the wait for its step, and again to store that it has failed.
    """

    def __init__(self) -> None:
        self._away_since: float | None = None

    def reset(self) -> None:
        """Note that the server has answered."""
        self._away_since = None

    def retry(self, attempt: Callable[[], T], seconds: float) -> T:
        """Call `attempt`, and again after each `ConnectionError` until the server has been away for `seconds`."""
        deadline = None
        while True:
            try:
                result = attempt()
            except ConnectionError:
                self._away_since = since = self._away_since or monotonic()
                deadline = deadline or since + seconds
                if monotonic() >= deadline:
                    raise
                sleep(_PAUSE)
            else:
                self.reset()
                return result
