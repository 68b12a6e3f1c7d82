"""Keep ids apart from the `random` module, which belongs to the application.

The SDK draws ids from it, so a node that seeds it would repeat span ids, by which the record tells steps apart.
"""

from __future__ import annotations

import os
import random
from typing import Any

_own = random.Random()  # Seeded by the system, and several times quicker than asking it for each span.
os.register_at_fork(after_in_child=_own.seed)


class Ids:
    """Ids that no seed repeats. It follows the SDK's `IdGenerator`, which is slow to import."""

    def generate_span_id(self) -> int:
        return _own.getrandbits(64) or 1

    def generate_trace_id(self) -> int:
        return int.from_bytes(os.urandom(16)) or 1

    def is_trace_id_random(self) -> bool:
        return True


class _SpanIds(Ids):
    """A generator that the application chose keeps its trace ids, since a backend such as X-Ray reads their form."""

    def __init__(self, chosen: Any) -> None:
        self._chosen = chosen

    def generate_trace_id(self) -> int:
        return int(self._chosen.generate_trace_id())

    def is_trace_id_random(self) -> bool:
        return bool(self._chosen.is_trace_id_random())


def give_own_ids(tracer: Any) -> None:
    """For Wavetrail's tracer from any provider. The application's other tracers stay as they are."""
    chosen = getattr(tracer, "id_generator", None)
    if chosen is not None and not isinstance(chosen, Ids):
        from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

        tracer.id_generator = Ids() if type(chosen) is RandomIdGenerator else _SpanIds(chosen)
