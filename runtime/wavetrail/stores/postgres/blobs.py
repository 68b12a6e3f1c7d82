"""Blobs in PostgreSQL. They have their own table, so that a role can be allowed to read runs but not blobs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Final

from wavetrail.stores.postgres.connections import Database

TABLE: Final = """
    CREATE TABLE IF NOT EXISTS wavetrail_parcels (id text, name text, data bytea NOT NULL, PRIMARY KEY (id, name))
"""

_PUT: Final = """
    INSERT INTO wavetrail_parcels SELECT %(id)s, * FROM unnest(%(names)b::text[], %(data)b::bytea[])
    WHERE %(beside)s::text IS NULL OR EXISTS (SELECT FROM wavetrail_parcels WHERE id = %(id)s AND name = %(beside)s)
    ON CONFLICT (id, name) DO UPDATE SET data = excluded.data RETURNING 1
"""
_GET: Final = "SELECT name, data FROM wavetrail_parcels WHERE id = %(id)s AND name = ANY(%(names)b::text[])"
_DROP: Final = "DELETE FROM wavetrail_parcels WHERE id = %(id)s AND name = coalesce(%(name)s, name) RETURNING 1"


class PostgresBlobs:
    def __init__(self, database: Callable[[], Database]) -> None:
        self._database = database

    def put(self, run_id: str, blobs: Mapping[str, bytes], *, beside: str | None = None) -> None:
        names = sorted(blobs)  # Two writers then lock their rows in the same order.
        values = {"id": run_id, "names": names, "data": [blobs[name] for name in names], "beside": beside}
        self._database().execute(_PUT, values, patient=beside is not None)

    def get(self, run_id: str, names: Collection[str]) -> dict[str, bytes]:
        return dict(self._database().execute(_GET, {"id": run_id, "names": [*names]}))

    def drop(self, run_id: str, name: str | None = None) -> None:
        self._database().execute(_DROP, {"id": run_id, "name": name})
