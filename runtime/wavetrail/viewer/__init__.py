"""The replay viewer: ES modules and CSS that show the JSON from `insight.replay`.

The viewer knows nothing of Streamlit. A host imports `mountViewer` from `index.js` and hands it data. Both hosts,
the exported HTML file and the Streamlit component, take a single script, which `linker` makes from the modules.
"""

from __future__ import annotations

from functools import cache
from pathlib import Path

_HERE = Path(__file__).parent


@cache
def styles() -> str:
    """The shared styles, and then each panel's own."""
    paths = [*sorted(_HERE.glob("styles/*.css")), *sorted(_HERE.glob("panels/*.css"))]
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)
