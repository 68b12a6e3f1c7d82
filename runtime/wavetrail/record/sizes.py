"""Refuse a huge file that is no record, before it is read into memory.

A run's own record has no limit but the memory of the process that opens it, so whatever was written can be opened.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, Final

from wavetrail.errors import RecordError

MAX_BYTES: Final = 2**30
"""The most that is read of a trace, of a pipe, or of a file that does not begin as a run's record does."""

_RECORD_OPENINGS: Final = (b'{"format":', b'{"run":')

_CHUNK = 2**20


def check_size(size: int, source: str) -> None:
    if size > MAX_BYTES:
        raise RecordError(
            f"{source} has {size:,} bytes, and a file that Wavetrail did not write may have {MAX_BYTES:,}. "
            "If it is a run's record, open it as it was written, without formatting it."
        )


def read_all(file: BinaryIO, source: str) -> bytes:
    """What an open file or pipe holds. A pipe has no size, so it is measured as it comes."""
    size = os.fstat(file.fileno()).st_size
    with memory_named(source):
        chunks = [file.read(_CHUNK)]
        if chunks[0].startswith(_RECORD_OPENINGS):
            return chunks[0] + file.read()
        check_size(size, source)
        size = len(chunks[0])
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
