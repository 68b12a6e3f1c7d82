"""A run as one HTML file: the viewer and its replay, with nothing to fetch and no server.

The replay is inert JSON with every `<` escaped, so no recorded text can end its element. The page's own policy
allows this one script and no request, wherever the file is opened or served.
"""

from __future__ import annotations

import base64
import hashlib
import html
import json
from pathlib import Path
from typing import TYPE_CHECKING

from wavetrail import viewer
from wavetrail.insight.diagram_layout import graphviz
from wavetrail.insight.replay import replay
from wavetrail.insight.text import safe
from wavetrail.viewer.linker import link

if TYPE_CHECKING:
    from wavetrail.record.models import Snapshot

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · Wavetrail</title>
<link rel="icon" href="data:,">
<style>{styles}</style>
<body>
<noscript>This replay needs JavaScript. It makes no requests.</noscript>
<script type="application/json" id="replay">{data}</script>
<script type="module">{script}</script>
</html>
"""


def to_html(snapshot: Snapshot) -> str:
    """The replay as a file for someone else. It raises without Graphviz, since the file would lack its diagram."""
    graphviz()
    return page(snapshot)


def page(snapshot: Snapshot) -> str:
    script = link(Path(__file__).with_name("standalone.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return _PAGE.format(
        policy=f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; img-src data:",
        title=html.escape(safe(f"{snapshot.name} {snapshot.id}")),
        styles=viewer.styles(),
        # Not orjson: the replay of a deep value has more levels than orjson can write.
        data=json.dumps(replay(snapshot), ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
    )
