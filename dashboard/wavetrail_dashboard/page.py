"""The Streamlit page: one component, which is the viewer. It gets its data from `api`.

No text of the user's goes to a Streamlit element, since most of those render Markdown.
"""

from __future__ import annotations

from pathlib import Path

import streamlit as st

from wavetrail import viewer
from wavetrail.viewer.linker import link

_HERE = Path(__file__).parent
_NO_CHROME = "<style>header[data-testid='stHeader'] { display: none }</style>"


def show() -> None:
    st.set_page_config(page_title="Wavetrail", page_icon=str(_HERE / "icon.svg"), layout="wide")
    st.html(_NO_CHROME)
    st.components.v2.component("viewer", css=viewer.styles(), js=link(_HERE / "bridge.js"))(key="viewer")
