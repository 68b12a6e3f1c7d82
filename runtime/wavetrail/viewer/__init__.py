"""The replay viewer: plain JavaScript and CSS that shows what `insight.replay` derives.

It knows nothing of Streamlit. A host calls `mountViewer(parent, host)` and hands it data (`core/shell.js`).
There is no build step: the files in `core/` share one scope, and each file in `panels/` gets a scope of its
own below it, so a new panel is one new file. A panel's styles may lie beside it, under the same name.
"""

from __future__ import annotations

from functools import cache
from pathlib import Path

_HERE = Path(__file__).parent


@cache
def script() -> str:
    """JavaScript that defines `mountViewer`. It needs strict mode, as in a module."""
    return "\n".join([*_read("core/*.js"), *(f"{{\n{panel}}}" for panel in _read("panels/*.js"))])


@cache
def styles() -> str:
    return "\n".join([*_read("styles/*.css"), *_read("panels/*.css")])


def _read(pattern: str) -> list[str]:
    return [path.read_text(encoding="utf-8") for path in sorted(_HERE.glob(pattern))]
