"""Encodes values and exceptions for another process, in the record's JSON but with nothing masked.

Decoding never imports or unpickles anything: a class is used only if the reading process has loaded it already.
"""

from __future__ import annotations

import hashlib
import json
import re
import traceback
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import orjson

from wavetrail.errors import RuleError
from wavetrail.graph.plan import Plan, code_of
from wavetrail.record.classes import Classes
from wavetrail.record.encoder import Encoder, class_name
from wavetrail.record.events import Json
from wavetrail.record.exceptions import message_of, without_own_frames
from wavetrail.record.masking import Masker, Secrecy
from wavetrail.record.restorer import Restorer, Unrestorable

_UNSENDABLE = re.compile(rb'"\$type":"(?:cut"|live","\$class":"([^"]*))|"\$lost":"([^"]*)')


class _NoMasker(Masker):
    """A masker that hides nothing, since a node on a worker needs the real values."""

    def __init__(self) -> None:
        super().__init__()
        self.secrecy = lambda name: Secrecy.NONE

    def text(self, text: str, level: Secrecy = Secrecy.NONE) -> str:
        return text

    def key(self, key: str) -> str:
        return key

    def learn_from(self, *holder: Any, **how: Any) -> None:
        pass


class _NoMasks(dict[str, str]):
    """The secrets for a `Restorer` that leaves every mask as it is: in unmasked data, it is ordinary text."""

    def __contains__(self, mask: object) -> bool:
        return True

    def __missing__(self, mask: str) -> str:
        return mask


_NO_MASKER = _NoMasker()


def pack(value: Any, what: str, fields: Mapping[str, Any] | None = None) -> bytes:
    """Encode a value. Raises `RuleError` if another process could not rebuild it.

    The error calls the value `what`. If the value holds state `fields` and one of them is the cause, it names that
    field.
    """
    data = orjson.dumps(Encoder(_NO_MASKER, exact=True).encode(value))
    if found := _UNSENDABLE.search(data):
        for field, part in (fields or {}).items():
            pack(part, f"field {field!r}")
        held = f"a live object, {found[1].decode()}" if found[1] else "a value that is too deep or refers to itself"
        held = f"a value whose {found[2].decode()} cannot be recorded" if found[2] else held
        raise RuleError(
            f"{what} holds {held}, which cannot be sent to another process. Keep plain data in the state, and give "
            "clients to the workers with `wavetrail worker --context`."
        )
    return data


def pack_error(error: BaseException) -> Json:
    """Describe an exception for `Unpacker.error`. Arguments and attributes that cannot be sent are left out."""
    parts = {}
    for name, value in {**vars(error), "args": error.args}.items():
        with suppress(RuleError):
            parts[name] = pack(value, name).decode()
    cause = error.__cause__
    told = str(cause) if type(cause) is OnWorker else "".join(traceback.format_exception(without_own_frames(error)))
    classes = [class_name(cls) for cls in type(error).__mro__]
    return {"classes": classes, "name": type(error).__name__, "text": message_of(error), "parts": parts, "told": told}


class OnWorker(Exception):
    """The traceback of an exception that was raised in another process. It stands as that exception's cause."""

    __module__ = "wavetrail"


class Unpacker:
    """Decodes what `pack` and `pack_error` wrote, using the classes that one graph's code can reach."""

    def __init__(self, plan: Plan) -> None:
        self._restorer, self._classes = Restorer(_NoMasks(), code_of(plan)), Classes(code_of(plan))

    def value(self, data: bytes) -> Any:
        try:
            return self._restorer.restore(orjson.loads(data)) if b'"$type"' in data else orjson.loads(data)
        except Unrestorable as why:
            raise RuleError(f"another process sent {why}.") from None

    def error(self, packed: Json) -> BaseException:
        """Rebuild an exception, with its traceback on the worker as its cause.

        It has its original class if that gives the same message. Otherwise its class is made here, with the same name
        and message, as a subclass of the nearest base class that allows it.
        """
        parts = {}
        for name, data in packed["parts"].items():
            with suppress(RuleError):
                parts[name] = self.value(data.encode())
        for cls in self._candidates(packed):
            with suppress(Exception):  # Its `__new__` needs arguments, or its attributes cannot be set.
                error = cls.__new__(cls)
                for name, value in parts.items():
                    setattr(error, name, value)
                if cls.__name__ == packed["name"] and message_of(error) == packed["text"]:
                    error.__cause__ = OnWorker(packed["told"].rstrip())
                    return error
        return RuntimeError(packed["text"])

    def _candidates(self, packed: Json) -> Iterable[type[BaseException]]:
        members = {"__str__": lambda _: packed["text"], "__module__": packed["classes"][0].partition(":")[0]}
        for name in packed["classes"]:
            if (cls := self._classes.find(name)) and issubclass(cls, BaseException):
                yield cls
                with suppress(Exception):  # It refuses subclasses.
                    yield type(packed["name"], (cls,), members)


def version_of(plan: Plan) -> str:
    """A hash of a graph's nodes and edges, on which two processes must agree to share a run.

    As when a run is resumed, the code of nodes and conditions may differ.
    """
    return hashlib.sha256(json.dumps(_outline(plan)).encode()).hexdigest()[:12]


def _outline(plan: Plan) -> list[Any]:
    nodes = [
        [name, planned.node.each, planned.node.into, planned.node.join, planned.inside and _outline(planned.inside)]
        for name, planned in plan.nodes.items()
    ]
    edges = [[edge.source, edge.target, edge.route, edge.cond is None, edge.is_exit] for edge in plan.edges]
    return [nodes, edges, plan.entries, sorted(plan.reducers)]
