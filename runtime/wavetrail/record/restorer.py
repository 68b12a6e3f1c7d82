"""Turn recorded JSON back into the very values that it was made from, or say why that cannot be done.

Unlike `record.decoder`, which shows what it can, this is for values that a node will be given. So it never gives
a mask, or the description of a value in the value's place. What it gives shares no container with the JSON.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from wavetrail.record.classes import SCRIPT_NAMES, Classes
from wavetrail.record.decoder import COLLECTIONS, Unfit, rebuild
from wavetrail.record.links import read_links
from wavetrail.record.masking import MASK
from wavetrail.record.scalars import SCALAR_TYPES
from wavetrail.state import parts


class Unrestorable(Exception):
    """A value cannot be restored. The text completes "The field holds …", with any fix but passing it again."""

    def __init__(self, why: str, live_class: str | None = None) -> None:
        super().__init__(why)
        self.live_class = live_class
        """The class of the live object, if that is what the value holds."""


class _Links:
    """What has been restored of one document's parts that stand in it more than once. All is by the JSON's id."""

    def __init__(self, document: Any) -> None:
        self.firsts = read_links(document)
        self.wanted = {id(first) for first in self.firsts.values()}
        self.begun: set[int] = set()
        self.made: dict[int, Any] = {}


class Restorer:
    def __init__(self, secrets: Mapping[str, str], code: Iterable[Any] = (), saved: Any = None) -> None:
        """`secrets` are by their masks. `code` has the graph's functions and classes, near which classes are sought.

        `saved` has the attributes of the plain objects that a pause saved, by their numbers as text.
        """
        self._secrets = secrets
        self._classes = Classes(code)
        self._found: dict[str, type] = {}
        self._saved = saved or {}
        self._saved_links = _Links(self._saved)
        self.objects: dict[int, Any] = {}
        """The plain objects that have been restored, by number."""

    def restore(self, value: Any) -> Any:
        return self._any(value, _Links(value))

    def _any(self, value: Any, links: _Links) -> Any:
        cls = type(value)
        if cls is str:
            return self._unmasked(value)
        if cls is not list and cls is not dict:
            return value
        if links.firsts and id(first := links.firsts.get(id(value), value)) in links.wanted:
            return self._once(first, links)
        return self._container(value, links)

    def _container(self, value: Any, links: _Links) -> Any:
        if type(value) is list:
            return [self._any(item, links) for item in value]
        if "$type" in value:
            return self._tagged(value, links)
        return {self._unmasked(key): self._any(item, links) for key, item in value.items()}

    def _once(self, value: Any, links: _Links) -> Any:
        """Restore a repeated part only once. If it holds itself, it is first made empty, and filled in at the end."""
        place = id(value)
        if place in links.begun:
            if place not in links.made:
                links.made[place] = self._unfilled(value)
            return links.made[place]
        links.begun.add(place)
        made = self._container(value, links)
        if (unfilled := links.made.setdefault(place, made)) is not made:
            parts.set_members(unfilled, parts.members(made))
            if parts.kind_of(type(made)) is not parts.Kind.OBJECT:
                parts.add_items(unfilled, parts.items(made))
        return unfilled

    def _unfilled(self, value: Any) -> Any:
        if type(value) is list or "$type" not in value:
            return type(value)()
        cls = self._class(value["$class"]) if "$class" in value else COLLECTIONS.get(value["$type"], tuple)
        if issubclass(cls, tuple | frozenset) or not parts.is_transparent(cls):
            raise Unrestorable("a tuple or an array that refers back to itself")
        return parts.create(cls, (), value.get("$maxlen"))

    def _plain(self, number: int, name: str) -> Any:
        if number not in self.objects:
            if not parts.is_plain(cls := self._class(name)):
                raise Unfit("whose class is no longer a plain one")
            self.objects[number] = made = parts.create(cls)
            try:
                parts.set_members(made, self._any(self._saved[str(number)], self._saved_links))
            except BaseException:
                del self.objects[number]
                raise
        return self.objects[number]

    def _unmasked(self, text: str) -> str:
        return MASK.sub(self._secret, text) if "[masked:" in text else text

    def _secret(self, mask: re.Match[str]) -> str:
        if mask[0] not in self._secrets:
            raise Unrestorable("a secret that was masked")
        return self._secrets[mask[0]]

    def _tagged(self, tagged: dict[str, Any], links: _Links) -> Any:
        tag = tagged["$type"]
        what = tagged.get("$class", tag)
        if tag == "live" and str(tagged.get("$number")) not in self._saved:
            raise Unrestorable(f"a live object, {what}", what)
        if tag == "cut":
            why = "is nested too deep" if tagged.get("$value") == "too deep" else "refers back to itself"
            raise Unrestorable(f"a value that {why}, so that only part of it was recorded")
        if "$lost" in tagged:
            raise Unrestorable(f"a value of type {what}, whose {tagged['$lost']} cannot be recorded")
        try:
            if tag == "live":
                return self._plain(tagged["$number"], what)
            if tag == "str" and "$class" not in tagged:
                # It was masked before it was escaped, so a secret's backslashes are not escapes.
                return self._unmasked(SCALAR_TYPES["str"].read(tagged["$value"]))
            return rebuild({self._unmasked(key): self._any(item, links) for key, item in tagged.items()}, self._class)
        except Unrestorable:
            raise
        except Unfit as unfit:
            raise Unrestorable(f"a value of type {what}, {unfit}") from None
        except ModuleNotFoundError as error:
            raise Unrestorable(f"a value of type {what}, which needs {error.name} (install it)") from None
        except Exception as error:
            # The error's own text is left out, since it may quote a secret that has just been put back.
            raise Unrestorable(f"a value of type {what}, which cannot be rebuilt ({type(error).__name__})") from None

    def _class(self, name: str) -> type:
        if name not in self._found:
            cls = self._classes.find(name)
            if cls is None:
                raise Unrestorable(f"a value of type {name}, whose class is not loaded ({_how_to_load(name)})")
            self._found[name] = cls
        return self._found[name]


def _how_to_load(name: str) -> str:
    module, _, path = name.partition(":")
    if "<locals>" in path or "[" in path:
        return "name it in the annotations of the graph's state"
    if module in SCRIPT_NAMES:
        return f"define {path} in the graph's module"
    return f"import {module} first, and keep {path} in it"
