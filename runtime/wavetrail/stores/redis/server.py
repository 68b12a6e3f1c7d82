"""The connections to one Redis server. Every failure comes out as an `OSError` that has no password in it."""

from __future__ import annotations

import re
from functools import cache
from typing import Any, Final

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from wavetrail.errors import RecordError
from wavetrail.stores.outage import OutageClock

_ADDRESS: Final = re.compile(r"rediss?://[^/?#]*(/\d*)?(\?[^#@]*)?")
_TIMEOUT_SECONDS: Final = 10
_MOST_CONNECTIONS: Final = 16


class Server:
    def __init__(self, address: str) -> None:
        try:
            # The client would take a stray part of a password for the host, and a misspelt database for 0.
            if not _ADDRESS.fullmatch(address):
                raise ValueError
            self._pool = redis.BlockingConnectionPool.from_url(
                address,
                protocol=2,
                max_connections=_MOST_CONNECTIONS,
                timeout=_TIMEOUT_SECONDS,
                socket_timeout=_TIMEOUT_SECONDS,
                socket_connect_timeout=_TIMEOUT_SECONDS,
                retry=Retry(NoBackoff(), 1),  # A pooled connection may have been closed since its last use.
            )
            self.connection()
        except (ValueError, TypeError, redis.RedisError):
            raise RecordError(
                "The Redis store's address cannot be understood. Write it as redis://USER:PASSWORD@HOST:PORT/NUMBER, "
                "with any of / ? # @ in the password percent-encoded, and only options that redis-py knows."
            ) from None
        self._script = cache(redis.Redis(connection_pool=self._pool).register_script)
        self._outage = OutageClock()

    def connection(self) -> Any:
        """A connection outside the pool, which connects when it is first used."""
        return self._pool.connection_class(**self._pool.connection_kwargs)

    def call(self, script: str, *arguments: str | bytes | int, patience: float = 0) -> Any:
        """Run a script. A server that is away, or still loading, gets `patience` seconds from the outage's start."""
        return self._outage.retry(lambda: self._attempt(script, arguments), patience)

    def _attempt(self, script: str, arguments: tuple[str | bytes | int, ...]) -> Any:
        try:
            return self._script(script)(args=arguments)
        except redis.RedisError as error:
            away = isinstance(error, redis.ConnectionError | redis.TimeoutError)
            away = away and not isinstance(error, redis.AuthenticationError)
            raise (ConnectionError if away else OSError)(str(error).partition(" script: ")[0].rstrip(".")) from error
