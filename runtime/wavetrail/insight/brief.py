"""A run in under 8 KB, for a coding agent to read: its findings, its error, its path and the turns around its fault.

Every list in a brief has a greatest length, and every text a greatest size, and one scale sets them all. The scale is
lowered until both the text and the JSON fit. At the lowest scale any run fits, and the brief says what it left out.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from typing import Any, Final, NamedTuple

import orjson

from wavetrail.agents.parts import is_media, media_parts
from wavetrail.insight.brief_text import brief_text
from wavetrail.insight.call_details import call_outline
from wavetrail.insight.calls import Call
from wavetrail.insight.changes import ValueChange
from wavetrail.insight.findings import Finding
from wavetrail.insight.folded_path import folded_path
from wavetrail.insight.run_view import RunView
from wavetrail.insight.text import call_line, count, failure, message_line, safe, short, took
from wavetrail.insight.turns import Turn, agent_name
from wavetrail.insight.usage_text import usage_text
from wavetrail.insight.walk import Visit
from wavetrail.record.messages import message_in

Json = dict[str, Any]

MOST_BYTES: Final = 8_000
"""The text and the JSON are each shorter than this in UTF-8, with their last line break."""

_SCALES: Final = (*(3 * 0.8**times for times in range(16)), 0.0)
_NAME_BYTES: Final = 80
_FEWEST_BYTES: Final = 32
_COMMAND_BYTES: Final = 600


class Brief(NamedTuple):
    text: str
    json: str


def brief(view: RunView, command: str) -> Brief:
    """`command` is the `wavetrail show` that names the run. The brief says which of its options give more."""
    writer = _BriefWriter(view, command)
    for scale in _SCALES:
        document = writer.document(scale)
        written = Brief(brief_text(document), orjson.dumps(document).decode())
        if all(len(form.encode()) + 1 < MOST_BYTES for form in written):
            break
    return written


class _Fault(NamedTuple):
    why: str
    visit: Visit | None
    turn: int | None = None
    """Its position among the run's turns, if it is a call that failed or was cut off."""


class _BriefWriter:
    def __init__(self, view: RunView, command: str) -> None:
        self._view, self._run, self._scale = view, view.snapshot, 1.0
        self._command = safe(command) if len(safe(command).encode()) <= _COMMAND_BYTES else "wavetrail show RUN"
        self._path, self._turns = folded_path(view), view.turns
        self._findings = _each_kind_first(view.findings)
        self._failed_calls = [call for call in view.calls if call.error]
        self._fault = self._find_fault()
        self._centre = self._find_centre()
        self._state = self._changed_state()
        self._usage = self._run.usage

    def document(self, scale: float) -> Json:
        self._scale, run, fault = scale, self._run, self._fault
        return {
            "id": _cut(safe(run.id), 128),
            "name": self._name(run.name),
            "status": run.status,
            "step_count": len(run.steps),
            "took": took(run),
            "session": run.session and self._name(run.session),
            "user": run.user and self._name(run.user),
            "usage": usage_text(self._usage),
            "gaps": self._listed(run.gaps, 2, lambda gap: self._cut(gap.message, 200)),
            "error": self._error(),
            "findings": self._listed(self._findings, 6, self._finding)
            | {"kinds": Counter(finding.kind for finding in self._findings)},
            "questions": self._listed(
                run.questions, 3, lambda one: f"{self._name(one.id)}: {self._value(one.question, 300)}"
            ),
            "input": self._listed([*run.input.items()], 5, lambda field: self._field(*field)),
            "path": self._folded_path(),
            "failed_calls": self._listed(self._failed_calls[::-1], 3, self._failed_call),
            "fault": {"why": fault.why, "step": self._step(fault.visit), "node": self._node(fault.visit)},
            "changes": self._listed(self._changes(), 4, self._change),
            "state": self._listed([*self._state.items()], 6, lambda field: self._field(*field)),
            "turns": self._turns_shown(),
            "command": self._command,
            "more": self._more(),
        }

    def _find_fault(self) -> _Fault:
        """The place to look first: where the run was cut short, a finding, the last problem turn, or else the end."""
        view = self._view
        if self._run.status not in ("completed", "stopped", "running") and (visit := view.ending_step):
            while visit in view.scopes and (
                inner := [each for each in view.scopes[visit].visits if each.step.status == visit.step.status != "ok"]
            ):
                visit = inner[0]
            return _Fault("error" if self._run.error else "end", visit)
        steps = [finding.step for finding in self._findings if finding.step is not None]
        if steps:
            return _Fault("finding", next(visit for visit in view.visits if visit.index == steps[0]))
        for at, turn in reversed([*enumerate(self._turns)]):
            if turn.is_problem:
                return _Fault("failed_call" if turn.failed else "cut_off", turn.visit, at)
        return _Fault("end", view.visits[-1] if view.visits else None)

    def _find_centre(self) -> int:
        """The position among the run's turns of the last turn that came no later than the fault."""
        _, fault, turn = self._fault
        if turn is not None:
            return turn
        if fault is None or self._fault.why == "end":
            return len(self._turns) - 1
        last = max(at for at, visit in enumerate(self._view.visits) if _is_within(visit, fault))
        so_far = set(self._view.visits[: last + 1])
        positions = [at for at, each in enumerate(self._turns) if each.visit in so_far or each.is_input]
        return max(positions, default=len(self._turns) - 1)

    def _error(self) -> Json | None:
        if (error := self._run.error) is None:
            return None
        lines = error.traceback.splitlines()[-self._most(14) :]
        return {
            "message": self._cut(failure(error.type, error.message), 800),
            "traceback": [self._cut(line, 240) for line in lines if line.strip(" ^~")],
        }

    def _finding(self, finding: Finding) -> Json:
        what, fix = self._cut(finding.what, 900), self._cut(finding.fix, 900)
        return {
            "kind": finding.kind,
            "step": finding.step_name and self._name(finding.step_name),
            "what": what,
            "fix": fix,
        }

    def _failed_call(self, call: Call) -> Json:
        return {"call": call.number, "step": self._step(call.visit), "text": self._cut(call_outline(call, 600), 300)}

    def _field(self, name: str, value: Any) -> str:
        if _is_history(value) or (isinstance(value, list) and len(value) > 3):
            return f"{self._name(name)}: {count(len(value), 'item')}, the last {self._value(value[-1], 200)}"
        return f"{self._name(name)}: {self._value(value, 200)}"

    def _changes(self) -> list[ValueChange]:
        return self._view.step(self._fault.visit).changes if self._fault.visit else []

    def _changed_state(self) -> Json:
        """The fields after the fault's step, newest first, without the input's and the chat's that are shown apart."""
        state, given = self._fault.visit.after if self._fault.visit else {}, self._run.input
        changed = {name: value for name, value in reversed(state.items()) if name not in given or given[name] != value}
        return {name: value for name, value in changed.items() if not _is_history(value)}

    def _change(self, change: ValueChange) -> str:
        sides = {"changed": [change.old, change.new], "removed": [change.old]}.get(change.kind, [change.new])
        return f"{self._name(change.path)} {change.kind}: {' → '.join(self._value(side, 160) for side in sides)}"

    def _folded_path(self) -> list[Json]:
        """The path's first and last stretches and the one with the fault. One line stands for each gap between them."""
        path, ends = self._path, self._most(8)
        at_fault = self._fault.visit.top.position if self._fault.visit else -1
        kept = {*range(min(ends, len(path))), *range(max(len(path) - ends, 0), len(path))}
        kept.update([at for at, each in enumerate(path) if each.first <= at_fault <= each.last][:1])
        lines, due = [], 0
        for at in sorted(kept):
            if at > due:
                lines.append({"first": path[due].first, "last": path[at - 1].last, "text": "… left out"})
            lines.append(path[at]._asdict() | {"text": self._cut(path[at].text, 400)})
            due = at + 1
        return lines

    def _turns_shown(self) -> Json:
        """The turns around the fault, the last thing that the user said before it, and the last turn of all."""
        turns, centre = self._turns, self._centre
        start, stop = max(centre + 1 - self._most(9), 0), min(centre + 1 + self._most(3), len(turns))
        asked = [at for at in range(centre + 1) if turns[at].message.role == "user" and not turns[at].agents]
        positions = sorted({*asked[-1:], *range(start, stop), *range(len(turns))[-1:]})
        return {"total": len(turns), "shown": [self._turn(at, turns[at]) for at in positions]}

    def _turn(self, position: int, turn: Turn) -> Json:
        is_near = abs(position - self._centre) <= 1 or turn.message.role == "user"
        said = [_part_text(part) for part in turn.message.parts if part["type"] != "reasoning"]
        if turn.call and turn.call.error and not turn.message.of_type("tool_call_response"):
            said.append(turn.call.error)
        elif turn.call and not turn.utterance:
            said.append("(not recorded)")
        if turn.cut_off:
            said.append(f"({turn.cut_off})")
        return {
            "position": position,
            "speaker": self._name(" / ".join([*map(agent_name, turn.agents), turn.speaker])),
            "step": self._step(turn.visit),
            "call": turn.call and turn.call.number,
            "failed": turn.failed,
            "text": self._cut("\n".join(said) or message_line(turn.message, 400), 900 if is_near else 400),
        }

    def _more(self) -> Json:
        """The options of `command` that give more, each with what it gives."""
        more = {}
        if step := self._step(self._fault.visit):
            more[f"--step {step}"] = "that step's changes, calls, errors and state"
        if calls := self._view.calls:
            near = [turn.call for turn in self._turns[: self._centre + 1] if turn.call] or self._failed_calls
            more[f"--call {(near or calls)[-1].number}"] = f"one call whole, of calls 0 to {len(calls) - 1}"
        if self._turns:
            more["--conversation"] = "every message whole"
        return more | {"--field NAME": "who wrote and read a field", "--full": "every step and finding, uncut"}

    def _listed(self, items: Sequence[Any], usual: int, write: Callable[[Any], Any]) -> Json:
        return {"total": len(items), "shown": [*map(write, items[: self._most(usual)])]}

    def _most(self, usual: int) -> int:
        """How many items a list may have. Lists shrink more slowly than texts do."""
        return max(round(usual * self._scale**0.6), 1)

    def _bytes(self, usual: int) -> int:
        """How long a text may be. At the lowest scale a brief has about 40 texts, and escapes can triple each."""
        return max(round(usual * self._scale), _NAME_BYTES) if self._scale else _FEWEST_BYTES

    def _cut(self, text: str, usual_bytes: int) -> str:
        return _cut(text, self._bytes(usual_bytes))

    def _value(self, value: Any, usual_bytes: int) -> str:
        return self._cut(short(value, self._bytes(usual_bytes)), usual_bytes)

    def _name(self, text: str) -> str:
        return self._cut(safe(text), 0)

    def _step(self, visit: Visit | None) -> str | None:
        return self._name(visit.name) if visit else None

    def _node(self, visit: Visit | None) -> str | None:
        return self._name(" / ".join(visit.nodes)) if visit else None


def _each_kind_first(findings: Iterable[Finding]) -> list[Finding]:
    """One finding of each kind, then a second of each, and so on, so that a common kind cannot hide a rare one."""
    by_kind: dict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        by_kind[finding.kind].append(finding)
    return [finding for row in zip_longest(*by_kind.values()) for finding in row if finding]


def _is_within(visit: Visit, outer: Visit) -> bool:
    """Whether `visit` is `outer`, or a step at any depth of its subgraph."""
    return visit is outer or (visit.parent is not None and _is_within(visit.parent, outer))


def _is_history(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and message_in(value[-1]) is not None


def _part_text(part: Json) -> str:
    if part["type"] == "tool_call":
        return f"→ {call_line(str(part.get('name')), part.get('arguments'), MOST_BYTES)}"
    if is_media(part):
        return f"[{part['modality']}]"
    content = part.get("response", part.get("content"))
    if parts := media_parts(content):
        return "\n".join(map(_part_text, parts))
    return content if isinstance(content, str) else short(content, MOST_BYTES)


def _cut(text: str, most_bytes: int) -> str:
    """`text` made safe, in at most `most_bytes` of UTF-8. The middle goes, since an error is often at the end."""
    if len(text) > 2 * most_bytes:
        text = text[:most_bytes] + text[-most_bytes:]
    data = safe(text, lines=True).encode()
    if len(data) <= most_bytes:
        return data.decode()
    room = most_bytes - len(mark := " […] ".encode())
    return (data[: room - room // 3] + mark + data[-(room // 3) :]).decode(errors="ignore")
