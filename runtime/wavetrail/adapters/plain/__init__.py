"""Record plain Python: `@workflow`, `@node` and `laps`.

`decorators` wrap a function, and `calls` follow one call of it. `strands` say which steps a step follows, the
`ledger` says which step made each change, and `body` reports both to the watch.
"""

from wavetrail.adapters.plain.decorators import node, workflow
from wavetrail.adapters.plain.loops import laps

__all__ = ["laps", "node", "workflow"]
