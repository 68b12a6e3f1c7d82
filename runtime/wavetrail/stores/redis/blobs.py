"""Blobs in Redis: a hash for each run."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from wavetrail.stores.redis import scripts
from wavetrail.stores.redis.server import Server


class RedisBlobs:
    def __init__(self, server: Server, patience: float) -> None:
        self._server, self._patience = server, patience

    def put(self, run_id: str, blobs: Mapping[str, bytes], *, beside: str | None = None) -> None:
        pairs = [part for name, data in blobs.items() for part in (name.encode(), data)]
        self._server.call(scripts.PUT_BLOBS, run_id, beside or "", *pairs, patience=self._patience if beside else 0)

    def get(self, run_id: str, names: Collection[str]) -> dict[str, bytes]:
        found = self._server.call(scripts.GET_BLOBS, run_id, *names)
        return {name.decode(): data for name, data in found}

    def drop(self, run_id: str, name: str | None = None) -> None:
        self._server.call(scripts.DROP_BLOBS, run_id, name or "")
