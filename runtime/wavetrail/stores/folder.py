"""The default store: a folder that only its owner can read, and that git ignores.

    runs/<id>.json     a finished run's snapshot
    live/<id>.jsonl    the journal of a run that has not ended

A run's process holds a lock on its journal. The system drops the lock when the process dies, which is how
a crashed run is told from a running one.
"""

from __future__ import annotations

import fcntl
import os
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from wavetrail.errors import RecordError
from wavetrail.record import journal
from wavetrail.stores.base import Unreadable, is_run_id, newest_first, no_such_run, summarise

if TYPE_CHECKING:
    from wavetrail.record.models import Summary

T = TypeVar("T")


class FolderStore:
    def __init__(self, folder: str | Path) -> None:
        self.location = os.path.abspath(os.path.expanduser(folder))

    def _snapshot_path(self, run_id: str) -> str:
        return f"{self.location}/runs/{run_id}.json"

    def _journal_path(self, run_id: str) -> str:
        return f"{self.location}/live/{run_id}.jsonl"

    def begin(self, run_id: str) -> FolderJournal:
        return FolderJournal(self._journal_path(run_id), self._snapshot_path(run_id), self._with_folders)

    def _with_folders(self, write: Callable[[], T]) -> T:
        """Folders are made when they are missed: by the first run, or after someone has cleared them out."""
        try:
            return write()
        except FileNotFoundError:
            self._create()
            return write()

    def _create(self) -> None:
        root = Path(self.location)
        # In a folder that was there before, only what Wavetrail adds is hidden from git.
        for folder in (root, root / "runs", root / "live"):
            with suppress(FileExistsError):
                folder.mkdir(mode=0o700, parents=True)
                (folder / ".gitignore").write_text("*\n")

    def summaries(self) -> list[Summary | Unreadable]:
        # Journals are listed first: a run that ends meanwhile then turns up twice, rather than never.
        live, finished = self._ids("live", ".jsonl"), self._ids("runs", ".json")
        return newest_first([summarise(self, run_id, self._first_line(run_id)) for run_id in live | finished])

    def _ids(self, folder: str, suffix: str) -> set[str]:
        try:
            names = os.listdir(f"{self.location}/{folder}")
        except FileNotFoundError:
            return set()
        except OSError as error:
            raise RecordError(
                f"The store {self.location} cannot be read: {error.strerror}. "
                "Mend it, or name another with store= or WAVETRAIL_STORE."
            ) from None
        return {name.removesuffix(suffix) for name in names if name.endswith(suffix) and name[0] != "."}

    def _first_line(self, run_id: str) -> bytes:
        with suppress(OSError), open(self._snapshot_path(run_id), "rb") as file:
            return file.readline(2**16)
        return b""

    def read(self, run_id: str) -> bytes:
        if "/" in run_id or "\0" in run_id:
            raise no_such_run(self, run_id)
        try:
            # The snapshot is tried again last, since the run may end between the first two tries.
            for read in (self._read_snapshot, self._read_journal, self._read_snapshot):
                with suppress(FileNotFoundError):
                    return read(run_id)
        except OSError as error:
            raise RecordError(f"Run {run_id} in {self.location} cannot be read: {error.strerror}.") from None
        raise no_such_run(self, run_id)

    def _read_snapshot(self, run_id: str) -> bytes:
        from wavetrail.record.reading import check_size

        path = Path(self._snapshot_path(run_id))
        check_size(path.stat().st_size, str(path))
        return path.read_bytes()

    def _read_journal(self, run_id: str) -> bytes:
        path = self._journal_path(run_id)
        lines = Path(path).read_bytes()
        status = "running" if _is_locked(path) else "crashed"
        try:
            return journal.fold(lines, status)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise RecordError(
                f"{path} holds no readable run: it is damaged, or its run has yet to write its first line. "
                "If it stays so, delete it."
            ) from None

    def revision(self, run_id: str) -> Hashable:
        if is_run_id(run_id):
            for path in (self._snapshot_path(run_id), self._journal_path(run_id)):
                with suppress(OSError):
                    status = os.stat(path)
                    return path, status.st_mtime_ns, status.st_size, _is_locked(path)
        return None


def _is_locked(path: str) -> bool:
    with open(path, "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        # A run that has just ended or rewritten its journal also lets go, but that file is then gone.
        return not os.path.samestat(os.stat(path), os.fstat(file.fileno()))


class FolderJournal:
    def __init__(self, path: str, snapshot_path: str, with_folders: Callable[[Callable[[], Any]], Any]) -> None:
        self._path, self._snapshot_path, self._with_folders = path, snapshot_path, with_folders
        self._file: int = with_folders(lambda: _create_private(path))
        fcntl.flock(self._file, fcntl.LOCK_EX)

    def append(self, lines: bytes) -> None:
        _write_all(self._file, lines)

    def rewrite(self, lines: bytes) -> None:
        earlier, self._file = self._file, self._with_folders(lambda: self._put(lines, self._path, lock=True))
        os.close(earlier)

    def finish(self, snapshot: bytes) -> None:
        os.close(self._with_folders(lambda: self._put(snapshot, self._snapshot_path)))
        with suppress(FileNotFoundError):
            os.unlink(self._path)
        self.abandon()

    def _put(self, data: bytes, path: str, *, lock: bool = False) -> int:
        """Make a file that appears whole or not at all, and give it still open."""
        draft = f"{self._path}.tmp"
        file = _create_private(draft)
        try:
            if lock:
                fcntl.flock(file, fcntl.LOCK_EX)
            _write_all(file, data)
            os.rename(draft, path)
        except OSError:
            os.close(file)
            os.unlink(draft)
            raise
        return file

    def abandon(self) -> None:
        os.close(self._file)


def _create_private(path: str) -> int:
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)


def _write_all(file: int, data: bytes) -> None:
    while data := data[os.write(file, data) :]:
        pass
