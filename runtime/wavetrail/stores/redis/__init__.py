"""Runs in Redis. `scripts` has the keys and the rules, and `lease` says how an owner is known to be alive."""

from wavetrail.stores.redis.backend import RedisBackend

__all__ = ["RedisBackend"]
