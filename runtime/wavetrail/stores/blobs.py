"""Blobs: what the processes that share a run hand to each other through its store.

They hold real values, so each store keeps them as it keeps secrets, and they go when their run is deleted. Unlike
the journal, any process may write them, and they can be there before the run is.
"""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Protocol


class Blobs(Protocol):
    """Names are safe as those of files. Every method raises `OSError` when the store cannot be used."""

    def put(self, run_id: str, blobs: Mapping[str, bytes], *, beside: str | None = None) -> None:
        """Each appears whole or not at all. With `beside`, nothing is written unless that blob is still there."""

    def get(self, run_id: str, names: Collection[str]) -> dict[str, bytes]:
        """Those of them that there are."""

    def drop(self, run_id: str, name: str | None = None) -> None:
        """Remove one of a run's blobs, or all."""


class FolderBlobs:
    def __init__(self, secrets: str, create: Callable[[], None]) -> None:
        """`create` makes the store's folders, of which `secrets` is one."""
        self._secrets, self._create = secrets, create

    def _folder(self, run_id: str) -> Path:
        return Path(f"{self._secrets}/{run_id}.parcels")

    def put(self, run_id: str, blobs: Mapping[str, bytes], *, beside: str | None = None) -> None:
        folder = self._folder(run_id)
        if beside is None:
            self._create()
            folder.mkdir(mode=0o700, exist_ok=True)
        elif not (folder / beside).exists():
            return
        for name, data in blobs.items():
            number, draft = tempfile.mkstemp(dir=folder, prefix=".")
            with open(number, "wb") as file:
                file.write(data)
            os.rename(draft, folder / name)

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
            with suppress(OSError):  # It has others.
                folder.rmdir()
