"""Runs in PostgreSQL. `backend` has the tables and the statements, and `connections` the pool and the lease."""

from wavetrail.stores.postgres.backend import PostgresBackend

__all__ = ["PostgresBackend"]
