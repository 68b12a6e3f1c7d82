"""The lease by which a process shows Redis that it is alive, for as long as it owns any run.

The process listens on a channel, which it leaves the moment that it dies, and renews a key, which expires if it stalls
or its machine is cut off. It counts as alive only while it does both. Being wrongly taken for dead is safe, because
it is the token in each write that keeps a run to one writer.
"""

from __future__ import annotations

import threading
import time
import uuid
from typing import Any
from weakref import WeakSet

import redis

from wavetrail.stores import posix
from wavetrail.stores.redis import scripts
from wavetrail.stores.redis.server import Server

_all: WeakSet[Lease] = WeakSet()


class Lease:
    def __init__(self, server: Server, seconds: float) -> None:
        self._server, self._interval = server, seconds / 3
        self.lease_ms = round(seconds * 1000)
        self._reset()
        _all.add(self)

    def _reset(self) -> None:
        self.trouble = "no answer"
        self._lock = threading.RLock()
        self._name: str | None = None
        self._connection: Any = None
        self._tokens: set[str] = set()
        self._unreleased: dict[str, str] = {}

    def hold(self, token: str) -> str:
        """Keep the lease until `token`, which stands for one run, is dropped. Gives this process's name as owner."""
        with self._lock:
            if self._name is None:
                name, self._connection = uuid.uuid4().hex, self._server.connection()
                threading.Thread(target=self._renew, args=[name], name="wavetrail-redis", daemon=True).start()
                self._name = name
            self._tokens.add(token)
            return self._name

    def holds(self, token: str) -> bool:
        return token in self._tokens

    def drop(self, token: str) -> None:
        self._tokens.discard(token)

    def release(self, run_id: str, token: str) -> None:
        """Give up a run. A server that is away is told later, or the run would show as running until exit."""
        try:
            self._server.call(scripts.RELEASE, run_id, token)
        except OSError:
            self._unreleased[token] = run_id
        self.drop(token)

    def _renew(self, name: str) -> None:
        """Keep listening and renewing, across restarts of the server, until the process owns no more runs."""
        connection, listening = self._connection, False
        while self._needed():
            try:
                if not listening:
                    connection.disconnect()
                    connection.send_command("SUBSCRIBE", f"wavetrail:owner:{name}")
                    connection.read_response()
                listening = self._server.call(scripts.RENEW, name, self.lease_ms)
                for token, run_id in self._unreleased.copy().items():
                    self._server.call(scripts.RELEASE, run_id, token)
                    del self._unreleased[token]
                if connection.can_read(timeout=self._interval):  # Raises at once if the server goes.
                    connection.read_response()
            except (redis.RedisError, OSError) as error:
                self.trouble, listening = str(error).rstrip("."), False
                time.sleep(0.1)
        connection.disconnect()

    def _needed(self) -> bool:
        with self._lock:
            if not self._tokens:
                self._name = None  # Runs that could not be released are owned under this name, so they are let go.
                self._unreleased = {}
            return self._name is not None

    def _disown(self) -> None:
        if self._connection is not None:
            self._connection.disconnect()  # In a child, this closes only its own copy of the socket.
        self._reset()


def _after_fork() -> None:
    """Close a forked child's copy of the channel, which would keep its dead parent's runs from being resumed."""
    for lease in _all:
        lease._disown()


posix.at_fork(after_in_child=_after_fork)
