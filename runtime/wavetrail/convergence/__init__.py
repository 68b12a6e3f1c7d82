"""The detectors that tell when a loop has stopped making progress.

They are pure and keep nothing between calls, so the engine, the adapters and insight can all use them.
"""

from wavetrail.convergence.base import FUSE_LAPS, Converge, Detector, State, detectors
from wavetrail.convergence.plateau import Plateau
from wavetrail.convergence.repeating import Repeating
from wavetrail.convergence.similar import Similar
from wavetrail.convergence.unchanged import Unchanged

__all__ = [
    "FUSE_LAPS",
    "Converge",
    "Detector",
    "Plateau",
    "Repeating",
    "Similar",
    "State",
    "Unchanged",
    "detectors",
]
