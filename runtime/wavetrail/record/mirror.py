"""A run's state as JSON, kept in step with the real one.

Every patch is the difference between two versions of the mirror. That is why the patches of a run always
add up to its recorded state, whatever the real values are.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from wavetrail.record import patches
from wavetrail.record.encoding import Encoder
from wavetrail.record.scalars import clean
from wavetrail.record.values import MISSING, SCALARS, copy

if TYPE_CHECKING:
    from wavetrail.record.models import Op


class Change(NamedTuple):
    """A field's new value, or `MISSING` if it was removed."""

    field: str
    value: Any
    kept: int | None = None
    """Set when the value is the old list or dict with more at its end: how many items need no second look."""


class Mirror:
    def __init__(self, encoder: Encoder, state: Mapping[str, Any]) -> None:
        self._encoder = encoder
        self._masked_for = encoder.masker.sought
        self.state: dict[str, Any] = {}
        self._private: set[str] = set()
        """The lists that no other mirror shares, and that can therefore grow in place."""
        if state:
            self.update([Change(field, value) for field, value in state.items()])

    def go_on_from(self, state: dict[str, Any]) -> None:
        """Take a recorded state."""
        self.state = dict(state)

    def fork(self) -> Mirror:
        """A mirror that goes its own way from here."""
        forked = Mirror(self._encoder, {})
        forked.state, forked._masked_for = dict(self.state), self._masked_for
        self._private.clear()
        return forked

    def update(self, changes: Iterable[Change]) -> tuple[list[Op], list[str]]:
        """Take in a step's changes, and give its patch and the fields that it changes.

        The patch shares values with the mirror, so it must be written out before the next update.
        """
        masker = self._encoder.masker
        patch: list[Op] = []
        if masker.sought is not self._masked_for:  # Or a value that only gained a mask would look changed.
            patch += self._mask_again()
        changed = []
        for field, value, kept in changes:
            key, length = field if field in masker.plain_keys else masker.key(clean(field)), len(patch)
            path = patches.pointer(key)
            old = self.state.get(key, MISSING)
            if value is MISSING:
                if self.state.pop(key, MISSING) is not MISSING:
                    patch.append({"op": "remove", "path": path})
            elif kept is not None and type(old) is type(value) is list and len(old) == kept:
                if key not in self._private:
                    self._private.add(key)
                    old = self.state[key] = old.copy()
                added = self._encoder.encode(value[kept:], field)
                old += added
                patch += patches.appends(added, path)
            elif kept is not None and (entries := self._new_entries(field, value, old, kept)):
                self.state[key] = old | entries
                patch += [
                    {"op": "add", "path": path + patches.pointer(name), "value": v} for name, v in entries.items()
                ]
            else:
                new = self.state[key] = self._encoder.encode(value, field)
                self._private.discard(key)  # The patch may now share it, and a second change may follow.
                if old is MISSING:
                    patch.append({"op": "add", "path": path, "value": new})
                elif type(new) in SCALARS and new != old:
                    patch.append({"op": "replace", "path": path, "value": new})
                else:
                    patch += patches.diff(old, new, path)
            if len(patch) > length and key not in changed:
                changed.append(key)
        if masker.sought is not self._masked_for:  # A secret in one field may stand in one that was encoded first.
            for op in patch:
                if "value" in op:
                    op["value"] = masker.again(op["value"])
            patch += self._mask_again()
        return patch, changed

    def _new_entries(self, field: str, value: Any, old: Any, kept: int) -> dict[str, Any] | None:
        """What a dict has gained, if both that and the rest are plain JSON objects."""
        if type(old) is not dict or type(value) is not dict or "$type" in old or len(old) != kept:
            return None
        entries: dict[str, Any] = self._encoder.encode(dict(islice(value.items(), kept, None)), field)
        return None if "$type" in entries or not old.keys().isdisjoint(entries) else entries

    def _mask_again(self) -> list[Op]:
        """Mask the state for new secrets. If that renames keys, give the operations that tell the journal so."""
        masker = self._encoder.masker
        self._masked_for = masker.sought
        before, self.state = self.state, masker.again(self.state)
        patch: list[Op] = []
        for field, old in before.items():
            key = masker.key_again(field)
            if key != field:
                patch.append({"op": "remove", "path": patches.pointer(field)})
            if key != field or _keys(old) != _keys(self.state[key]):
                patch.append({"op": "add", "path": patches.pointer(key), "value": copy(self.state[key])})
        return patch


def _keys(value: Any) -> list[str]:
    """Every key in `value`, at any depth."""
    keys: list[str] = []
    for part in (parts := [value]):  # No recursion, since subgraphs may have used most of the stack.
        if isinstance(part, dict):
            keys += part
            parts += part.values()
        elif isinstance(part, list):
            parts += part
    return keys
