"""Where a `Run` finds the code that shows it in a notebook.

The viewer is built on runs, so `run` cannot import it. `wavetrail/__init__.py`, which knows both, sets `notebook_html`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

notebook_html: Callable[[Any], str]
"""Gives the HTML for a `Run`."""
