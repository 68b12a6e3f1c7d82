"""The default store: a folder that only its owner can read, and that git ignores.

    runs/<id>.json       a finished run's snapshot
    live/<id>.jsonl      the journal of a run that has not ended, which its owner keeps locked
    secrets/<id>.json    what resuming a run needs and its record must not show; and beside it, <id>.parcels/

Where a run has both, the snapshot counts. So a run ends when its snapshot appears, and goes on when that is
removed. A journal with no whole line is not yet a run.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Hashable
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from wavetrail.errors import RecordError
from wavetrail.record import journal
from wavetrail.record.sizes import MAX_BYTES, memory_named, read_all
from wavetrail.stores import locks
from wavetrail.stores.base import Unreadable, exists_already, has_owner, is_run_id, listing, no_such_run, not_the_owner
from wavetrail.stores.blobs import FolderBlobs

if TYPE_CHECKING:
    from wavetrail.record.models import Summary

T = TypeVar("T")

_NOT_IN_A_NAME = re.compile("[/\0\ud800-\udc7f\udd00-\udfff]")  # The surrogates that stand for no byte.


class FolderStore:
    def __init__(self, folder: str | Path) -> None:
        self.location = os.path.abspath(os.path.expanduser(folder))

    @property
    def blobs(self) -> FolderBlobs:
        return FolderBlobs(f"{self.location}/secrets", self._create)

    def _snapshot_path(self, run_id: str) -> str:
        return f"{self.location}/runs/{run_id}.json"

    def _journal_path(self, run_id: str) -> str:
        return f"{self.location}/live/{run_id}.jsonl"

    def _secrets_path(self, run_id: str) -> str:
        return f"{self.location}/secrets/{run_id}.json"

    def begin(self, run_id: str) -> FolderJournal:
        if not is_run_id(run_id):
            raise RecordError(f"{run_id!r} cannot be a run's id. Use up to 128 letters, digits, '_', '.' and '-'.")
        run = FolderJournal(self, run_id)
        if run.exists():
            run.abandon()
            raise exists_already(self, run_id)
        return run

    def take_over(self, run_id: str) -> FolderJournal:
        if self.revision(run_id) is not None:
            run = FolderJournal(self, run_id)
            if run.exists():  # It may have been deleted since.
                return run
            run.abandon()
        raise no_such_run(self, run_id)

    def secrets(self, run_id: str) -> bytes | None:
        if is_run_id(run_id):
            with suppress(FileNotFoundError):
                return Path(self._secrets_path(run_id)).read_bytes()
        return None

    def delete(self, run_id: str) -> None:
        self.take_over(run_id).delete()
        self.blobs.drop(run_id)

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
        for folder in (root, root / "runs", root / "live", root / "secrets"):
            with suppress(FileExistsError):
                folder.mkdir(mode=0o700, parents=True)
                (folder / ".gitignore").write_text("*\n")

    def summaries(self) -> list[Summary | Unreadable]:
        # Journals are listed before and after, so that a run which ends or resumes meanwhile is not missed.
        ids = self._ids("live", ".jsonl") | self._ids("runs", ".json") | self._ids("live", ".jsonl")
        return listing(self, ((run_id, self._first_line(run_id)) for run_id in ids))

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
        if not _is_file_name(run_id):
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
        path = self._snapshot_path(run_id)
        with open(path, "rb") as file:
            return read_all(file, path)

    def _read_journal(self, run_id: str) -> bytes:
        path = self._journal_path(run_id)
        with open(path, "rb") as file:
            status = "running" if _is_owned(file.fileno()) else "crashed"
            lines = read_all(file, path)
        if b"\n" not in lines:
            raise FileNotFoundError(path)
        with memory_named(path):
            return journal.fold(lines, status, path)

    def revision(self, run_id: str) -> Hashable:
        if _is_file_name(run_id):
            for revision in (self._snapshot_revision, self._journal_revision, self._snapshot_revision):
                with suppress(OSError):
                    if found := revision(run_id):
                        return found
        return None

    def _snapshot_revision(self, run_id: str) -> Hashable:
        status = os.stat(self._snapshot_path(run_id))
        return status.st_ino, status.st_mtime_ns, status.st_size

    def _journal_revision(self, run_id: str) -> Hashable:
        with open(self._journal_path(run_id), "rb") as file:
            status = os.fstat(file.fileno())
            if status.st_size <= MAX_BYTES and not file.readline().endswith(b"\n"):
                return None
            return status.st_ino, status.st_mtime_ns, status.st_size, _is_owned(file.fileno())


def _is_file_name(run_id: str) -> bool:
    """Looser than `is_run_id`, since a file that was copied in goes by its own name. It still leads nowhere else."""
    return not _NOT_IN_A_NAME.search(run_id)


def _is_owned(file: int) -> bool:
    # A run that has just ended or rewritten its journal also lets go, but that file is then gone.
    return locks.is_locked(file) or not os.fstat(file).st_nlink


class FolderJournal:
    def __init__(self, store: FolderStore, run_id: str) -> None:
        self._with_folders = store._with_folders
        self._path, self._snapshot_path = store._journal_path(run_id), store._snapshot_path(run_id)
        self._secrets_path = store._secrets_path(run_id)
        self._draft_path = f"{self._path}.tmp"
        self._has_snapshot = self._may_have_secrets = False
        owned = self._with_folders(lambda: locks.own(self._path))
        if owned is None:
            raise has_owner(store, run_id)
        self._file, self._size_at_claim = owned

    def exists(self) -> bool:
        """Whether anything was stored of the run before. A last line that was only partly written is cut off."""
        self._has_snapshot = os.access(self._snapshot_path, os.F_OK)
        if 0 < (size := self._size_at_claim) <= MAX_BYTES:
            size = Path(self._path).read_bytes().rfind(b"\n") + 1
            os.ftruncate(self._file.number, size)
        self._may_have_secrets = self._has_snapshot or size > 0
        return self._may_have_secrets

    def append(self, lines: bytes) -> None:
        self._file.write(lines)

    def rewrite(self, lines: bytes) -> None:
        earlier, self._file = self._file, self._put(lines, self._path, lock=True)
        earlier.close()
        if self._has_snapshot:
            _remove(self._snapshot_path)
            self._has_snapshot = False

    def keep_secrets(self, secrets: bytes) -> None:
        if self._file.number < 0:
            raise not_the_owner()
        self._may_have_secrets = True
        with closing(self._with_folders(lambda: locks.OwnedFile(self._secrets_path))) as file:
            file.write(secrets)

    def finish(self, snapshot: bytes, *, resumable: bool = False) -> None:
        self._put(snapshot, self._snapshot_path).close()
        if self._may_have_secrets and not resumable:
            _remove(self._secrets_path)
        _remove(self._path)
        self._file.close()

    def abandon(self) -> None:
        if self._file.number >= 0:
            with suppress(OSError):
                if self._has_snapshot:
                    _remove(self._path)  # It served only as the lock.
                elif not os.fstat(self._file.number).st_size:
                    _remove(self._secrets_path, self._path)
            self._file.unlock()

    def delete(self) -> None:
        try:
            _remove(self._secrets_path, self._draft_path, self._snapshot_path, self._path)
        finally:
            self._file.close()

    def _put(self, data: bytes, path: str, *, lock: bool = False) -> locks.OwnedFile:
        """Make a file that appears whole or not at all, and give it still open."""
        if self._file.number < 0:
            raise not_the_owner()

        def put() -> locks.OwnedFile:
            file = locks.OwnedFile(self._draft_path, os.O_TRUNC)  # A killed owner may have left one.
            try:
                if lock:
                    file.lock()
                file.write(data)
                os.rename(self._draft_path, path)
            except OSError:
                file.close()
                _remove(self._draft_path)
                raise
            return file

        return self._with_folders(put)


def _remove(*paths: str) -> None:
    for path in paths:
        with suppress(FileNotFoundError):
            os.unlink(path)
