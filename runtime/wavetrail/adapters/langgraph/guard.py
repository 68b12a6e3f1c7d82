"""The guard that all parts of the adapter share, so that a fault is logged once."""

from typing import Final

from wavetrail.adapters.guard import Guard

guard: Final = Guard("LangGraph")
