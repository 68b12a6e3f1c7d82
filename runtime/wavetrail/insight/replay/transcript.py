"""A session's transcript for the viewer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from wavetrail.insight.costs import usage_by
from wavetrail.insight.replay import heading
from wavetrail.insight.replay.costs import breakdown_json, usage_if_any
from wavetrail.insight.replay.messages import message_json
from wavetrail.insight.session_turns import SessionTurn
from wavetrail.insight.text import failure, long, safe, took


def transcript_json(turns: Sequence[SessionTurn]) -> dict[str, Any]:
    return {
        "turns": [*map(_turn, turns)],
        "cost": breakdown_json(usage_by(spent for turn in turns for spent in turn.by_model.items())),
    }


def _turn(turn: SessionTurn) -> dict[str, Any]:
    run, error = turn.run, turn.error
    messages = [message_json(message) | ({"aside": safe(aside)} if aside else {}) for message, aside in turn.messages]
    view = {"run": heading(run), "duration": took(run), "messages": messages, **usage_if_any(turn.usage)}
    view["questions"] = [long(each.question) for each in turn.questions]
    return view | {"error": failure(error.type, error.message)} if error else view
