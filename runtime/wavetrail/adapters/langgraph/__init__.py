"""Watch LangGraph graphs. A call is a run, a superstep is a wave, and a task is a step.

`hooks` finds the calls to watch, `runs` follows one, `tasks` follows a node, `writes` gives parallel steps their own
patches, `config` reads tags and ids, and `handlers`, `callbacks` and `calls` record models and tools.
"""

from wavetrail.adapters.langgraph.hooks import PATCHES, instrument

__all__ = ["PATCHES", "instrument"]
