"""What people did to a run, and what it waits for them to do. Code stands between backticks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from wavetrail.insight.text import listed, safe
from wavetrail.record.answers import Accepts

if TYPE_CHECKING:
    from wavetrail.record.models import Parent, Question, Snapshot


def edits(run: Snapshot) -> list[tuple[str, dict[str, Any]]]:
    """Each set of fields that a person gave, under a title that says when."""
    first = [("Edited for this fork", run.parent.edit)] if run.parent and run.parent.edit else []
    return first + [(f"Edited before wave {edit.wave:,}", edit.values) for edit in run.edits]


def accepts(question: Question) -> str:
    """What fits as its answer, as in "Answer with True or False". Empty if anything does."""
    fitting = Accepts(question.type, question.choices)
    return "" if fitting == Accepts() else safe(f"Answer with {fitting}")


def origin(parent: Parent, called: str = "") -> str:
    """Where a fork comes from: "step 4 of `1f3a`, with `draft` edited". `called` stands in for the parent's id."""
    edited = f", with {listed([*parent.edit], most=4)} edited" if parent.edit else ""
    return f"step {parent.step} of {called or f'`{safe(parent.id)}`'}{edited}"
