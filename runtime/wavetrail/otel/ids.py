"""Ids for Wavetrail's own provider and its record, kept apart from the application's `random` module.

The SDK's default generator draws from that module, so a node that seeds it would repeat ids.
"""

from __future__ import annotations

import os
import random

_own = random.Random()  # Seeded by the system, and several times quicker than asking it for each span.
os.register_at_fork(after_in_child=_own.seed)


def new_span_id() -> str:
    """A span id, in hex."""
    return _own.getrandbits(64).to_bytes(8).hex()


class Ids:
    """Ids that no seed repeats. It follows the SDK's `IdGenerator`, which is slow to import."""

    def generate_span_id(self) -> int:
        return _own.getrandbits(64) or 1

    def generate_trace_id(self) -> int:
        return int.from_bytes(os.urandom(16)) or 1

    def is_trace_id_random(self) -> bool:
        return True
