"""A fingerprint sees every edit below the top of a value."""

from types import SimpleNamespace

import pytest

from wavetrail.state.mutation import MutationDetector

EDITS = {
    "an empty dict gains a key": lambda item: item.empty.update(a=1),
    "an empty list gains an item": lambda item: item.counts["seen"].append(1),
    "1 becomes True": lambda item: item.counts.update(a=True),
    "equal values change places": lambda item: item.pair[0].update(a=item.pair[0].pop("a")),
    "a set inside a tuple grows": lambda item: item.pair[1].add(2),
    "an attribute is set": lambda item: setattr(item, "empty", {}),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
@pytest.mark.parametrize("at", [0, 1], ids=["first", "added"])
def test_an_edit_at_any_depth_is_seen(edit, at):
    items = [SimpleNamespace(empty={}, counts={"a": 1, "seen": []}, pair=({"a": 0, "b": 0}, {1})) for _ in range(2)]
    fingerprint = MutationDetector(items[:1])
    fingerprint.extend(items[1:])
    assert fingerprint.intact()
    edit(items[at])
    assert not fingerprint.intact()


def test_keeping_an_empty_part_counts_as_a_reference():
    value = [{"calls": []}]
    fingerprint = MutationDetector(value)
    before = fingerprint.references()
    kept = value[0]["calls"]
    assert fingerprint.references() > before
    del kept
    assert fingerprint.references() == before
