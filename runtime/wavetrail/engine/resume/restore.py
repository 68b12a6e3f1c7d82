"""Give a replayed scheduler its real values: from the record, from the secrets kept apart, and from `edit=`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from operator import is_
from typing import Any

import orjson

from wavetrail.engine.resume import repeats
from wavetrail.engine.resume.history import Segment, Version
from wavetrail.engine.resume.replay import Replay
from wavetrail.errors import RecordError
from wavetrail.graph.plan import Plan, code_of
from wavetrail.record.decoder import decode
from wavetrail.record.masking import MASK
from wavetrail.record.restorer import Restorer, Unrestorable
from wavetrail.state.values import MISSING, copy


class RestoredValues:
    """Restores the values that a run needs. One error lists all the fields that only the user can supply."""

    def __init__(self, plan: Plan, own: Segment, edit: Mapping[str, Any], stand_ins: Mapping[str, Any]) -> None:
        self.edit = {field: copy(value) for field, value in edit.items()}
        self.earlier_edits: list[dict[str, Any]] = []
        """After `fill`, the edits that the unfinished wave has had before this one."""
        self.unedited: dict[str, Any] = {}
        """After `fill`, the state as the unfinished wave began, before any edit."""
        self._plan, self._own, self._stand_ins = plan, own, {**stand_ins, **self.edit}
        self._restorers: dict[Segment, Restorer] = {}
        self._missing: dict[str, str] | None = {}

    def restorer(self, segment: Segment) -> Restorer:
        if segment not in self._restorers:
            self._restorers[segment] = Restorer(segment.secrets, code_of(self._plan))
        return self._restorers[segment]

    def with_saved_objects(self) -> Mapping[int, Any]:
        """Restore the plain objects that the pause saved, as they are met. A fork cannot, since they have changed."""
        own = self._own
        self._restorers[own] = Restorer(own.secrets, code_of(self._plan), own.record.get("objects"))
        return self._restorers[own].objects

    def of(self, value: Any, field: str, segment: Segment | None = None, *, overruled: bool = False) -> Any:
        """The real value for a recorded one. If an earlier edit has `overruled` it, that edit can stand in for it."""
        if MASK.search(field):
            raise RecordError(
                f"Run {self._own.record['id']} cannot go on: the name of a field, {field!r}, was masked. Keep secrets "
                "out of the state's own field names, and mask= patterns from matching those."
            )
        try:
            return self.restorer(segment or self._own).restore(value)
        except Unrestorable as why:
            if overruled and field not in self._stand_ins:
                return next(edit[field] for edit in reversed(self.earlier_edits) if field in edit)
            if field not in self._stand_ins:
                if self._missing is None:
                    raise self._refusal({field: str(why)}) from None
                self._missing[field] = str(why)
            return self._stand_ins.get(field)

    def _refusal(self, missing: Mapping[str, str]) -> RecordError:
        holds = " ".join(f"Field {field!r} holds {why.rstrip('.')}." for field, why in missing.items())
        fields = ", ".join(f"{field!r}: …" for field in missing)
        return RecordError(f"Run {self._own.record['id']} cannot go on as it is. {holds} Pass edit={{{fields}}}.")

    def fill(self, replay: Replay) -> None:
        own = self._own
        edits = [each for each in own.record.get("edits", ()) if each["wave"] == replay.next_to_run]
        self.earlier_edits = [{f: self.of(value, f) for f, value in each["values"].items()} for each in edits]
        earlier = {field: value for values in self.earlier_edits for field, value in values.items()}
        edit = {field: earlier[field] for each in edits if each["step"] >= own.length for field in each["values"]}
        needed, compared = dict.fromkeys(replay.needed()), set(replay.compared())
        versions = [*needed, *compared]
        states = {
            segment: segment.states(version.position for version in versions if version.segment is segment)
            for segment in {version.segment for version in versions}
        }

        def recorded(version: Version) -> Any:
            return states[version.segment][version.position][version.field]

        def restored(version: Version) -> Any:
            field = version.field
            overruled = field in edit or (field in earlier and version == replay.wave_began_with.get(field))
            return self.of(recorded(version), field, version.segment, overruled=overruled)

        real: dict[Any, Any] = {version: restored(version) for version in needed}
        if self._missing:
            raise self._refusal(self._missing)
        self._missing = None
        for field, version in replay.wave_began_with.items():
            # An edit stands in for a value that cannot be restored. It is the old value too only if it looks the same.
            old, is_stand_in = recorded(version), real[version] is (earlier | self.edit).get(field)
            is_other = is_stand_in and (_has_lookalikes(old) or not repeats.looks_like(old, field, real[version]))
            self.unedited[field] = decode(recorded(version)) if is_other else real[version]
        for version in compared - real.keys():
            value, latest = recorded(version), replay.state.values.get(version.field)
            if latest and version.field not in self._stand_ins and _starts(recorded(latest), value):
                real[version] = real[latest][: len(value)]  # A long history is restored once, not once for each lap.
            else:
                try:
                    real[version] = self.restorer(version.segment).restore(value)
                except Unrestorable:
                    real[version] = self._stand_ins.get(version.field) or decode(value)
        schema = self._plan.schema
        had = {*replay.state.values, *edit}
        gained = [field for field in schema.fields if field not in had] if schema and not schema.is_dict else []
        if schema and (self.edit or gained):  # A field that the schema has gained since is set to its default.
            checked = schema.prepare({**{f: real[v] for f, v in replay.state.values.items()}, **edit, **self.edit})
            self.edit = {field: checked[field] for field in (*self.edit, *gained) if field in checked}
        replay.fill(lambda version: real.get(version, MISSING), edit | self.edit, earlier)


def _has_lookalikes(recorded: Any) -> bool:
    """Whether a list has live objects that its record cannot tell apart, so that an edit may have swapped them."""
    if type(recorded) is not list:
        return False
    items = [re.sub(rb',"\$number":\d+', b"", orjson.dumps(item)) for item in recorded]
    live = [item for item in items if b'"$type":"live"' in item]
    return len(set(live)) < len(live)


def _starts(whole: Any, part: Any) -> bool:
    return type(whole) is type(part) is list and len(part) <= len(whole) and all(map(is_, part, whole))
