"""Keep masks from reaching a program, in the result of a stored run or in an edit that was copied from one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import orjson

from wavetrail.errors import RecordError
from wavetrail.record.decoder import decode
from wavetrail.record.encoder import Encoder
from wavetrail.record.masking import MASK, Masker
from wavetrail.record.restorer import Restorer, Unrestorable
from wavetrail.run import Run


class PartialState(dict[str, Any]):
    """A run's state in which some fields held secrets that are no longer known. Reading one of those raises."""

    def __init__(self, known: Mapping[str, Any], lost: Iterable[str], run_id: str) -> None:
        super().__init__(known)
        self._lost, self._run_id = tuple(lost), run_id

    def __missing__(self, field: str) -> Any:
        if field not in self._lost:
            raise KeyError(field)
        raise RecordError(
            f"Field {field!r} of run {self._run_id} held a secret, which was masked in the record and is not in this "
            f"request. The other fields can be read by name, and load({self._run_id!r}).state shows it with its mask."
        )

    def __iter__(self) -> Iterator[str]:
        yield from super().__iter__()
        yield from (field for field in self._lost if not dict.__contains__(self, field))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, field: object) -> bool:
        return super().__contains__(field) or field in self._lost

    def __reduce__(self) -> tuple[Any, ...]:
        return PartialState, (dict(super().items()), self._lost, self._run_id)

    # The methods of dict itself would pass over the lost fields in silence.
    get, keys, items, values = Mapping.get, Mapping.keys, Mapping.items, Mapping.values  # type: ignore[assignment]


def with_real_state(run: Run, secrets: Mapping[str, str], code: Iterable[Any]) -> Run:
    """Give a stored run the state that a program may see: real values in the place of masks, or else a refusal.

    `secrets` are by their masks. `code` has the graph's functions and classes, near which classes are sought.
    """
    restorer, lost = Restorer(secrets, code), []
    state: dict[str, Any] = {}
    for field, value in run.snapshot.state.items():
        try:
            state[restorer.restore(field)] = restorer.restore(value)
        except Unrestorable:
            if MASK.search(orjson.dumps([field, value]).decode()):
                lost.append(field)
            else:
                state[field] = decode(value)
    run.state = PartialState(state, lost, run.id) if lost else state
    return run


def refuse_masks(values: Mapping[str, Any]) -> None:
    """Raise if an edit or an answer holds a mask, as one does that was copied from a record."""
    for name, value in values.items():
        masker = Masker()
        Encoder(masker).encode(value)  # Text that looks like a mask is taken for a secret, in any kind of value.
        for mask in filter(None, map(MASK.search, masker.masks)):
            raise RecordError(
                f"The value for {name!r} holds {mask[0]}, which only stands for a secret. Put the real value there."
            )
