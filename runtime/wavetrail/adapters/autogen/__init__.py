"""Watch AutoGen's `GraphFlow`. A step is an agent's turn, a wave is a round of turns, and the state is the thread."""

from wavetrail.adapters.autogen.hooks import PATCHES
from wavetrail.adapters.options import set_options as instrument

__all__ = ["PATCHES", "instrument"]
