"""Keep a run's state as masked JSON, and give each step's changes as a patch.

Every patch is the difference between two versions of that JSON. That is why the patches of a run always add up to its
recorded state, whatever the real values are. A field is masked for newly known secrets only when it is next compared,
so `state` may still hold some: pass it through `Masker.again` before it is written anywhere.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from itertools import count
from typing import TYPE_CHECKING, Any

import orjson

from wavetrail.record import patches
from wavetrail.record.encoder import Encoder
from wavetrail.record.links import containers
from wavetrail.record.masking.names import VALUE_KEYS, secrecy
from wavetrail.record.remask import remask_patch
from wavetrail.record.scalars import clean
from wavetrail.state.mutation import last_entries
from wavetrail.state.values import MISSING, SCALARS
from wavetrail.state.writes import Change

if TYPE_CHECKING:
    from wavetrail.record.models import Op


class StateDiffer:
    def __init__(self, encoder: Encoder, state: Mapping[str, Any]) -> None:
        self._encoder, self.masker = encoder, encoder.masker
        self._versions: dict[str, int] = {}
        """The masker's version when each field was last masked as a whole."""
        self.state: dict[str, Any] = {}
        self._unshared: set[str] = set()
        """The fields whose JSON no other differ or patch shares, and which can therefore grow in place."""
        self._without_links: set[str] = set()
        """The fields whose JSON is known to have no links."""
        if state:
            version = encoder.masker.version
            self.update([Change(field, value) for field, value in state.items()])
            if encoder.masker.version != version:  # A secret in one field may stand in one that was encoded first.
                self.state = encoder.masker.again(self.state)

    def go_on_from(self, state: dict[str, Any]) -> None:
        """Start from the last state of a stored run."""
        self.state = dict(state)

    def fork(self) -> StateDiffer:
        """A differ that starts from this one's state, and is independent of it."""
        forked = StateDiffer(self._encoder, {})
        forked.state, forked._versions = dict(self.state), dict(self._versions)
        self._unshared.clear()
        return forked

    def update(self, changes: Iterable[Change]) -> tuple[list[Op], list[str]]:
        """Take in a step's changes, and give its patch and the fields that it changes.

        The patch shares values with `state`, so it must be written out before the next update.
        """
        masker = self.masker
        patch: list[Op] = []
        masker.learn_environment()
        version = masker.version
        changed = []
        for field, value, kept, overwritten in changes:
            key = field if field in masker.plain_keys else masker.key(clean(field))
            if key != field and key not in self.state:
                self._rename_fields()
            path = patches.pointer(key)
            ops: list[Op] | None = None
            if value is MISSING:
                ops = [] if self.state.pop(key, MISSING) is MISSING else [{"op": "remove", "path": path}]
            elif kept is not None and type(value) is list:
                ops = self._add_items(field, key, value, kept, path)
            elif kept is not None:
                ops = self._merge_entries(field, key, value, kept, overwritten, path)
            if ops is None:
                ops = self._set(field, key, value, path)
            if ops:
                patch += ops
                if key not in changed:
                    changed.append(key)
        if masker.version != version:  # A secret in one field may stand in one that was encoded first.
            masker.renamed_keys |= remask_patch(masker, patch)
        return patch, changed

    def _set(self, field: str, key: str, value: Any, path: str) -> list[Op]:
        """Encode a field's whole value, and compare it with the old one."""
        encoder, old = self._encoder, self.state.get(key, MISSING)
        new = encoder.encode(value, field)
        if self._versions.get(key, 0) != encoder.masker.version:
            self._versions[key] = encoder.masker.version
            old = self._masked_again(old)
        self.state[key] = new = encoder.long_texts.with_pieces(old, new) if encoder.met_long_text else new
        if key in self._unshared:  # The patch may now share it, and a second change may follow.
            self._unshared.remove(key)
        if key in self._without_links:
            self._without_links.remove(key)
        if old is MISSING:
            return [{"op": "add", "path": path, "value": new}]
        if type(new) in SCALARS and new != old:
            return [{"op": "replace", "path": path, "value": new}]
        return patches.diff(old, new, path)

    def _add_items(self, field: str, key: str, value: list[Any], kept: int, path: str) -> list[Op] | None:
        """Encode only what a list has after its first `kept` items. None if the whole list has to be encoded."""
        if type(old := self.state.get(key)) is not list or len(old) != kept or not _stands_alone(value, kept):
            return None
        added = self._encoder.encode(value[kept:], field)
        self._to_grow(key).extend(added)
        return patches.appends(added, path)

    def _merge_entries(
        self, field: str, key: str, value: Any, kept: int, overwritten: Collection[Any], path: str
    ) -> list[Op] | None:
        """Encode only a dict's `overwritten` entries and those after its first `kept`. None if all have to be."""
        if type(old := self.state.get(key)) is not dict or type(value) is not dict:
            return None
        pairs = _pairs_in(old)
        if (pairs is None and "$type" in old) or len(pairs or old) != kept:
            return None
        if any(name in value for name in VALUE_KEYS):  # Another entry may name that value as a secret.
            return None
        added = last_entries(value, len(value) - kept)
        replaced = {name: value[name] for name in overwritten if name not in added}
        encoded = self._encoder.encode(replaced | added, field)
        if replaced and not self._can_overwrite(key, encoded):
            return None
        if not replaced and key in self._without_links and _has_links(encoded):
            self._without_links.remove(key)
        if pairs is not None:
            new_pairs = _pairs_in(encoded) if "$type" in encoded else [*map(list, encoded.items())]
            if new_pairs is None or len(new_pairs) != len(replaced) + len(added):
                return None
            pairs, path = self._to_grow(key)["$value"], f"{path}/$value"
            places = map(dict(zip(value, count())).__getitem__, replaced) if replaced else ()
            ops = [op for at in places for op in self._overwrite(pairs, at, new_pairs.pop(0), f"{path}/{at}")]
            pairs += new_pairs
            return ops + patches.appends(new_pairs, path)
        if "$type" in encoded or [*map(old.__contains__, encoded)] != [True] * len(replaced) + [False] * len(added):
            return None  # Masking has changed which keys are the same.
        entries, ops = self._to_grow(key), []
        for name, item in encoded.items():
            if name in entries:
                ops += self._overwrite(entries, name, item, path + patches.pointer(name))
            else:
                entries[name] = item
                ops.append({"op": "add", "path": path + patches.pointer(name), "value": item})
        return ops

    def _can_overwrite(self, key: str, encoded: Any) -> bool:
        """Whether single entries of a field's JSON may be replaced: it is masked up to date, and no link spans them."""
        if key not in self._without_links and not _has_links(self.state[key]):
            self._without_links.add(key)
        is_masked = self._versions.get(key, 0) == self.masker.version
        return is_masked and key in self._without_links and not _has_links(encoded)

    def _overwrite(self, container: Any, place: Any, new: Any, path: str) -> list[Op]:
        """Put the JSON that was encoded last in its place in a container, and compare it with what was there."""
        old = container[place]
        container[place] = self._encoder.long_texts.with_pieces(old, new) if self._encoder.met_long_text else new
        return patches.diff(old, container[place], path)

    def _to_grow(self, key: str) -> Any:
        """A field's JSON, copied first if anything shares it."""
        if key not in self._unshared:
            self._unshared.add(key)
            shared = self.state[key]
            pairs = _pairs_in(shared) if type(shared) is dict else None
            self.state[key] = shared.copy() if pairs is None else shared | {"$value": pairs.copy()}
        return self.state[key]

    def _masked_again(self, old: Any) -> Any:
        """A field's old value with today's secrets masked, so that what only gained a mask does not look changed.

        If that renames keys, it gives `MISSING`: the field is then written whole, since no path into it would fit.
        """
        masked = self.masker.again(old)
        return masked if _keys(masked) == _keys(old) else MISSING

    def _rename_fields(self) -> None:
        """Mask the names of the fields, in case one of them has turned out to be a secret."""
        masker = self.masker
        renamed = {masker.key_again(field): value for field, value in self.state.items()}
        masker.renamed_keys |= renamed.keys() != self.state.keys()
        self.state = renamed


def _pairs_in(encoded: dict[str, Any]) -> list[Any] | None:
    """The `[key, value]` pairs of a built-in dict that is recorded as such, because not all its keys are text."""
    is_pairs = len(encoded) == 2 and encoded.get("$type") == "dict" and type(encoded["$value"]) is list
    return encoded["$value"] if is_pairs else None


def _has_links(encoded: Any) -> bool:
    """Whether a part stands twice in some JSON. A link counts the containers between the two, so none may change."""
    return b'"$same"' in orjson.dumps(encoded)


def _stands_alone(items: list[Any], kept: int) -> bool:
    """Whether the items after the first `kept` can be masked without those: no flag or pair's name precedes them."""
    if not kept or type(last := items[kept - 1]) is not str:
        return True
    return len(items) != 2 and not (last.startswith("--") and secrecy(last))


def _keys(value: Any) -> list[str]:
    """Every key in `value`, at any depth."""
    return [key for part in containers([value]) if type(part) is dict for key in part]
