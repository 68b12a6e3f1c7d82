"""`Retry`, which says when a failed node runs again, and `Limit`, which bounds concurrency and rate."""

from __future__ import annotations

import inspect
import itertools
import math
import random
import threading
import time
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from typing import Any, Final, TypeAlias
from weakref import WeakSet

from wavetrail.errors import RuleError

Wake: TypeAlias = Callable[[], None]

LONGEST_BACKOFF: Final = 60.0

_jitter = random.SystemRandom()  # The user's seeded sequence is left alone.
_ordering = threading.Lock()


def is_seconds(value: Any) -> bool:
    return type(value) is not bool and isinstance(value, int | float) and 0 <= value < 1e9


@dataclass(frozen=True, kw_only=True, slots=True)
class Retry:
    """Run a node up to `attempts` times.

    The wait starts at `backoff` seconds and doubles up to a minute, with up to half as much again of jitter. `on` is
    the exceptions to retry, or a function of the exception. By default, that is all but a broken rule of the engine.
    """

    attempts: int = 3
    backoff: float = 0.5
    on: Any = None

    def __post_init__(self) -> None:
        if type(self.attempts) is not int or self.attempts < 1:
            raise ValueError(f"attempts must be a whole number, 1 or more, not {self.attempts!r}.")
        if not is_seconds(self.backoff):
            raise ValueError(f"backoff must be a number of seconds, 0 or more, not {self.backoff!r}.")
        if not (
            self.on is None or self._classes() is not None or (callable(self.on) and not isinstance(self.on, type))
        ):
            raise TypeError(f"on= takes an exception class, several, or a function of the exception, not {self.on!r}.")
        if inspect.iscoroutinefunction(self.on):
            raise TypeError("on= cannot be async. Give it a plain function of the exception.")

    def _classes(self) -> tuple[type, ...] | None:
        given = tuple(self.on) if isinstance(self.on, list | tuple | set) else (self.on,)
        return given if all(isinstance(cls, type) and issubclass(cls, BaseException) for cls in given) else None

    def wait_after(self, attempt: int, error: Exception) -> float | None:
        """The seconds until the next attempt, or None if there is to be none."""
        if attempt >= self.attempts:
            return None
        if self.on is None:
            again = not isinstance(error, RuleError)
        else:
            again = self.on(error) if (classes := self._classes()) is None else isinstance(error, classes)
        wait = min(self.backoff * 2.0 ** min(attempt - 1, 64), max(LONGEST_BACKOFF, self.backoff))
        return wait * _jitter.uniform(1, 1.5) if again else None


class Slots:
    """A semaphore that never blocks. Whoever is refused keeps their place in line, and is woken at their turn."""

    __slots__ = ("__weakref__", "_free", "_line", "_lock", "awaits")

    def __init__(self, count: float) -> None:
        self.awaits: WeakSet[Slots] | None = None
        """The slots that are needed inside the steps that hold these. These links never form a circle."""
        self._free = count
        self._line: dict[Wake, None] = {}
        self._lock = threading.Lock()

    def take(self, wake: Wake) -> bool:
        with self._lock:
            if self._free < 1 or (self._line and next(iter(self._line)) != wake):
                self._line[wake] = None
                return False
            self._free -= 1
            if self._line:
                del self._line[wake]
                self._call_next()
            return True

    def give(self) -> None:
        with self._lock:
            self._free += 1
            if self._line:
                self._call_next()

    def leave(self, wake: Wake) -> None:
        with self._lock:
            self._line.pop(wake, None)
            self._call_next()

    def waits_for(self, others: Collection[Slots]) -> bool:
        return self in others or any(slots.waits_for(others) for slots in self.awaits or ())

    def _call_next(self) -> None:
        if self._line and self._free >= 1:
            next(iter(self._line))()


class Limit:
    """At most `concurrency` steps at once, and `per_second` attempts a second, evenly spaced.

    One `Limit` is shared by all the nodes, runs and threads that use it.
    """

    def __init__(self, *, concurrency: int | None = None, per_second: float | None = None) -> None:
        if concurrency is not None and (type(concurrency) is not int or concurrency < 1):
            raise ValueError(f"concurrency must be a whole number, 1 or more, not {concurrency!r}.")
        if per_second is not None and not (is_seconds(per_second) and per_second > 0):
            raise ValueError(f"per_second must be a number above 0, not {per_second!r}.")
        if concurrency is None and per_second is None:
            raise ValueError("A Limit needs concurrency=, per_second= or both.")
        self.concurrency, self.per_second = concurrency, per_second
        self._pools: dict[Hashable, Slots] = {}
        self._next_start = -math.inf
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return f"Limit(concurrency={self.concurrency}, per_second={self.per_second})"

    def slots(self, kind: Hashable, around: Collection[Slots]) -> Slots:
        """The slots for a step of `kind`, inside steps that hold `around`.

        A step must never wait for slots whose holders may be waiting for that step, which would be a deadlock. In that
        case it gets a further set of slots.
        """
        with _ordering:
            pools = (self._pool((kind, tier), self.concurrency or math.inf) for tier in itertools.count())
            slots = next(pool for pool in pools if not pool.waits_for(around))
            for held in around:
                held.awaits = held.awaits or WeakSet()
                held.awaits.add(slots)
            return slots

    def gate(self, kind: Hashable) -> Slots:
        """A single slot for the step that is next under the rate, so that runs are served in the order they came."""
        return self._pool(("gate", kind), 1)

    def _pool(self, key: Hashable, count: float) -> Slots:
        return self._pools.get(key) or self._pools.setdefault(key, Slots(count))

    def admit(self) -> float:
        """Returns 0 and counts an attempt if the rate allows one now, and otherwise the seconds to wait."""
        if self.per_second is None:
            return 0
        with self._lock:
            if (now := time.monotonic()) < self._next_start:
                return self._next_start - now
            self._next_start = now + 1 / self.per_second
            return 0
