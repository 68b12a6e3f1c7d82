"""The default backend: a folder that only its owner can read, and that git ignores.

    runs/<id>.json          a finished run's snapshot
    live/<id>.jsonl         the journal of a run that has not ended; `locks` says who owns it
    secrets/<id>.json       what resuming a run needs and its record must not show
    secrets/<id>.parcels/   its blobs

Where a run has both a snapshot and a journal, the snapshot counts. So a run ends when its snapshot appears, and goes
on when that is removed. A journal with no whole line is not yet a run.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypeVar

from wavetrail.record.sizes import MAX_BYTES, read_all
from wavetrail.stores import locks
from wavetrail.stores.backend import Head, Stored, exists_already, has_owner, is_run_id, no_such_run, not_the_owner

T = TypeVar("T")

_NOT_IN_A_NAME = re.compile("[/\0\ud800-\udc7f\udd00-\udfff]")  # The surrogates that stand for no byte.


class FolderBackend:
    keeps_heads = False

    def __init__(self, folder: str) -> None:
        """`folder` is an absolute path. It is made by the first write."""
        self.location = folder
        self.blobs = FolderBlobs(self)

    def snapshot_path(self, run_id: str) -> str:
        return f"{self.location}/runs/{run_id}.json"

    def journal_path(self, run_id: str) -> str:
        return f"{self.location}/live/{run_id}.jsonl"

    def secrets_path(self, run_id: str) -> str:
        return f"{self.location}/secrets/{run_id}.json"

    def with_folders(self, write: Callable[..., T], *arguments: Any) -> T:
        """Call `write`, making the folders if it misses one: in the first run, or after someone has deleted them."""
        try:
            return write(*arguments)
        except FileNotFoundError:
            root = Path(self.location)
            # In a folder that was there before, only what Wavetrail adds is hidden from git.
            for folder in (root, root / "runs", root / "live", root / "secrets"):
                with suppress(FileExistsError):
                    folder.mkdir(mode=0o700, parents=True)
                    (folder / ".gitignore").write_text("*\n")
            return write(*arguments)

    def begin(self, run_id: str) -> FolderJournal:
        run = FolderJournal(self, run_id)
        if run.existed:
            run.abandon()
            raise exists_already(self, run_id)
        return run

    def take_over(self, run_id: str) -> FolderJournal:
        if self.revision(run_id) is not None:
            run = FolderJournal(self, run_id)
            if run.existed:  # It may have been deleted since.
                return run
            run.abandon()
        raise no_such_run(self, run_id)

    def delete(self, run_id: str) -> None:
        self.take_over(run_id).delete()
        self.blobs.drop(run_id)

    def secrets(self, run_id: str) -> bytes | None:
        if is_run_id(run_id):
            with suppress(FileNotFoundError):
                return Path(self.secrets_path(run_id)).read_bytes()
        return None

    def heads(self) -> Iterator[Head]:
        # Journals are listed before and after, so that a run which ends or resumes meanwhile is not missed.
        for run_id in self._ids("live", ".jsonl") | self._ids("runs", ".json") | self._ids("live", ".jsonl"):
            try:
                with open(self.snapshot_path(run_id), "rb") as file:
                    yield Head(run_id, "ended", file.readline(2**16))
            except OSError:
                yield Head(run_id, "running", b"")  # With no data, its real state comes from reading it.

    def _ids(self, folder: str, suffix: str) -> set[str]:
        try:
            names = os.listdir(f"{self.location}/{folder}")
        except FileNotFoundError:
            return set()
        return {name.removesuffix(suffix) for name in names if name.endswith(suffix) and name[0] != "."}

    def read(self, run_id: str) -> Stored | None:
        return _either(run_id, self._read_snapshot, self._read_journal, FileNotFoundError)

    def _read_snapshot(self, run_id: str) -> Stored:
        with open(path := self.snapshot_path(run_id), "rb") as file:
            return Stored("ended", read_all(file, path), path)

    def _read_journal(self, run_id: str) -> Stored | None:
        with open(path := self.journal_path(run_id), "rb") as file:
            is_owned = locks.is_owned(path, file.fileno())
            lines = read_all(file, path)
        return Stored("running" if is_owned else "crashed", lines, path) if b"\n" in lines else None

    def revision(self, run_id: str) -> Hashable:
        return _either(run_id, self._snapshot_revision, self._journal_revision, OSError)

    def _snapshot_revision(self, run_id: str) -> Hashable:
        status = os.stat(self.snapshot_path(run_id))
        return status.st_ino, status.st_mtime_ns, status.st_size

    def _journal_revision(self, run_id: str) -> Hashable:
        with open(path := self.journal_path(run_id), "rb") as file:
            status = os.fstat(file.fileno())
            if status.st_size <= MAX_BYTES and not file.readline().endswith(b"\n"):
                return None
            return status.st_ino, status.st_mtime_ns, status.st_size, locks.is_owned(path, file.fileno())


def _either(
    run_id: str, of_snapshot: Callable[[str], T], of_journal: Callable[[str], T | None], missing: type[OSError]
) -> T | None:
    """Ask a run's snapshot, or else its journal. `missing` is the error which means that a file is not there."""
    if not _NOT_IN_A_NAME.search(run_id):  # Looser than `is_run_id`: a file that was copied in goes by its own name.
        for ask in (of_snapshot, of_journal, of_snapshot):  # The run may end between the first two tries.
            with suppress(missing):
                if found := ask(run_id):
                    return found
    return None


class FolderJournal:
    def __init__(self, backend: FolderBackend, run_id: str) -> None:
        """Claim the run. A last line that a killed owner had only partly written is cut off."""
        self._backend, self._run_id = backend, run_id
        self._snapshot_path = backend.snapshot_path(run_id)
        # Beside the snapshot, since a rename within one folder is the cheaper.
        self._draft_path = f"{self._snapshot_path}.tmp"
        file = backend.with_folders(locks.claim, backend.journal_path(run_id))
        if file is None:
            raise has_owner(backend, run_id)
        self._file = file
        self._has_snapshot = os.access(self._snapshot_path, os.F_OK)
        if 0 < (size := file.size) <= MAX_BYTES:
            try:
                os.truncate(file.path, size := Path(file.path).read_bytes().rfind(b"\n") + 1)
            except OSError:
                file.release(delete=False)
                raise
        self.existed = self._may_have_secrets = self._has_snapshot or size > 0
        """Whether anything was stored of the run before it was claimed."""

    def append(self, lines: bytes, head: bytes) -> None:
        self._file.append(lines)

    def rewrite(self, lines: bytes, head: bytes) -> None:
        self._as_owner(self._file.replace, lines, self._draft_path)
        if self._has_snapshot:
            locks.remove(self._snapshot_path)
            self._has_snapshot = False

    def keep_secrets(self, secrets: bytes) -> None:
        self._may_have_secrets = True
        with closing(self._as_owner(locks.PrivateFile, self._backend.secrets_path(self._run_id))) as file:
            file.write(secrets)

    def finish(self, snapshot: bytes, *, resumable: bool) -> None:
        self._as_owner(locks.write_whole, snapshot, self._draft_path, self._snapshot_path).close()
        if self._may_have_secrets and not resumable:
            locks.remove(self._backend.secrets_path(self._run_id))
        self._file.release(delete=True)

    def abandon(self) -> None:
        if not self._file.is_held:
            return
        is_only_a_lock = self._has_snapshot
        with suppress(OSError):
            if not is_only_a_lock and not os.path.getsize(self._file.path):  # The run never came to exist.
                is_only_a_lock = True
                locks.remove(self._backend.secrets_path(self._run_id))
        with suppress(OSError):
            self._file.release(delete=is_only_a_lock)

    def delete(self) -> None:
        """Remove the run's files, and release it."""
        try:
            locks.remove(self._backend.secrets_path(self._run_id), self._draft_path, self._snapshot_path)
        except OSError:
            self.abandon()
            raise
        self._file.release(delete=True)

    def _as_owner(self, write: Callable[..., T], *arguments: Any) -> T:
        if not self._file.is_held:
            raise not_the_owner()
        return self._backend.with_folders(write, *arguments)


class FolderBlobs:
    """A folder for each run's blobs, with a file for each."""

    def __init__(self, backend: FolderBackend) -> None:
        self._backend = backend

    def _folder(self, run_id: str) -> Path:
        return Path(f"{self._backend.location}/secrets/{run_id}.parcels")

    def put(self, run_id: str, blobs: Mapping[str, bytes], *, beside: str | None = None) -> None:
        folder = self._folder(run_id)
        if beside is None:
            self._backend.with_folders(lambda: folder.mkdir(mode=0o700, exist_ok=True))
        elif not (folder / beside).exists():
            return
        for name, data in blobs.items():
            locks.write_whole(data, f"{folder}/.{os.urandom(8).hex()}", f"{folder}/{name}").close()

    def get(self, run_id: str, names: Collection[str]) -> dict[str, bytes]:
        folder, found = self._folder(run_id), {}
        for name in names:
            with suppress(FileNotFoundError):
                found[name] = (folder / name).read_bytes()
        return found

    def drop(self, run_id: str, name: str | None = None) -> None:
        folder = self._folder(run_id)
        with suppress(FileNotFoundError):
            if name is None:
                return shutil.rmtree(folder)
            (folder / name).unlink()
            with suppress(OSError):  # The folder still holds other blobs.
                folder.rmdir()
