"""Who owns a run in a folder: the process that holds the exclusive lock on the file now at its journal's path.

The system drops the lock when the process dies. Readers hold a shared lock for an instant, to learn whether
there is an owner, and are never mistaken for one.
"""

from __future__ import annotations

import errno
import fcntl
import os
import threading
import time
from typing import Final

_READERS_GET_SECONDS: Final = 10

_open: set[OwnedFile] = set()
_no_fork = threading.RLock()  # Re-entrant, since a finaliser or a signal handler may end a run at any moment.


class OwnedFile:
    """A private file, open for appending. A forked child gets no share in it, or its lock would outlive its owner."""

    def __init__(self, path: str, flags: int = 0) -> None:
        with _no_fork:
            self.number = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | flags, 0o600)
            _open.add(self)

    def write(self, data: bytes) -> None:
        while data := data[os.write(self.number, data) :]:
            pass

    def lock(self) -> bool:
        """False if another process, or another thread, has the exclusive lock."""
        deadline = time.monotonic() + _READERS_GET_SECONDS
        while not _try(self.number, fcntl.LOCK_EX):
            if is_locked(self.number):
                return False
            if time.monotonic() > deadline:
                raise OSError(errno.EBUSY, "a process that was reading the run is stuck")
            time.sleep(0.001)
        return True

    def unlock(self) -> None:
        """Close, and let go even while a subprocess that is being started still shares the file."""
        fcntl.flock(self.number, fcntl.LOCK_UN)
        self.close()

    def close(self) -> None:
        with _no_fork:
            if self in _open:
                _open.remove(self)
                number, self.number = self.number, -1
                os.close(number)


def own(path: str) -> tuple[OwnedFile, int] | None:
    """The file at `path`, made if need be and locked, and its size. None if it has an owner."""
    while True:
        file = OwnedFile(path)
        try:
            locked = file.lock()
            if locked and (status := os.fstat(file.number)).st_nlink:
                return file, status.st_size
        except OSError:
            file.close()
            raise
        file.close()  # If the lock was had, its last owner removed or replaced the file before letting go.
        if not locked:
            return None


def is_locked(file: int) -> bool:
    if not _try(file, fcntl.LOCK_SH):
        return True
    fcntl.flock(file, fcntl.LOCK_UN)  # Closing would not do, if the process has forked meanwhile.
    return False


def _try(file: int, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _disown() -> None:
    _no_fork.release()
    for file in list(_open):
        file.close()


os.register_at_fork(before=_no_fork.acquire, after_in_parent=_no_fork.release, after_in_child=_disown)
