"""What the viewer shows of a run's questions, answers, edits and parent, and what it may offer to do."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from wavetrail.insight.questions import accepts, edits, origin
from wavetrail.insight.replay.step_json import field_views
from wavetrail.insight.text import long, safe

if TYPE_CHECKING:
    from wavetrail.record.models import Snapshot


def questions(snapshot: Snapshot) -> dict[str, Any]:
    """A question's `id` is as it was recorded, to send back, and its `label` is the same for showing."""
    parent = snapshot.parent
    return {
        "can": {"resume": snapshot.can_resume, "fork": snapshot.can_fork},
        "questions": [
            {"id": one.id, "label": safe(one.id), "text": long(one.question), "accepts": accepts(one)}
            for one in snapshot.questions
        ],
        "answers": field_views(snapshot.answers),
        "edits": [[title, field_views(values)] for title, values in edits(snapshot)],
        "parent": parent and {"id": parent.id, "origin": origin(parent)},
    }
