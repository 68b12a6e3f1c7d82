"""Describes the part that people have in a run: its open questions, their edits and answers, and a fork's origin."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from wavetrail.insight.text import listed, safe
from wavetrail.record.answers import Accepts

if TYPE_CHECKING:
    from wavetrail.record.models import Parent, Snapshot


class QuestionView(NamedTuple):
    id: str
    question: Any
    hint: str
    """Which answers fit, as in "Answer with True or False". Empty if any answer does."""


def open_questions(run: Snapshot) -> list[QuestionView]:
    found = []
    for one in run.questions:
        accepts = Accepts(one.type, one.choices)
        found.append(QuestionView(one.id, one.question, "" if accepts == Accepts() else safe(f"Answer with {accepts}")))
    return found


def supplied_values(run: Snapshot) -> list[tuple[str, dict[str, Any]]]:
    """The values that people gave the run after its input, in titled groups: each edit, and then the answers."""
    groups = [("Edited for this fork", run.parent.edit)] if run.parent else []
    groups += [(f"Edited before wave {edit.wave:,}", edit.values) for edit in run.edits]
    return [(title, values) for title, values in [*groups, ("Answers", run.answers)] if values]


def origin(parent: Parent, called: str = "") -> str:
    """Where a fork comes from: "step 4 of `1f3a`, with `draft` edited". `called` replaces the parent's id."""
    edited = f", with {listed([*parent.edit], most=4)} edited" if parent.edit else ""
    return f"step {parent.step} of {called or f'`{safe(parent.id)}`'}{edited}"
