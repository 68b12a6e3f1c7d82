"""A run's state as JSON, kept in step with the real one.

Every patch is the difference between two versions of the mirror. That is why the patches of a run always
add up to its recorded state, whatever the real values are. A field is masked for newly known secrets only when it is
next compared, so `state` may still hold some: pass it through `Masker.again` before it is written anywhere.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

from wavetrail.record import patches
from wavetrail.record.encoder import Encoder
from wavetrail.record.masking.names import VALUE_KEYS, secrecy
from wavetrail.record.remask import remask_patch
from wavetrail.record.scalars import clean
from wavetrail.state.values import MISSING, SCALARS
from wavetrail.state.writes import Change

if TYPE_CHECKING:
    from wavetrail.record.models import Op


class StateDiffer:
    def __init__(self, encoder: Encoder, state: Mapping[str, Any]) -> None:
        self._encoder = encoder
        self._versions: dict[str, int] = {}
        """The masker's version when each field was last masked as a whole."""
        self.state: dict[str, Any] = {}
        self._private: set[str] = set()
        """The lists that no other mirror shares, and that can therefore grow in place."""
        if state:
            version = encoder.masker.version
            self.update([Change(field, value) for field, value in state.items()])
            if encoder.masker.version != version:  # A secret in one field may stand in one that was encoded first.
                self.state = encoder.masker.again(self.state)

    def go_on_from(self, state: dict[str, Any]) -> None:
        """Take a recorded state."""
        self.state = dict(state)

    def fork(self) -> StateDiffer:
        """A mirror that goes its own way from here."""
        forked = StateDiffer(self._encoder, {})
        forked.state, forked._versions = dict(self.state), dict(self._versions)
        self._private.clear()
        return forked

    def update(self, changes: Iterable[Change]) -> tuple[list[Op], list[str]]:
        """Take in a step's changes, and give its patch and the fields that it changes.

        The patch shares values with the mirror, so it must be written out before the next update.
        """
        masker = self._encoder.masker
        patch: list[Op] = []
        masker.learn_environment()
        version = masker.version
        changed = []
        for field, value, kept in changes:
            key, length = field if field in masker.plain_keys else masker.key(clean(field)), len(patch)
            path = patches.pointer(key)
            if key != field and key not in self.state:
                self._rename_fields()
            old = self.state.get(key, MISSING)
            if value is MISSING:
                if self.state.pop(key, MISSING) is not MISSING:
                    patch.append({"op": "remove", "path": path})
            elif (
                kept is not None
                and type(old) is type(value) is list
                and len(old) == kept
                and _stands_alone(value, kept)
            ):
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
                if self._versions.get(key, 0) != masker.version:
                    self._versions[key] = masker.version
                    old = self._masked_again(old)
                if old is MISSING:
                    patch.append({"op": "add", "path": path, "value": new})
                elif type(new) in SCALARS and new != old:
                    patch.append({"op": "replace", "path": path, "value": new})
                else:
                    patch += patches.diff(old, new, path)
            if len(patch) > length and key not in changed:
                changed.append(key)
        if masker.version != version:  # A secret in one field may stand in one that was encoded first.
            masker.renamed_keys |= remask_patch(masker, patch)
        return patch, changed

    def _new_entries(self, field: str, value: Any, old: Any, kept: int) -> dict[str, Any] | None:
        """What a dict has gained, if both that and the rest are plain JSON objects."""
        if type(old) is not dict or type(value) is not dict or "$type" in old or len(old) != kept:
            return None
        entries: dict[str, Any] = self._encoder.encode(dict(islice(value.items(), kept, None)), field)
        if any(key in value for key in VALUE_KEYS):
            return None  # Another entry may name that value as a secret.
        return None if "$type" in entries or not old.keys().isdisjoint(entries) else entries

    def _masked_again(self, old: Any) -> Any:
        """A field's old value with today's secrets masked, so that what only gained a mask does not look changed.

        If that renames keys, it gives `MISSING`: the field is then written whole, since no path into it would fit.
        """
        masked = self._encoder.masker.again(old)
        return masked if _keys(masked) == _keys(old) else MISSING

    def _rename_fields(self) -> None:
        """Mask the names of the fields, in case one of them has turned out to be a secret."""
        masker = self._encoder.masker
        renamed = {masker.key_again(field): value for field, value in self.state.items()}
        masker.renamed_keys |= renamed.keys() != self.state.keys()
        self.state = renamed


def _stands_alone(items: list[Any], kept: int) -> bool:
    """Whether the items after the first `kept` can be masked without those: no flag or pair's name precedes them."""
    if not kept or type(last := items[kept - 1]) is not str:
        return True
    return len(items) != 2 and not (last.startswith("--") and secrecy(last))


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
