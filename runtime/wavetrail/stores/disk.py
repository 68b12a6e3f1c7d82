"""How long an event loop may be held for a write to a folder.

A healthy disk takes a write in microseconds, which is far less than handing it to a thread and back costs. But a disk
can be slow or hang. So a write that an event loop needs is made in one of three ways:

1. The loop makes it itself, during a burst of quick writes.
2. Otherwise a thread makes it, and the loop blocks for a moment. With a healthy disk that is enough, so runs that
   started together keep their order.
3. Once slow writes have used up the loop's allowance, a thread makes it and the run awaits it, as for a server.
"""

from __future__ import annotations

import asyncio
from concurrent.futures import Future
from contextlib import suppress
from time import monotonic
from typing import Any, Final

_QUICK: Final = 0.001
"""A write that takes fewer seconds than this is quick."""
_BURST_GAP: Final = 0.05
_LONGEST_BLOCK: Final = 0.02
_ALLOWANCE: Final = 0.015
_SHARE: Final = 0.01
"""Slow writes may hold event loops for `_ALLOWANCE` seconds, and then for this share of the time."""
_LONGEST_DISTRUST: Final = 600


class DiskSpeed:
    """What this process has lately seen of its disks."""

    def __init__(self) -> None:
        self._folder = ""
        """The folder of the last write. Another one may be on another disk."""
        self._burst_until = self._distrusted_until = 0.0

    def is_in_burst(self, folder: str) -> bool:
        """Whether an event loop may write to `folder` itself."""
        return folder == self._folder and self._distrusted_until < monotonic() < self._burst_until

    def note_write(self, folder: str, start: float) -> None:
        """Take in a write that began at `start` and has just ended."""
        now = monotonic()
        if now - start < _QUICK:
            self._folder, self._burst_until = folder, now + _BURST_GAP
        else:
            self._burst_until = 0
            if asyncio._get_running_loop():
                self._note_slow(start, now)

    def block_briefly(self, write: Future[Any]) -> None:
        """Block the event loop for a moment, for a write that a thread is making, unless the disk has been slow."""
        if (start := monotonic()) > self._distrusted_until:
            with suppress(TimeoutError):
                write.exception(_LONGEST_BLOCK)
            # If the write itself was quick, the time went on waking the thread, which says nothing about the disk.
            if (now := monotonic()) - start >= _QUICK and not (write.done() and now < self._burst_until):
                self._note_slow(start, now)

    def _note_slow(self, start: float, now: float) -> None:
        unused = now - _ALLOWANCE / _SHARE
        self._distrusted_until = min(
            max(self._distrusted_until, unused) + (now - start) / _SHARE, now + _LONGEST_DISTRUST
        )


speed = DiskSpeed()
