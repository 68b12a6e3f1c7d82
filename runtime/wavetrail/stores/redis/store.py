"""The store and the journal. A write returns once the server has it, and outlasts a short absence of the server."""

from __future__ import annotations

import os
import time
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, Final

import orjson

from wavetrail.errors import RecordError
from wavetrail.record import journal
from wavetrail.stores import base
from wavetrail.stores.redis import scripts
from wavetrail.stores.redis.blobs import RedisBlobs
from wavetrail.stores.redis.lease import Lease
from wavetrail.stores.redis.server import Server

if TYPE_CHECKING:
    from wavetrail.record.models import Summary

_LOST: Final = {
    b"gone": "the server no longer has the run: it was deleted, or lost in a restart (turn on appendonly)",
    b"gap": "the server lacks some of the run's earlier steps, as after a restart (turn on appendonly)",
}


class RedisStore:
    def __init__(self, address: str, *, lease: float = 15, patience: float = 5) -> None:
        """A silent owner counts as dead after `lease` seconds. A write waits `patience` seconds for the server."""
        self._server = Server(address)
        self._lease = Lease(self._server, lease)
        self._patience = patience
        self.location = base.without_password(address)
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
        refusals = {b"owned": base.has_owner, b"exists": base.exists_already, b"unknown": base.no_such_run}
        if answer in refusals:
            raise refusals[answer](self, run_id)

    def delete(self, run_id: str) -> None:
        self._check(self._server.call(scripts.DELETE, run_id), run_id)

    def _ask(self, script: str, name: str) -> Any:
        try:
            return self._server.call(script, name.encode(errors="replace"))
        except OSError as error:
            raise RecordError(
                f"The store {self.location} cannot be read: {error}. "
                "Mend it, or name another with store= or WAVETRAIL_STORE."
            ) from None

    def secrets(self, run_id: str) -> bytes | None:
        secrets: bytes | None = self._ask(scripts.SECRETS, run_id)
        return secrets

    def revision(self, run_id: str) -> Hashable:
        revision: bytes | None = self._ask(scripts.REVISION, run_id)
        return revision

    def read(self, run_id: str) -> bytes:
        if not (found := self._ask(scripts.READ, run_id)):
            raise base.no_such_run(self, run_id)
        state, data = found[0].decode(), b"".join(found[1])
        try:
            return data if state == "ended" else journal.fold(data, state, f"Run {run_id} in {self.location}")
        except (ValueError, LookupError, TypeError, AttributeError):
            raise RecordError(f"Run {run_id} in {self.location} is damaged, and cannot be read.") from None

    def summaries(self) -> list[Summary | base.Unreadable]:
        heads: dict[str, bytes] = {}
        cursor = b""
        while cursor != b"0":  # A page at a time, so that the server is never kept from the runs that are writing.
            cursor, page = self._ask(scripts.HEADS, cursor.decode() or "0")
            heads |= {run_id.decode(): _first_line(state, head) for run_id, state, head in page if state}
        return base.listing(self, heads.items())


def _first_line(state: bytes, head: bytes | None) -> bytes:
    if not head or state == b"ended":
        return head or b""
    return b'%b,"status":"%b"%b' % (head[:-1], state, journal.SUMMARY_END)


class RedisJournal:
    def __init__(self, server: Server, lease: Lease, run_id: str, token: str, patience: float) -> None:
        self._server, self._lease, self._patience = server, lease, patience
        self._run_id, self._token = run_id, token
        self._writes = 0
        self._summary: dict[str, Any] = {}
        self._steps: set[bytes] = set()

    def append(self, lines: bytes) -> None:
        self._check_held()
        self._write("append", lines, self._head_after(lines))

    def rewrite(self, lines: bytes) -> None:
        self._check_held()
        self._steps.clear()
        self._write("rewrite", lines, self._head_after(lines))

    def keep_secrets(self, secrets: bytes) -> None:
        self._check_held()
        self._write("secrets", secrets)

    def finish(self, snapshot: bytes, *, resumable: bool = False) -> None:
        self._check_held()
        self._write("suspend" if resumable else "finish", snapshot, snapshot[: snapshot.find(b"\n") + 1])
        self._lease.drop(self._token)

    def abandon(self) -> None:
        if self._lease.holds(self._token):
            self._lease.release(self._run_id, self._token)

    def _check_held(self) -> None:
        if not self._lease.holds(self._token):
            raise base.not_the_owner()

    def _head_after(self, lines: bytes) -> bytes:
        """The summary so far, less the status, which depends on whether this process is alive when it is read."""
        if lines.startswith(b'{"run":'):
            self._summary = {"format": journal.FORMAT, **orjson.loads(lines[: lines.index(b"\n")])["run"]["summary"]}
            self._summary.pop("status", None)
        self._steps.update(journal.own_steps(lines))
        return orjson.dumps(self._summary | {"step_count": len(self._steps)})

    def _write(self, kind: str, data: bytes, head: bytes = b"") -> None:
        self._writes += 1
        arguments = self._run_id, self._token, self._writes, kind, data, head
        answer = self._server.call(scripts.WRITE, *arguments, patience=self._patience)
        if answer != b"ok":
            raise OSError(_LOST[answer]) if answer in _LOST else base.not_the_owner()
