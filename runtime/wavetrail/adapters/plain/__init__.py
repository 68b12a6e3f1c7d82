"""Record plain Python: `@workflow`, `@node` and `laps`.

`decorators` and `wrappers` wrap a function, and `calls` follows one call of it. `branches` and `forks` say which steps
a step follows, `pending_changes` says which step made each change, and `body` reports both to the watch.
"""

from wavetrail.adapters.plain.decorators import node, workflow
from wavetrail.adapters.plain.loops import laps

__all__ = ["laps", "node", "workflow"]
