"""Whether this process can be counted on to run its exit handlers.

`import wavetrail` imports this at once, so that a fork is noticed even if the rest is first used in the child.
"""

import os
import sys

_FIRST_PID = os.getpid()


def is_forked() -> bool:
    """Whether this process was forked after Wavetrail had been imported."""
    return os.getpid() != _FIRST_PID


def may_vanish() -> bool:
    """Whether this is a child, forked or of `multiprocessing`. Those leave by `os._exit`, or are killed by a pool."""
    processes = sys.modules.get("multiprocessing")
    return is_forked() or (processes is not None and processes.parent_process() is not None)
