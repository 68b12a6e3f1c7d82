"""How large a record may be. One that is larger is refused before it is read, and so is not held in memory."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, Final

from wavetrail.errors import RecordError

MAX_BYTES: Final = 2**30

_CHUNK = 2**20


def check_size(size: int, source: str) -> None:
    if size > MAX_BYTES:
        raise RecordError(
            f"{source} has {size:,} bytes, and a run's record may have {MAX_BYTES:,}. "
            "If it is one, keep large values out of the state, and put their paths there."
        )


def read_all(file: BinaryIO, source: str) -> bytes:
    """What an open file or pipe holds. A pipe has no size, so it is measured as it comes."""
    check_size(size := os.fstat(file.fileno()).st_size, source)
    with memory_named(source):
        chunks = [file.read(size)]
        while chunk := file.read(_CHUNK):
            check_size(size := size + len(chunk), source)
            chunks.append(chunk)
        return b"".join(chunks)


@contextmanager
def memory_named(source: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise RecordError(f"{source} does not fit in this process's memory. Open it where there is more.") from None
