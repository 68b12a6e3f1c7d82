"""A process's sessions with one PostgreSQL database: a few that all its runs share, and one that shows it is alive.

Every statement is its own transaction, and may be sent again after a lost connection, so it must be harmless to
repeat. Failures come out as `OSError`, without the password. A forked child starts with no sessions.
"""

from __future__ import annotations

import atexit
import os
import re
import secrets
import select
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Final, TypeAlias
from weakref import WeakSet

import psycopg
from psycopg.conninfo import conninfo_to_dict

from wavetrail.errors import RecordError

Session: TypeAlias = psycopg.Connection[tuple[Any, ...]]

SHARED_SESSIONS: Final = 4
PATIENCE = 10.0
"""How long a run that is under way waits for a lost server to come back, in seconds."""
LEASE = 30.0
"""After this many seconds of silence the server ends a process's lease, as when it froze or its machine went."""

_PAUSE: Final = 0.1
# What the address leaves unsaid. Without them, a cut network would hold a run for a quarter of an hour.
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
_APPEAR: Final = """
    SET idle_session_timeout = {lease};
    SELECT pg_terminate_backend(pid) FROM pg_locks
    WHERE locktype = 'advisory' AND mode = 'ExclusiveLock' AND (classid::bigint << 32 | objid::bigint) = {key};
    SELECT pg_advisory_lock({key})
"""


def options(url: str) -> dict[str, Any]:
    """What to connect with."""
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
    def __init__(self, url: str, tables: str) -> None:
        self._options, self._tables = options(url), tables
        self._slots = threading.BoundedSemaphore(SHARED_SESSIONS)
        self._idle: list[Session] = []
        self._lost_at: float | None = None
        self.lease = Lease(self._connect)

    def _connect(self) -> Session:
        session = psycopg.connect(**self._options, autocommit=True)
        _sessions.add(session)
        session.execute(_SETTINGS)
        self._lost_at = None
        return session

    def execute(self, statement: str, values: Mapping[str, Any], *, patient: bool = False) -> list[tuple[Any, ...]]:
        """The statement's rows. All `patient` callers share one wait, so that an outage is not sat out run by run."""
        deadline = None
        while True:
            try:
                with self._slots:
                    return self._attempt(statement, values)
            except ConnectionError:
                self._lost_at = lost_at = self._lost_at or time.monotonic()
                deadline = deadline or lost_at + PATIENCE
                if not patient or time.monotonic() > deadline:
                    raise
                time.sleep(_PAUSE)

    def _attempt(self, statement: str, values: Mapping[str, Any]) -> list[tuple[Any, ...]]:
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

    A thread renews its lease, takes it again when the server has restarted, and sends what is `owed`.
    """

    def __init__(self, connect: Callable[[], Session]) -> None:
        self.key = secrets.randbits(63)
        self._connect = connect
        self._lock = threading.Lock()
        self._session: Session | None = None
        self._watched = False
        self._tokens: set[int] = set()
        self._owed: list[tuple[str, Mapping[str, Any]]] = []

    def hold(self, token: int) -> None:
        with self._lock:
            try:
                self._appear()
            except psycopg.Error as error:
                raise ConnectionError(_reason(error)) from None
            self._tokens.add(token)
            if not self._watched:
                threading.Thread(target=self._watch, name="wavetrail-postgres", daemon=True).start()
                self._watched = True

    def drop(self, token: int) -> None:
        self._tokens.discard(token)

    def owe(self, statement: str, values: Mapping[str, Any]) -> None:
        """Have a statement sent once the server can take it. It lapses when the process owns no more runs."""
        self._owed.append((statement, values))

    def _appear(self) -> Session:
        if self._session is None or self._session.closed:
            session = self._connect()
            session.execute(_APPEAR.format(key=self.key, lease=int(LEASE * 1000)))
            self._session = session
        with suppress(psycopg.Error):
            while self._owed:
                self._session.execute(*self._owed[0])
                del self._owed[0]
        return self._session

    def _watch(self) -> None:
        while True:
            self._wait()
            with self._lock:
                if not self._tokens:
                    self._watched = False
                    return self._leave()
                with suppress(psycopg.Error):
                    self._appear().execute("SELECT")

    def _wait(self) -> None:
        """Until the lease is due for renewal, or the server speaks unasked, which it does to say goodbye."""
        poll = select.poll()
        with self._lock:
            session = self._session
            if alive := session is not None and not session.closed:
                poll.register(session.fileno(), select.POLLIN)
        poll.poll(1000 * (LEASE / 6 if alive else _PAUSE))

    def _leave(self) -> None:
        if self._session is not None:
            self._session.close()
        # Under a new key, the runs that could not be let go of stay ownerless.
        self.key = secrets.randbits(63)
        self._owed.clear()

    def close(self) -> None:
        with self._lock:
            self._tokens.clear()
            self._leave()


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
    """A child that kept its parent's sockets would keep a dead parent's runs alive, and one that closed its sessions
    would close the parent's. So the sockets are swapped for nothing, and the sessions are never touched again.
    """
    with open(os.devnull) as nothing:
        for session in _sessions:
            with suppress(psycopg.Error):
                os.dup2(nothing.fileno(), session.fileno(), inheritable=False)
    _inherited.extend(_sessions)
    _sessions.clear()
    _databases.clear()


os.register_at_fork(after_in_child=_disown)
