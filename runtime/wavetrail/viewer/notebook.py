"""A run as the output of a notebook's cell: its HTML replay, in a sandboxed frame.

The frame has an origin of its own, so the replay cannot reach the notebook's page, its kernel or another replay, and
their styles and keys stay apart. The line above it is all that shows where frames are stripped, as on GitHub.
"""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING, Final

from wavetrail.insight.text import count, dotted, safe
from wavetrail.viewer.export import page

if TYPE_CHECKING:
    from wavetrail.run import Run

MOST_BYTES: Final = 8_000_000
"""The largest replay to show. An output is saved in the notebook, and is sent again whenever that is opened."""

_STYLE = "display:block;box-sizing:border-box;width:100%;height:640px;border:1px solid #8884;border-radius:8px"


def to_notebook(run: Run) -> str:
    about = escape(safe(dotted(f"Run {run.id} of {run.name}", run.status, count(run.summary.step_count, "step"))))
    # A replay is seldom smaller than its record, so a huge run is refused before it is parsed.
    if (size := len(run.to_json())) <= MOST_BYTES:
        document = page(run.snapshot).replace("&", "&amp;").replace("'", "&#39;")  # JSON has far more double quotes.
        if (size := len(document.encode())) <= MOST_BYTES:
            return (
                f'<p style="margin:0 0 6px;opacity:0.7">{about}</p>'
                f'<iframe title="{about}" sandbox="allow-scripts" allow="clipboard-write" style="{_STYLE}" '
                f"srcdoc='{document}'></iframe>"
            )
    return (
        f"<p>{about}</p><p>At {size / 1e6:,.1f} MB it is too large to keep in a notebook, where a replay may have "
        f'{MOST_BYTES / 1e6:g} MB. Write it to a file with <code>run.save("run.json")</code>, and open that with '
        "<code>wavetrail dashboard run.json</code>.</p>"
    )
