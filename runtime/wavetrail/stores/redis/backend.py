"""The Redis backend. A write returns once the server has it, and outlasts a short absence of the server."""

from __future__ import annotations

import os
import time
from collections.abc import Hashable, Iterable
from typing import Any, Final

from wavetrail.errors import RecordError
from wavetrail.stores.backend import (
    Head,
    Stored,
    exists_already,
    first_line,
    has_owner,
    no_such_run,
    not_the_owner,
    without_password,
)
from wavetrail.stores.redis import scripts
from wavetrail.stores.redis.blobs import RedisBlobs
from wavetrail.stores.redis.lease import Lease
from wavetrail.stores.redis.server import Server

_LOST: Final = {
    b"gone": "the server no longer has the run: it was deleted, or lost in a restart (turn on appendonly)",
    b"gap": "the server lacks some of the run's earlier steps, as after a restart (turn on appendonly)",
}


class RedisBackend:
    keeps_heads = True

    def __init__(self, address: str, *, lease: float = 15, patience: float = 5) -> None:
        """A silent owner counts as dead after `lease` seconds. A write waits `patience` seconds for the server."""
        self._server = Server(address)
        self._lease = Lease(self._server, lease)
        self._patience = patience
        self.location = without_password(address)
        self.blobs = RedisBlobs(self._server, patience)

    def begin(self, run_id: str) -> RedisJournal:
        return self._claim(run_id, "new")

    def take_over(self, run_id: str) -> RedisJournal:
        return self._claim(run_id, "stored")

    def _claim(self, run_id: str, kind: str) -> RedisJournal:
        lease, token, deadline = self._lease, os.urandom(16).hex(), time.monotonic() + self._patience
        claim = scripts.CLAIM, run_id, token, lease.hold(token), lease.lease_ms, kind
        try:
            while (answer := self._server.call(*claim)) == b"absent":
                if time.monotonic() > deadline:
                    raise OSError(f"this process cannot subscribe to wavetrail:owner:* ({lease.trouble})")
                time.sleep(0.002)
            self._check(answer, run_id)
        except RecordError:
            lease.drop(token)
            raise
        except BaseException:
            lease.release(run_id, token)  # The claim may have arrived, though its answer did not.
            raise
        return RedisJournal(self._server, lease, run_id, token, self._patience)

    def _check(self, answer: bytes, run_id: str) -> None:
        refusals = {b"owned": has_owner, b"exists": exists_already, b"unknown": no_such_run}
        if answer in refusals:
            raise refusals[answer](self, run_id)

    def delete(self, run_id: str) -> None:
        self._check(self._server.call(scripts.DELETE, run_id), run_id)

    def _ask(self, script: str, name: str) -> Any:
        return self._server.call(script, name.encode(errors="replace"))

    def secrets(self, run_id: str) -> bytes | None:
        secrets: bytes | None = self._ask(scripts.SECRETS, run_id)
        return secrets

    def revision(self, run_id: str) -> Hashable:
        revision: bytes | None = self._ask(scripts.REVISION, run_id)
        return revision

    def read(self, run_id: str) -> Stored | None:
        found = self._ask(scripts.READ, run_id)
        return Stored(found[0].decode(), b"".join(found[1])) if found else None

    def heads(self) -> Iterable[Head]:
        heads: dict[bytes, Head] = {}  # A scan may give a run twice.
        cursor = b""
        while cursor != b"0":  # A page at a time, so that the server is never kept from the runs that are writing.
            cursor, page = self._ask(scripts.HEADS, cursor.decode() or "0")
            heads |= {run: Head(run.decode(), state.decode(), head or b"") for run, state, head in page if state}
        return heads.values()


class RedisJournal:
    def __init__(self, server: Server, lease: Lease, run_id: str, token: str, patience: float) -> None:
        self._server, self._lease, self._patience = server, lease, patience
        self._run_id, self._token = run_id, token
        self._writes = 0

    def append(self, lines: bytes, head: bytes) -> None:
        self._write("append", lines, head)

    def rewrite(self, lines: bytes, head: bytes) -> None:
        self._write("rewrite", lines, head)

    def keep_secrets(self, secrets: bytes) -> None:
        self._write("secrets", secrets)

    def finish(self, snapshot: bytes, *, resumable: bool) -> None:
        self._write("suspend" if resumable else "finish", snapshot, first_line(snapshot))
        self._lease.drop(self._token)

    def abandon(self) -> None:
        if self._lease.holds(self._token):
            self._lease.release(self._run_id, self._token)

    def _write(self, kind: str, data: bytes, head: bytes = b"") -> None:
        if not self._lease.holds(self._token):
            raise not_the_owner()
        self._writes += 1
        arguments = self._run_id, self._token, self._writes, kind, data, head
        answer = self._server.call(scripts.WRITE, *arguments, patience=self._patience)
        if answer != b"ok":
            raise OSError(_LOST[answer]) if answer in _LOST else not_the_owner()
