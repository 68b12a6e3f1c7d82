"""Runs in PostgreSQL, for processes on any number of machines.

    wavetrail_runs      a row for each run: who owns it, its head (`summary`), and its snapshot once it has ended
    wavetrail_lines     the journals of the runs that have not ended, a row for each append
    wavetrail_secrets   what resuming needs and the record hides; apart, so that the others can be granted alone
    wavetrail_parcels   the runs' blobs

A run's `owner` is the key of an advisory lock that its process holds, which is how a crashed run is told from a
running one. Its `token` changes with every take-over, and each write names it, so an earlier owner writes nothing.
Writes are numbered by `version`, so one that is sent twice lands once, and none lands after one that was lost.
"""

from __future__ import annotations

import os
from collections.abc import Hashable
from secrets import randbits
from typing import Any, Final

from wavetrail.errors import RecordError
from wavetrail.stores.backend import (
    Head,
    Stored,
    exists_already,
    first_line,
    has_owner,
    is_run_id,
    no_such_run,
    not_the_owner,
    without_password,
)
from wavetrail.stores.postgres.blobs import TABLE, PostgresBlobs
from wavetrail.stores.postgres.connections import Database, database, options

# The lock makes processes that start together take turns: IF NOT EXISTS alone lets them collide.
_TABLES: Final = f"""
    SELECT pg_advisory_xact_lock(hashtext('wavetrail'), 0);
    CREATE TABLE IF NOT EXISTS wavetrail_runs (
        id text PRIMARY KEY,
        owner bigint,
        token bigint NOT NULL,
        version bigint NOT NULL DEFAULT 0,
        first_version bigint NOT NULL DEFAULT 0,
        summary bytea,
        step_count integer,  -- Only processes of the first version, which may share the database, use it.
        snapshot bytea
    );
    CREATE TABLE IF NOT EXISTS wavetrail_lines (
        id text REFERENCES wavetrail_runs ON DELETE CASCADE,
        version bigint,
        lines bytea NOT NULL,
        PRIMARY KEY (id, version)
    );
    CREATE TABLE IF NOT EXISTS wavetrail_secrets (
        id text PRIMARY KEY REFERENCES wavetrail_runs ON DELETE CASCADE,
        secrets bytea NOT NULL
    );
    {TABLE}
"""

_OWNED: Final = """CASE
    WHEN run.owner IS NULL THEN false
    WHEN pg_try_advisory_lock_shared(run.owner) THEN NOT pg_advisory_unlock_shared(run.owner)
    ELSE true END"""
_STATUS: Final = f"CASE WHEN snapshot IS NOT NULL THEN 'ended' WHEN {_OWNED} THEN 'running' ELSE 'crashed' END"

# A run at version 0 has written nothing. It is not shown, and if its owner has died, its id is free.
_BEGIN: Final = f"""
    WITH begun AS (
        INSERT INTO wavetrail_runs AS run (id, owner, token) VALUES (%(id)s, %(owner)s, %(token)s)
        ON CONFLICT (id) DO UPDATE SET owner = %(owner)s, token = %(token)s
        WHERE run.version = 0 AND (run.token = %(token)s OR NOT {_OWNED}) RETURNING id, version
    ), secrets AS (DELETE FROM wavetrail_secrets WHERE id = (SELECT id FROM begun))
    SELECT version FROM begun
"""
_TAKE_OVER: Final = f"""
    UPDATE wavetrail_runs run SET owner = %(owner)s, token = %(token)s
    WHERE id = %(id)s AND version > 0 AND (token = %(token)s OR NOT {_OWNED}) RETURNING version
"""
_DELETE: Final = f"""
    WITH gone AS (DELETE FROM wavetrail_runs run WHERE id = %(id)s AND NOT {_OWNED} RETURNING id),
    blobs AS (DELETE FROM wavetrail_parcels WHERE id = (SELECT id FROM gone))
    SELECT id FROM gone
"""
_EXISTS: Final = f"SELECT id FROM wavetrail_runs run WHERE id = %(id)s AND (version > 0 OR {_OWNED})"
_REVISION: Final = f"SELECT token, version, {_STATUS} FROM wavetrail_runs run WHERE id = %(id)s AND version > 0"
_SECRETS: Final = "SELECT secrets FROM wavetrail_secrets WHERE id = %(id)s"
_LIST: Final = f"SELECT id, {_STATUS}, coalesce(summary, '') FROM wavetrail_runs run WHERE version > 0"
_READ: Final = f"""
    SELECT {_STATUS}, coalesce(snapshot, (
        SELECT string_agg(lines, ''::bytea ORDER BY version) FROM wavetrail_lines
        WHERE id = run.id AND version >= run.first_version
    ), '') FROM wavetrail_runs run WHERE id = %(id)s AND version > 0
"""

_MINE: Final = "id = %(id)s AND token = %(token)s AND owner IS NOT NULL"
_WRITTEN: Final = "version = %(version)s, summary = %(head)s"
_ADD_LINES: Final = "INSERT INTO wavetrail_lines SELECT id, %(version)s, %(data)s FROM run RETURNING id"
_DROP_LINES: Final = "DELETE FROM wavetrail_lines WHERE id = (SELECT id FROM run)"
_APPEND: Final = f"""
    WITH run AS (UPDATE wavetrail_runs SET {_WRITTEN} WHERE {_MINE} AND version + 1 = %(version)s RETURNING id)
    {_ADD_LINES}
"""
# An append that was given up on may commit too late for the DELETE to see it. `first_version` leaves it unread.
_REWRITE: Final = f"""
    WITH run AS (
        UPDATE wavetrail_runs SET {_WRITTEN}, first_version = %(version)s, snapshot = NULL
        WHERE {_MINE} AND version < %(version)s RETURNING id
    ), lines AS ({_DROP_LINES})
    {_ADD_LINES}
"""
_FINISH: Final = f"""
    WITH run AS (UPDATE wavetrail_runs SET {_WRITTEN}, snapshot = %(data)s, owner = NULL WHERE {_MINE} RETURNING id),
    lines AS ({_DROP_LINES}),
    secrets AS (DELETE FROM wavetrail_secrets WHERE id = (SELECT id FROM run) AND NOT %(resumable)s)
    SELECT id FROM run
"""
_KEEP_SECRETS: Final = f"""
    INSERT INTO wavetrail_secrets SELECT id, %(data)s FROM wavetrail_runs WHERE {_MINE} FOR UPDATE
    ON CONFLICT (id) DO UPDATE SET secrets = wavetrail_secrets.secrets || excluded.secrets RETURNING id
"""
_LET_GO: Final = f"""
    WITH never_was AS (DELETE FROM wavetrail_runs WHERE {_MINE} AND version = 0)
    UPDATE wavetrail_runs SET owner = NULL WHERE {_MINE} AND version > 0 RETURNING id
"""
_REACHED: Final = "SELECT version FROM wavetrail_runs WHERE id = %(id)s AND token = %(token)s"


class PostgresBackend:
    """Making one connects to nothing. All the backends of a process with the same `url` share their connections."""

    keeps_heads = True

    def __init__(self, url: str) -> None:
        options(url)  # A faulty address is refused here, before any of it can be shown.
        self._url, self.location = url, without_password(url)
        self.blobs = PostgresBlobs(lambda: self._database)

    @property
    def _database(self) -> Database:
        return database(self._url, _TABLES)

    def close(self) -> None:
        """Close this process's connections, which releases its runs. Further use opens new ones."""
        self._database.close()

    def begin(self, run_id: str) -> PostgresJournal:
        owned = PostgresJournal(self._database, run_id)
        if not owned.claim(_BEGIN):
            raise exists_already(self, run_id)
        return owned

    def take_over(self, run_id: str) -> PostgresJournal:
        owned = PostgresJournal(self._database, run_id)
        if is_run_id(run_id) and owned.claim(_TAKE_OVER):
            return owned
        raise self._refusal(run_id)

    def delete(self, run_id: str) -> None:
        if not self._row(_DELETE, run_id) and self._row(_EXISTS, run_id):
            raise has_owner(self, run_id)

    def secrets(self, run_id: str) -> bytes | None:
        row = self._row(_SECRETS, run_id)
        return row[0] if row else None

    def revision(self, run_id: str) -> Hashable:
        return self._row(_REVISION, run_id)

    def heads(self) -> list[Head]:
        heads = [Head(*row) for row in self._database.execute(_LIST, {})]
        # A run that ended, and whose process left, while the list was being made looks crashed: so ask again.
        if crashed := [head.id for head in heads if head.state == "crashed"]:
            heads = [head for head in heads if head.state != "crashed"]
            heads += [Head(*row) for row in self._database.execute(f"{_LIST} AND id = ANY(%(ids)s)", {"ids": crashed})]
        return heads

    def read(self, run_id: str) -> Stored | None:
        row = self._row(_READ, run_id)
        if row and row[0] == "crashed":  # Asked again for the same reason as in `heads`.
            row = self._row(_READ, run_id)
        return Stored(*row) if row else None

    def _row(self, statement: str, run_id: str) -> tuple[Any, ...] | None:
        return next(iter(self._database.execute(statement, {"id": run_id})), None) if is_run_id(run_id) else None

    def _refusal(self, run_id: str) -> RecordError:
        return has_owner(self, run_id) if self._row(_EXISTS, run_id) else no_such_run(self, run_id)


class PostgresJournal:
    def __init__(self, database: Database, run_id: str) -> None:
        self._database, self._process = database, os.getpid()
        self._token = randbits(63)
        self._mine = {"id": run_id, "token": self._token}
        self._version = 0

    def claim(self, statement: str) -> bool:
        """Send a statement that takes the run, and say whether it did."""
        lease = self._database.lease
        lease.hold(self._token)
        try:
            rows = self._database.execute(statement, self._mine | {"owner": lease.key})
        except BaseException:
            self._let_go_later()  # The claim may have landed.
            raise
        if rows:
            self._version = rows[0][0]
        else:
            lease.drop(self._token)
        return bool(rows)

    def append(self, lines: bytes, head: bytes) -> None:
        self._write(_APPEND, data=lines, head=head)

    def rewrite(self, lines: bytes, head: bytes) -> None:
        self._write(_REWRITE, data=lines, head=head)

    def keep_secrets(self, secrets: bytes) -> None:
        if not self._send(_KEEP_SECRETS, data=secrets):
            raise not_the_owner()

    def finish(self, snapshot: bytes, *, resumable: bool) -> None:
        self._write(_FINISH, data=snapshot, head=first_line(snapshot), resumable=resumable)
        self._database.lease.drop(self._token)

    def abandon(self) -> None:
        if os.getpid() == self._process:
            try:
                self._database.execute(_LET_GO, self._mine)
                self._database.lease.drop(self._token)
            except OSError:
                self._let_go_later()

    def _let_go_later(self) -> None:
        """Have the lease's thread release the run once the server is back."""
        self._database.lease.send_later(_LET_GO, self._mine)
        self._database.lease.drop(self._token)

    def _write(self, statement: str, **values: Any) -> None:
        self._version += 1
        if self._send(statement, version=self._version, **values):
            return
        reached = self._send(_REACHED)
        if not reached:
            raise not_the_owner()
        if reached[0][0] != self._version:  # If they are equal, the write landed and only its answer was lost.
            raise OSError("the run has been let go of, or the server lacks an earlier write of it")

    def _send(self, statement: str, **values: Any) -> list[tuple[Any, ...]]:
        if os.getpid() != self._process:
            raise OSError("the run belongs to the process that this one was forked from")
        return self._database.execute(statement, self._mine | values, patient=True)
