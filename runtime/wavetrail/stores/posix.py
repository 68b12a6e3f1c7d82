"""The calls that the stores need and that only POSIX systems have. No other module of the stores makes any."""

from __future__ import annotations

import fcntl
import os

at_fork = os.register_at_fork


def try_lock(file: int, *, shared: bool = False) -> bool:
    """Lock an open file without waiting, and say whether that worked. The lock ends with the process, at the latest."""
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def unlock(file: int) -> None:
    """Release a file's lock. Closing the file does not do that while a forked child still shares it."""
    fcntl.flock(file, fcntl.LOCK_UN)
