"""A process's sessions with one PostgreSQL database: a few that all its runs share, and one that shows it is alive.

Every statement is its own transaction, and may be sent again after a lost connection, so it must be harmless to
repeat. Failures come out as `OSError`, without the password. A forked child starts with no sessions.

`psycopg_pool` does not fit here: it reports a wrong password or a refused connection only as a timeout, and in a forked
child it hands out the parent's sessions and can open no new one.
"""

from __future__ import annotations

import atexit
import os
import re
import secrets
import selectors
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Final, TypeAlias
from weakref import WeakSet

import psycopg
from psycopg.conninfo import conninfo_to_dict

from wavetrail.errors import RecordError
from wavetrail.stores import posix
from wavetrail.stores.outage import OutageClock

Session: TypeAlias = psycopg.Connection[tuple[Any, ...]]

SHARED_SESSIONS: Final = 4
PATIENCE = 10.0
"""How long a run that is under way waits for a lost server to come back, in seconds."""
LEASE = 30.0
"""After this many seconds of silence the server ends a process's lease, as when it froze or its machine went."""

_PAUSE: Final = 0.1
# Without these defaults, a cut network would hold a run for a quarter of an hour.
_DEFAULTS: Final = {
    "connect_timeout": 3,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 10_000,
    "fallback_application_name": "wavetrail",
}
# Writes wait for each other's rows, and must then see the row as it has become, whatever the server's default is.
# With the default compression, packing a long run takes several times as long as sending it.
_SETTINGS: Final = """
    SET default_transaction_isolation = 'read committed';
    SET lock_timeout = '10s';
    SELECT set_config(name, 'lz4', false) FROM pg_settings
    WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)
"""
# After a cut in the network, the server may not know yet that this process's earlier session has gone.
_ACQUIRE: Final = """
    SET idle_session_timeout = {lease};
    SELECT pg_terminate_backend(pid) FROM pg_locks
    WHERE locktype = 'advisory' AND mode = 'ExclusiveLock' AND (classid::bigint << 32 | objid::bigint) = {key};
    SELECT pg_advisory_lock({key})
"""


def options(url: str) -> dict[str, Any]:
    """The connection options in an address, with defaults for those that it leaves out."""
    # libpq's own complaints quote the address, and it takes the end of a password with @ or / in it for a host.
    with suppress(psycopg.Error, UnicodeError):
        given = conninfo_to_dict(url)
        host, port, name = (str(given.get(part, "")) for part in ("host", "port", "dbname"))
        if "@" not in host + name and re.fullmatch(r"[\d,]*", port):
            return _DEFAULTS | given
    raise RecordError(
        "The PostgreSQL address cannot be understood. Write it as postgresql://user:password@host:5432/database, "
        "with any of @ / ? % in the password percent-encoded."
    )


class Database:
    """A pool of at most `SHARED_SESSIONS` sessions, which are opened when they are needed, and the process's lease."""

    def __init__(self, url: str, tables: str) -> None:
        self._options, self._tables = options(url), tables
        self._slots = threading.BoundedSemaphore(SHARED_SESSIONS)
        self._idle: list[Session] = []
        self._outage = OutageClock()
        self.lease = Lease(self._connect)

    def _connect(self) -> Session:
        session = psycopg.connect(**self._options, autocommit=True)
        _sessions.add(session)
        session.execute(_SETTINGS)
        self._outage.reset()
        return session

    def execute(self, statement: str, values: Mapping[str, Any], *, patient: bool = False) -> list[tuple[Any, ...]]:
        """The statement's rows. A `patient` call is retried until the server has been away for `PATIENCE`."""
        return self._outage.retry(lambda: self._attempt(statement, values), PATIENCE if patient else 0)

    def _attempt(self, statement: str, values: Mapping[str, Any]) -> list[tuple[Any, ...]]:
        with self._slots:
            # With no idle session, or only one that has died since it was last used, a new one is opened.
            with suppress(IndexError, ConnectionError):
                return self._send(self._idle.pop(), statement, values)
            try:
                session = self._connect()
            except psycopg.Error as error:
                raise ConnectionError(_reason(error)) from None
            return self._send(session, statement, values)

    def _send(self, session: Session, statement: str, values: Mapping[str, Any]) -> list[tuple[Any, ...]]:
        try:
            try:
                cursor = session.execute(statement, values, binary=True)
            except psycopg.errors.UndefinedTable:
                session.execute(self._tables)
                cursor = session.execute(statement, values, binary=True)
            return cursor.fetchall()
        except psycopg.Error as error:
            raise (ConnectionError if session.closed else OSError)(_reason(error)) from None
        finally:
            if session.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                self._idle.append(session)
            else:
                session.close()

    def close(self) -> None:
        self.lease.close()
        with suppress(IndexError):
            while True:
                self._idle.pop().close()


class Lease:
    """An advisory lock on `key`, held for as long as this process owns a run. The server drops it with the session.

    A thread renews its lease, takes it again when the server has restarted, and sends what `send_later` left.
    """

    def __init__(self, connect: Callable[[], Session]) -> None:
        self.key = secrets.randbits(63)
        self._connect = connect
        self._lock = threading.Lock()
        self._session: Session | None = None
        self._has_thread = False
        self._tokens: set[int] = set()
        self._unsent: list[tuple[str, Mapping[str, Any]]] = []

    def hold(self, token: int) -> None:
        """Keep the lease until `token`, which stands for one run, is dropped."""
        with self._lock:
            try:
                self._acquire()
            except psycopg.Error as error:
                raise ConnectionError(_reason(error)) from None
            self._tokens.add(token)
            if not self._has_thread:
                threading.Thread(target=self._renew, name="wavetrail-postgres", daemon=True).start()
                self._has_thread = True

    def drop(self, token: int) -> None:
        self._tokens.discard(token)

    def send_later(self, statement: str, values: Mapping[str, Any]) -> None:
        """Have a statement sent once the server can take it. It lapses when the process owns no more runs."""
        self._unsent.append((statement, values))

    def _acquire(self) -> Session:
        """The session that holds the lock, connected anew if need be, after sending any statements that wait."""
        if self._session is None or self._session.closed:
            session = self._connect()
            session.execute(_ACQUIRE.format(key=self.key, lease=int(LEASE * 1000)))
            self._session = session
        with suppress(psycopg.Error):
            while self._unsent:
                self._session.execute(*self._unsent[0])
                del self._unsent[0]
        return self._session

    def _renew(self) -> None:
        while True:
            self._wait()
            with self._lock:
                if not self._tokens:
                    self._has_thread = False
                    return self._release()
                with suppress(psycopg.Error):
                    self._acquire().execute("SELECT")

    def _wait(self) -> None:
        """Sleep until the lease is due for renewal, or until the server closes the session."""
        with selectors.DefaultSelector() as selector:
            with self._lock:
                if self._session is not None and not self._session.closed:
                    selector.register(self._session.fileno(), selectors.EVENT_READ)
            selector.select(LEASE / 6) if selector.get_map() else time.sleep(_PAUSE)

    def _release(self) -> None:
        if self._session is not None:
            self._session.close()
        # Under a new key, the runs that could not be let go of stay ownerless.
        self.key = secrets.randbits(63)
        self._unsent.clear()

    def close(self) -> None:
        """Give the lease up. A thread that waits for a frozen server holds the lock, and must not delay an exit."""
        self._tokens.clear()
        if self._lock.acquire(timeout=_PAUSE):
            try:
                self._release()
            finally:
                self._lock.release()


def _reason(error: psycopg.Error) -> str:
    return (error.diag.message_primary or str(error)).partition("\n")[0].rstrip(".")


_databases: dict[str, Database] = {}
_sessions: WeakSet[Session] = WeakSet()
_inherited: list[Session] = []


def database(url: str, tables: str) -> Database:
    """This process's sessions with `url`. `tables` is run whenever a statement misses a table."""
    return _databases.get(url) or _databases.setdefault(url, Database(url, tables))


@atexit.register
def _close_all() -> None:
    for each in list(_databases.values()):
        each.close()


def _disown() -> None:
    """Drop the sessions that a forked child has inherited.

    Keeping their sockets would keep a dead parent's runs alive, and closing the sessions would close the parent's. So
    the sockets are replaced by the null device, and the sessions are never touched again.
    """
    with open(os.devnull) as nothing:
        for session in _sessions:
            with suppress(psycopg.Error):
                os.dup2(nothing.fileno(), session.fileno(), inheritable=False)
    _inherited.extend(_sessions)
    _sessions.clear()
    _databases.clear()


posix.at_fork(after_in_child=_disown)
