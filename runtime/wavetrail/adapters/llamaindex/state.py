"""What stands for a workflow's state: its context store, and beside it the data that its events carry.

`Draft.text` is the `text` of the latest `Draft`, or a list of them if one wave emitted several. So a loop that passes
its work along in events is seen to move, though its store never changes.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any

from pydantic import BaseModel
from workflows.context.state_store import StateStore
from workflows.events import DictLikeModel, Event, StopEvent

from wavetrail.adapters.llamaindex.work import current_work, guard
from wavetrail.state.values import MISSING, same


def data_of(model: BaseModel) -> dict[str, Any]:
    """The fields of an event or a store, including the undeclared ones that it keeps in private attributes."""
    data = dict(BaseModel.__iter__(model))
    if isinstance(model, DictLikeModel):
        data |= {str(key): value for key, value in model._data.items()}
    if isinstance(model, StopEvent) and model._result is not None:
        data["result"] = model._result
    return data


def event_fields(event: Event) -> dict[str, Any]:
    return {f"{type(event).__name__}.{key}": value for key, value in data_of(event).items()}


class LatestEvents:
    """The fields of each type of event, as the last wave to emit that type left them."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[int, dict[str, list[Any]]]] = {}

    def add(self, events: Iterable[Event], wave: int) -> None:
        for event in events:
            name = type(event).__name__
            if name not in self._latest or self._latest[name][0] != wave:
                self._latest[name] = wave, {}
            for field, value in event_fields(event).items():
                self._latest[name][1].setdefault(field, []).append(value)

    def fields(self) -> dict[str, Any]:
        return {
            field: values if len(values) > 1 else values[0]
            for _, batch in self._latest.values()
            for field, values in batch.items()
        }


class WatchedStore:
    """Notes which step writes which field of a run's store, so that parallel steps each get their own changes."""

    def __init__(self, store: StateStore[Any]) -> None:
        self._store = store
        self.merged: set[str] = set()
        """The fields that a step wrote after looking at them, which loses no other step's write."""
        self._get, self._set, self._edit, self._replace = store.get, store.set, store.edit_state, store.set_state
        self._hooks = {"get": self.get, "set": self.set, "edit_state": self.edit_state, "set_state": self.set_state}

    def attach(self) -> None:
        """Route the calls of this one store object through the methods below, until `detach`."""
        vars(self._store).update(self._hooks)

    def detach(self) -> None:
        for name in self._hooks:
            vars(self._store).pop(name, None)

    async def fields(self) -> dict[str, Any]:
        return data_of(await self._store.get_state())

    async def get(self, path: str, *args: Any, **kwargs: Any) -> Any:
        if work := current_work.get():
            work.read.add(_field(path))
        return await self._get(path, *args, **kwargs)

    async def set(self, path: str, value: Any) -> None:
        work = current_work.get()
        hidden = current_work.set(None)  # A store may make this an edit of its own.
        try:
            await self._set(path, value)
        finally:
            current_work.reset(hidden)
        if work:
            work.written.add(field := _field(path))
            if field in work.read:
                self.merged.add(field)

    async def set_state(self, state: Any) -> None:
        await self._note_changes(state)
        await self._replace(state)

    @asynccontextmanager
    async def edit_state(self) -> AsyncIterator[Any]:
        async with self._edit() as state:
            yield state
            await self._note_changes(state)

    async def _note_changes(self, state: Any) -> None:
        if work := current_work.get():
            with guard:
                old, new = await self.fields(), data_of(state)
                changed = {field for field in old | new if not same(old.get(field, MISSING), new.get(field, MISSING))}
                work.written |= changed
                self.merged |= changed


def _field(path: object) -> str:
    return str(path).partition(".")[0]
