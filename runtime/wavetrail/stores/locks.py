"""Who owns a run in a folder. Ownership rests on file locks, which the system releases when their process dies.

An owner keeps its run's journal open, with an exclusive lock. So that open files stay bounded, a process does that for
`MOST_OPEN_JOURNALS` runs only. For any further run it writes a marker, which names its lease: one locked file that all
those runs share. Markers and leases are in `.owners/`, beside the journals. Most stores never need that folder, and
then looking for a marker costs next to nothing.

Readers hold a shared lock for an instant, to learn whether there is an owner, and are never mistaken for one. That is
why `filelock` does not fit here: its `FileLock` has no shared mode, and its `ReadWriteLock` is far too slow.
"""

from __future__ import annotations

import errno
import os
import threading
import time
from contextlib import closing, suppress
from typing import Final

from wavetrail.stores import posix
from wavetrail.stores.backend import not_the_owner

MOST_OPEN_JOURNALS = 32

_READERS_GET_SECONDS: Final = 10
_APPEND: Final = os.O_WRONLY | os.O_APPEND

_open: set[PrivateFile] = set()
_leases: dict[str, _Lease] = {}
"""This process's lease in each folder that needs one."""
_no_fork = threading.RLock()  # Re-entrant, since a finaliser or a signal handler may end a run at any moment.


class PrivateFile:
    """A file that only this account can read, open for appending.

    A forked child closes its copy, or the file's lock would outlive the process that took it.
    """

    __slots__ = ("number",)

    def __init__(self, path: str, flags: int = os.O_CREAT) -> None:
        with _no_fork:
            self.number = os.open(path, _APPEND | flags, 0o600)
            _open.add(self)

    def write(self, data: bytes) -> None:
        while data := data[os.write(self.number, data) :]:
            pass

    def lock(self) -> bool:
        """Take the exclusive lock, waiting for readers. False if another process or thread has it."""
        deadline = time.monotonic() + _READERS_GET_SECONDS
        while not posix.try_lock(self.number):
            if _is_locked(self.number):
                return False
            if time.monotonic() > deadline:
                raise OSError(errno.EBUSY, "a process that was reading the run is stuck")
            time.sleep(0.001)
        return True

    def unlock(self) -> None:
        """Release the lock and close, even while a subprocess that is being started still shares the file."""
        if self.number >= 0:
            posix.unlock(self.number)
            self.close()

    def close(self) -> None:
        with _no_fork:
            if self in _open:
                _open.remove(self)
                number, self.number = self.number, -1
                os.close(number)


class _Lease:
    """A locked file that shows that this process lives. It is removed once no marker names it."""

    def __init__(self, folder: str) -> None:
        self.folder, self.name, self.markers = folder, os.urandom(8).hex(), 0
        with suppress(FileExistsError):
            os.mkdir(folder, 0o700)
        self.file = PrivateFile(f"{folder}/{self.name}")
        self.file.lock()

    @classmethod
    def hold(cls, folder: str) -> _Lease:
        with _no_fork:
            lease = _leases.get(folder)
            if lease is None or not os.fstat(lease.file.number).st_nlink:  # Someone may have cleared the folder.
                lease = _leases[folder] = cls(folder)
            lease.markers += 1
            return lease

    def release(self) -> None:
        with _no_fork:
            self.markers -= 1
            if not self.markers:
                if _leases.get(self.folder) is self:
                    del _leases[self.folder]
                self.file.close()
                remove(f"{self.folder}/{self.name}")


class OwnedJournal:
    """The file of a journal that this process owns."""

    __slots__ = ("_file", "_lease", "path", "size")

    def __init__(self, path: str, file: PrivateFile, size: int) -> None:
        """`file` is the journal, open and locked, and `size` its length when it was claimed."""
        self.path, self.size = path, size
        self._file: PrivateFile | None = file
        """The locked file that shows the owner to be alive: the journal, or the lease. None once released."""
        self._lease: _Lease | None = None
        if len(_open) > MOST_OPEN_JOURNALS:
            self._move_to_lease(file)

    def _move_to_lease(self, journal: PrivateFile) -> None:
        lease = _Lease.hold(os.path.dirname(_marker_of(self.path)))
        try:
            with closing(PrivateFile(_marker_of(self.path), os.O_CREAT | os.O_TRUNC)) as marker:
                marker.write(lease.name.encode())
        except OSError:
            lease.release()
            raise
        self._lease, self._file = lease, lease.file
        journal.unlock()

    @property
    def is_held(self) -> bool:
        """False once the run has been released, and in a forked child."""
        return self._file is not None and self._file.number >= 0

    def append(self, lines: bytes) -> None:
        if self._file is None or self._file.number < 0:
            raise not_the_owner()
        if self._lease is None:
            return self._file.write(lines)
        # As with an open journal, a run goes on if its folder is cleared. Its snapshot will hold everything.
        with suppress(FileNotFoundError), closing(PrivateFile(self.path, 0)) as file:
            file.write(lines)

    def replace(self, lines: bytes, draft: str) -> None:
        """Atomically put a journal with these lines in this one's place, staying its owner throughout."""
        file: PrivateFile | None = write_whole(lines, draft, self.path, lock=self._lease is None)
        if self._lease is None:
            file, self._file = self._file, file
        if file:
            file.close()

    def release(self, *, delete: bool) -> None:
        """Stop owning the run. `delete` removes its journal first."""
        file, self._file = self._file, None
        if file is None or file.number < 0:
            return
        try:
            if delete:
                remove(self.path)
        finally:
            if self._lease is None:
                file.close() if delete else file.unlock()
            else:
                try:
                    remove(_marker_of(self.path))
                finally:
                    self._lease.release()


def claim(path: str) -> OwnedJournal | None:
    """Own the journal at `path`, which is made if need be. None if it has an owner."""
    while True:
        file = PrivateFile(path)
        try:
            if not file.lock() or _is_live(lease := _lease_of(path)):
                file.unlock()
                return None
            if (status := os.fstat(file.number)).st_nlink:
                if lease is not None:  # Only now is it certain that the marker is no newer owner's.
                    remove(lease, _marker_of(path))
                return OwnedJournal(path, file, status.st_size)
        except OSError:
            file.close()
            raise
        file.close()  # The last owner removed or replaced this file before releasing it, so try the one there now.


def is_owned(path: str, file: int) -> bool:
    """Whether the journal at `path`, which a reader has open as `file`, has a live owner."""
    # An owner that ends its run or replaces the journal releases this file too, but only after unlinking it.
    return _is_locked(file) or _is_live(_lease_of(path)) or not os.fstat(file).st_nlink


def _is_locked(file: int) -> bool:
    if not posix.try_lock(file, shared=True):
        return True
    posix.unlock(file)
    return False


def _marker_of(journal: str) -> str:
    folder, _, name = journal.rpartition("/")
    return f"{folder}/.owners/{name}"


def _lease_of(journal: str) -> str | None:
    """The path of the lease that a journal's marker names. None if it has no marker, or only a half-written one."""
    if os.access(marker := _marker_of(journal), os.F_OK):
        with suppress(FileNotFoundError), open(marker, encoding="ascii", errors="ignore") as file:
            if (name := file.read(64)).isalnum():
                return f"{os.path.dirname(marker)}/{name}"
    return None


def _is_live(lease: str | None) -> bool:
    """Whether the process that made a lease still has it locked."""
    if lease is not None:
        with suppress(FileNotFoundError), open(lease, "rb") as file:
            return _is_locked(file.fileno())
    return False


def write_whole(data: bytes, draft: str, path: str, *, lock: bool = False) -> PrivateFile:
    """Make a file that appears at `path` whole or not at all, by way of `draft`. It is returned still open."""
    file = PrivateFile(draft, os.O_CREAT | os.O_TRUNC)  # A killed owner may have left a draft.
    try:
        if lock:
            file.lock()
        file.write(data)
        os.replace(draft, path)
    except OSError:
        file.close()
        remove(draft)
        raise
    return file


def remove(*paths: str) -> None:
    """Delete those of these files that exist."""
    for path in paths:
        try:  # noqa: SIM105 (every run ends here, and `suppress` is slower)
            os.unlink(path)
        except FileNotFoundError:
            pass


def _close_inherited() -> None:
    _no_fork.release()
    _leases.clear()
    for file in list(_open):
        file.close()


posix.at_fork(before=_no_fork.acquire, after_in_parent=_no_fork.release, after_in_child=_close_inherited)
