"""Keep what calls are given and give back: messages, prompts, lists of tools, arguments and results.

Each payload is stored once, and spans name it by its position in `Snapshot.payloads`. So that a chat's record grows
with the chat and not with its square, two kinds of payload refer to others:

- A prompt is `{"base": n, "messages": [...]}`. An item is a message's position among the payloads, or `[start, stop]`
  for that slice of the earlier prompt `base`.
- In an ended run, a text that the last state or an earlier payload has too is `{"$type": "copy", "$value": pointer}`.
"""

from __future__ import annotations

from array import array
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Final

import orjson

from wavetrail.record import patches
from wavetrail.record.encoder import MAX_DEPTH, Encoder
from wavetrail.record.masking import Masker
from wavetrail.record.scalars import clean

MOST_MESSAGES: Final = 1_000_000
"""How many messages a prompt may have and still be read."""

_RECENT_PROMPTS: Final = 64
_SHORTEST_COPY: Final = 64


class PayloadWriter:
    """Numbers and masks the payloads of one run. `write` is given the JSON of each new one."""

    def __init__(self, masker: Masker, write: Callable[[bytes], None]) -> None:
        self._masker, self._write, self.encode = masker, write, Encoder(masker).encode
        self._count = 0
        self._numbers: dict[bytes, int] = {}
        """The number of each payload by its JSON, both masked and not, so that a known one is not masked again."""
        self._prompts: deque[tuple[int, list[int]]] = deque(maxlen=_RECENT_PROMPTS)

    def go_on_from(self, payloads: Iterable[Any]) -> None:
        """Start with the payloads of a stored run."""
        for payload in payloads:
            self._append(orjson.dumps(payload))

    def add(self, value: Any, mask: Callable[[Any], Any] | None = None) -> int:
        """The number of a payload, which is stored if it is new."""
        try:
            key = orjson.dumps(value, option=orjson.OPT_PASSTHROUGH_DATACLASS)
        except TypeError:
            key = b""
        if (number := self._numbers.get(key)) is None:
            data = orjson.dumps((mask or self.encode)(value))
            if (number := self._numbers.get(data)) is None:
                number = self._append(data)
            if key:
                self._numbers[key] = number
        return number

    def add_tools(self, tools: Any) -> int:
        """Like `add`, for tools' schemas."""
        return self.add(tools, partial(masked_schema, masker=self._masker))

    def add_prompt(self, messages: Iterable[Any]) -> int:
        """The number of a prompt, which is stored as its difference from the recent prompt that it goes on from."""
        numbers = [*map(self.add, messages)]
        held = set(numbers)
        base = next((each for each in self._prompts if each[1] and each[1][-1] in held), None)
        base = base or next(iter(self._prompts), None)
        prompt = {"base": base[0], "messages": _slices(numbers, base[1])} if base else {"messages": numbers}
        self._prompts.appendleft((number := self._append(orjson.dumps(prompt)), numbers))
        return number

    def _append(self, data: bytes) -> int:
        self._write(data := b"".join((data, b"")))  # The bytes that orjson returns hold unused memory.
        self._numbers[data], self._count = self._count, self._count + 1
        return self._count - 1


def masked_schema(value: Any, masker: Masker, depth: int = 0) -> Any:
    """Tools' schemas as masked JSON. There `password` names a parameter, and what stands under it is no secret."""
    if depth > MAX_DEPTH:
        return {"$type": "cut", "$value": "too deep"}
    if type(value) is list:
        return [masked_schema(item, masker, depth + 1) for item in value]
    if type(value) is dict and all(type(key) is str and key != "$type" for key in value):
        return {masker.key(clean(key)): masked_schema(item, masker, depth + 1) for key, item in value.items()}
    return Encoder(masker).encode(value)


def _slices(numbers: list[int], base: list[int]) -> list[Any]:
    """`numbers`, with `[start, stop]` for each stretch that `base` has too."""
    items: list[Any] = []
    if base and numbers[: len(base)] == base:
        return [[0, len(base)], *numbers[len(base) :]]
    places = dict(zip(reversed(base), reversed(range(len(base))), strict=True))
    for number in numbers:
        if items and type(last := items[-1]) is list and last[1] < len(base) and base[last[1]] == number:
            last[1] += 1
        else:
            items.append([places[number], places[number] + 1] if number in places else number)
    return items


class Prompts:
    """Reads the prompts among a run's payloads."""

    def __init__(self, payloads: Sequence[Any]) -> None:
        self._payloads = payloads
        self._read: dict[int | None, array[int]] = {None: array("I")}

    def messages(self, number: int) -> Sequence[int]:
        """The positions of a prompt's messages among the payloads."""
        unread = [number]
        while unread[-1] not in self._read:
            unread.append(self._payloads[unread[-1]].get("base"))
        for at in reversed(unread[:-1]):
            base, numbers = self._read[self._payloads[at].get("base")], array("I")
            for item in self._payloads[at]["messages"]:
                numbers.extend(base[item[0] : item[1]] if type(item) is list else [item])
            self._read[at] = numbers
        return self._read[number]


def check_prompts(payloads: Sequence[Any], numbers: Iterable[int]) -> None:
    """Raise `ValueError` unless the payloads at these positions are prompts that `Prompts` can read."""
    checked: set[int | None] = {None}
    for number in numbers:
        while number not in checked:
            checked.add(number)
            match payloads[number]:
                case {"messages": list(items)} as prompt if _fits(items, prompt.get("base"), number):
                    number = prompt.get("base")
                case _:
                    raise ValueError(f"payloads.{number} is no prompt that refers only to earlier payloads")


def _fits(items: list[Any], base: Any, number: int) -> bool:
    length = 0
    for item in items:
        match item:
            case [int(start), int(stop)] if 0 <= start <= stop:
                length += stop - start
            case int() if 0 <= item < number:
                length += 1
            case _:
                return False
    return length <= MOST_MESSAGES and (base is None or (type(base) is int and 0 <= base < number))


def with_copies(payloads: list[Any], state: Mapping[str, Any]) -> list[Any]:
    """Edit `payloads` so that they point to each text that `state` or an earlier payload has, and return them."""
    places = {text: path for _, _, text, path in _long_texts(state, "/state")}
    for holder, key, text, path in _long_texts(payloads, "/payloads"):
        if (first := places.setdefault(text, path)) is not path:
            holder[key] = {"$type": "copy", "$value": first}
    return payloads


def _long_texts(top: Any, top_path: str) -> Iterator[tuple[Any, Any, str, str]]:
    """Each text that is worth a pointer, with its container, its key there, and its pointer."""
    for holder, path in (due := [(top, top_path)]):
        for key, item in holder.items() if type(holder) is dict else enumerate(holder):
            if type(item) is str and len(item) >= _SHORTEST_COPY:
                yield holder, key, item, path + patches.pointer(str(key))
            elif (type(item) is dict or type(item) is list) and item:
                due.append((item, path + patches.pointer(str(key))))


def resolve_copies(snapshot: Mapping[str, Any]) -> None:
    """Put each copy's text in its place, in the JSON of a snapshot. Raises `ValueError` if one points to no text."""
    due: list[Any] = [payloads] if type(payloads := snapshot.get("payloads")) is list else []
    for holder in due:
        for key, item in holder.items() if type(holder) is dict else enumerate(holder):
            if type(item) is dict and item.get("$type") == "copy":
                holder[key] = _text_at(snapshot, item.get("$value"))
            elif type(item) is dict or type(item) is list:
                due.append(item)


def _text_at(snapshot: Mapping[str, Any], pointer: Any) -> str:
    try:
        text = patches.lookup(snapshot, pointer)
    except (LookupError, TypeError, AttributeError):
        text = None
    if type(text) is not str:
        raise ValueError(f"a payload points to {pointer!r:.80}, where there is no text")
    return text
