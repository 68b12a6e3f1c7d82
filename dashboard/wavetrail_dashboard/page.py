"""The page: one component, which is the viewer, and the answers to what it asks for.

Streamlit runs this only when another run is wanted. No text of the user's goes to a Streamlit element,
since most of those render Markdown; it reaches the browser only as the component's data.
"""

from __future__ import annotations

import base64
from pathlib import Path
from typing import Any, Final

import streamlit as st

from wavetrail import viewer
from wavetrail.errors import WavetrailError
from wavetrail.insight.text import safe
from wavetrail_dashboard.sources import Opened, Source, Sources

UPLOAD_LIMIT: Final = 100_000_000

_HERE = Path(__file__).parent
_BRIDGE = (_HERE / "bridge.js").read_text(encoding="utf-8")
_NO_CHROME = "<style>header[data-testid='stHeader'] { display: none }</style>"


def show(sources: Sources) -> None:
    st.set_page_config(page_title="Wavetrail", page_icon=str(_HERE / "icon.svg"), layout="wide")
    st.html(_NO_CHROME)
    component = st.components.v2.component("viewer", css=viewer.styles(), js=viewer.script() + _BRIDGE)
    component(key="viewer", data=_answer(sources), on_request_change=_take_request)


def _take_request() -> None:
    match st.session_state["viewer"].get("request"):
        case {"kind": "run", "id": str(name)}:
            st.session_state["wanted"] = Source("run", name)
        case {"kind": "file", "path": str(name)}:
            st.session_state["wanted"] = Source("file", name)
        case {"kind": "upload", "name": str(name), "base64": str(content)}:
            st.session_state["wanted"] = Source("upload", name, base64.b64decode(content))


def _answer(sources: Sources) -> dict[str, Any]:
    """What the viewer should show. If what was asked for cannot be opened, the run before it stays."""
    session = st.session_state
    session["turn"] = session.get("turn", 0) + 1  # Tells the browser of an answer that equals the last one.
    opened: Opened | None = session.get("opened")
    wanted = session.pop("wanted", None) or (opened.source if opened else None)
    if session["turn"] == 1:
        wanted = _named_in_url()
    runs, notice = [], None
    try:
        runs = sources.runs()
        if wanted := wanted or sources.default(runs):
            opened = session["opened"] = sources.open(wanted)
    except WavetrailError as error:
        notice = safe(str(error), lines=True)
    return {
        "turn": session["turn"],
        "library": {"location": safe(sources.store.location), "runs": runs, "upload_limit": UPLOAD_LIMIT},
        "source": opened and {opened.source.kind: opened.source.name},
        "replay": opened and opened.replay,
        "notice": notice,
    }


def _named_in_url() -> Source | None:
    if "run" in st.query_params:
        return Source("run", st.query_params["run"])
    return Source("file", st.query_params["file"]) if "file" in st.query_params else None
