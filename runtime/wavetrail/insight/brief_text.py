"""A brief as plain text. It says just what the JSON does, and is never wrapped, padded or coloured."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from textwrap import indent
from typing import Any

from wavetrail.insight.text import count, dotted

Json = dict[str, Any]

_PLACES = {
    "error": "the error",
    "finding": "the first finding",
    "failed_call": "the last failed call",
    "cut_off": "the last reply that was cut off",
    "end": "the end",
}


def brief_text(brief: Json) -> str:
    """The text for the document that `insight.brief` builds."""
    who = (f"{label} {brief[label]}" for label in ("session", "user") if brief[label])
    size = dotted(brief["status"], count(brief["step_count"], "step"), brief["took"], *who)
    error, fault, kinds = brief["error"], brief["fault"], brief["findings"]["kinds"]
    place = f" (#{fault['step']} {fault['node']})" if fault["step"] else ""
    counted = ", ".join(f"{number:,} {kind}" for kind, number in kinds.items())
    sections = {
        f"Run {brief['id']} of {brief['name']}: {size}": [brief["usage"]],
        "Gaps in the record": _listed(brief["gaps"]),
        f"Error{place * (fault['why'] == 'error')}": [error["message"], *error["traceback"]] if error else [],
        f"Findings: {counted}": _listed(brief["findings"], _finding),
        "Waiting for answers": _listed(brief["questions"]),
        "Input": _listed(brief["input"]),
        "Path": [f"{_steps(each['first'], each['last'])} {each['text']}" for each in brief["path"]],
        "Failed calls, last first": _listed(brief["failed_calls"], lambda call: f"{_where(call)}: {call['text']}"),
        f"Changes at {_PLACES[fault['why']]}{place}": _listed(brief["changes"]),
        f"State at {_PLACES[fault['why']]}{place}": _listed(brief["state"]),
        f"Turns around {_PLACES[fault['why']]}{place}": [*_turns(brief["turns"])],
        f"For more, add one of these to: {brief['command']}": [
            f"{how}  {gives}" for how, gives in brief["more"].items()
        ],
    }
    return "\n\n".join(
        "\n  ".join([title, *(indent(line, "    ").removeprefix("    ") for line in lines if line)])
        for at, (title, lines) in enumerate(sections.items())
        if lines or at == 0
    )


def _listed(items: Json, write: Callable[[Any], str] = str) -> list[str]:
    hidden = items["total"] - len(items["shown"])
    return [*map(write, items["shown"]), *([f"… {hidden:,} more"] if hidden else [])]


def _finding(finding: Json) -> str:
    step = f" at #{finding['step']}" if finding["step"] else ""
    return f"{finding['kind']}{step}: {finding['what']}\nFix: {finding['fix']}"


def _turns(turns: Json) -> Iterator[str]:
    due = 0
    for turn in turns["shown"]:
        if hidden := turn["position"] - due:
            yield f"… {count(hidden, 'message')}"
        due, about = turn["position"] + 1, ", ".join(filter(None, [_where(turn), "FAILED" * turn["failed"]]))
        yield f"{turn['speaker']}{about and f' ({about})'}: {turn['text']}"
    if hidden := turns["total"] - due:
        yield f"… {count(hidden, 'message')}"


def _where(item: Json) -> str:
    step, call = item["step"], item["call"]
    return ", ".join(filter(None, [f"#{step}" if step else "", "" if call is None else f"call {call}"]))


def _steps(first: int, last: int) -> str:
    return f"#{first}" if first == last else f"#{first}-{last}"
