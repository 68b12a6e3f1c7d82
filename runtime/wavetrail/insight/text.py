"""Recorded values, times and names as text for people.

Values read as the Python that they were, except that on one line a chat message reads as who said what. Every
result has been through `safe`, so nothing that a run recorded can move a cursor, set a colour or reorder a line.
`short` costs what it shows and the messages that it reads, whatever the size of the value.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from wavetrail.agents.parts import is_media, media_parts
from wavetrail.insight.arrays import PackedArray, checksum
from wavetrail.record.links import without_notes
from wavetrail.record.messages import message_in
from wavetrail.record.patches import joined

if TYPE_CHECKING:
    from wavetrail.agents.messages import Message
    from wavetrail.agents.parts import Part
    from wavetrail.record.models import Parent, Span, Step, Summary

# Control codes, line separators, the marks that reorder text, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_INDENT = "  "
_EDGE_ROWS = 3
_SHORTEST_REMARK = 12
_SEQUENCES = {
    "tuple": ("(", ")"),
    "set": ("{", "}"),
    "frozenset": ("frozenset({", "})"),
    "deque": ("deque([", "])"),
}
_CLASS_NAMES = {
    "decimal": "Decimal",
    "fraction": "Fraction",
    "uuid": "UUID",
    "path": "Path",
    "ndarray": "array",
}


def safe(text: str, *, lines: bool = False) -> str:
    """`text` with whatever a terminal would act on spelled as an escape. `lines` keeps line breaks."""
    if text.isprintable():
        return text
    if lines:
        return "\n".join(safe(line.expandtabs(4)) for line in text.replace("\r\n", "\n").split("\n"))
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def clip(text: str, width: int) -> str:
    """At most `width` characters of `text`, ending in an ellipsis if some were left out."""
    return text if len(text) <= width else text[: max(width - 1, 0)] + "…"


def short(value: Any, width: int = 80, *, raw: bool = False) -> str:
    """A recorded value on one line of at most `width` characters. With `raw`, messages too read as Python."""
    if value is None or isinstance(value, int | float):
        return clip(repr(value), width)
    if isinstance(value := joined(value), str):
        return clip(quoted(value[:width]), width)
    text = ""
    for piece in _pieces(value, width, raw):
        text += piece
        if len(text) > width:
            break
    return clip(text, width)


def glance(value: Any, width: int = 40) -> str:
    """Like `short`, but a list is shown as its length, since the start of a history says little about it.

    A list of messages is followed by its last, which is the one that a condition usually reads.
    """
    if not (isinstance(value, list) and value):
        return short(value, width)
    if last := message_in(value[-1]):
        return f"{count(len(value), 'message')}, last {message_line(last, width)}"
    return count(len(value), "item")


def message_line(message: Message, width: int = 80) -> str:
    """A message on one line: `user: When is high tide?`, `assistant → search(q="tides")`, `tool: At 6`."""
    speaker = safe(message.name or message.role)
    if any(part.get("is_error") for part in message.parts):
        speaker += " (error)"
    calls = ", ".join(
        call_line(part.get("name"), part.get("arguments"), width) for part in message.of_type("tool_call")
    )
    said = [part for part in message.parts if part["type"] not in ("tool_call", "reasoning")]
    text = " ".join(_part_line(part, width) for part in said or ([] if calls else message.parts)).strip()
    if not calls:
        return clip(f"{speaker}: {text or '(empty)'}", width)
    room = width - len(f"{speaker}:  → {calls}")  # The calls say more than the remark that comes with them.
    remark = f": {clip(text, room)}" if text and room >= min(len(text), _SHORTEST_REMARK) else ""
    return clip(f"{speaker}{remark} → {calls}", width)


def call_line(name: str | None, arguments: Any, width: int = 80) -> str:
    """A call of a tool on one line: `search(q="tides")`."""
    if isinstance(arguments, dict) and "$type" not in arguments:
        given = ", ".join(f"{safe(key)}={short(item, width)}" for key, item in islice(arguments.items(), width))
    else:
        given = "" if arguments in (None, "") else short(arguments, width)
    return clip(f"{safe(name or '')}({given})", width)


def _part_line(part: Part, width: int) -> str:
    if is_media(part):
        return f"[{safe(str(part['modality']))}]"
    content = part.get("response" if part["type"] == "tool_call_response" else "content")
    if not isinstance(content, str):
        return " ".join(_part_line(one, width) for one in media_parts(content)) or short(content, width)
    text = safe(" ".join(word[0] for word in islice(re.finditer(r"\S+", content), width))[: width + 1])
    return f"(reasoning) {text}" if part["type"] == "reasoning" else text


def long(value: Any, width: int = 88) -> str:
    """A whole recorded value, broken into lines where it is wider than `width`. Text has no quotes."""
    if isinstance(value := joined(value), str):
        return safe(value, lines=True)
    if value is None or isinstance(value, int | float):
        return repr(value)
    return "\n".join(_lines(value, width, indent="", label="", comma=""))


def quoted(text: str) -> str:
    """`text` as a Python string literal."""
    return '"' + safe(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def member(container: dict[str, Any], key: str) -> str:
    """What a key adds to a path, as one would write it in Python: `.content`, `["first name"]`."""
    if key in ("$value", "$attrs") and "$type" in container:  # These wrappers are the record's, not the user's.
        return ""
    return f".{key}" if key.isidentifier() else f"[{quoted(key)}]"


def path_to(state: dict[str, Any], keys: Sequence[str]) -> str:
    """A place in a state, as one would write it in Python: `messages[2].content`. It need not hold a value."""
    path, value = safe(keys[0]), state.get(keys[0])
    for key in keys[1:]:
        if isinstance(value, list):
            path += f"[{key}]"
            value = value[int(key)] if key.isdecimal() and int(key) < len(value) else None
        else:
            container = value if isinstance(value, dict) else {}
            path, value = path + member(container, key), container.get(key)
    return path


def tag(key: str, value: Any) -> str:
    """One of a run's tags: `env=prod`."""
    return safe(f"{key}={value if isinstance(value, str) else short(value)}")


def failure(kind: str, message: str) -> str:
    """`KeyError: 'x'`, or the message alone if it names the exception's type already."""
    return safe(message if kind in re.findall(r"\w+", message) else f"{kind}: {message}", lines=True)


def duration(ns: int) -> str:
    """A length of time, to two or three figures: `85 µs`, `4.2 ms`, `1.25 s`, `3 min 20 s`."""
    if ns < 999_500:
        return f"{max(ns, 0) / 1e3:.0f} µs"
    if ns < 9_950_000:
        return f"{ns / 1e6:.1f} ms"
    if ns < 999_500_000:
        return f"{ns / 1e6:.0f} ms"
    if ns < 59_950_000_000:
        return f"{ns / 1e9:.3g} s"
    minutes, seconds = divmod(round(ns / 1e9), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def took(timed: Summary | Step | Span) -> str:
    """How long a run, step or span took, or nothing if it has not ended."""
    return "" if timed.end_ns is None else duration(timed.end_ns - timed.start_ns)


def dotted(*facts: str | None) -> str:
    """Joins the facts that are not empty: `3 steps · 85 ms`."""
    return " · ".join(filter(None, facts))


def count(number: int, noun: str) -> str:
    """`1 lap`, `1,200 laps`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], *, most: int = 6) -> str:
    """Names in backticks as part of a sentence: "`a`, `b` and `c`"."""
    words = [f"`{safe(name)}`" for name in names[:most]]
    if len(names) > most:
        words.append(f"{len(names) - most:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def origin(parent: Parent, called: str = "") -> str:
    """Where a fork comes from: "step 4 of `1f3a`, with `draft` edited". `called` replaces the parent's id."""
    edited = f", with {listed([*parent.edit], most=4)} edited" if parent.edit else ""
    return f"step {parent.step} of {called or f'`{safe(parent.id)}`'}{edited}"


class _Container(NamedTuple):
    opening: str
    items: Iterable[tuple[str, Any]]
    """Each item with what goes before it, such as `"key": `."""
    closing: str


class _Verbatim(NamedTuple):
    """An item that is shown as it is, with no quotes."""

    text: str


def _read(value: Any) -> _Container | str:
    """A value as brackets around items, or as text if it has no parts."""
    match value := joined(without_notes(value)):
        case str():
            return quoted(value)
        case dict() if "$type" not in value:
            return _plain(value)
        case {"$type": "str", "$value": str(text)}:
            return quoted(text)
        case list():
            return _Container("[", _unlabelled(value), "]")
        case {"$type": str(tag), "$value": list(items)} if tag in _SEQUENCES:
            if not items:
                return "()" if tag == "tuple" else f"{tag}()"
            opening, closing = _SEQUENCES[tag]
            lone = tag == "tuple" and len(items) == 1
            return _Container(opening, _unlabelled(items), ",)" if lone else closing)
        case {"$type": "dict", "$value": list(pairs)}:
            return _Container("{", map(_labelled_pair, pairs), "}")
        case {"$type": "list", "$value": list(items)}:
            return _Container("[", _unlabelled(items), "]")
        case {"$type": "dataframe" | "series" | "index" | "pandas_array" | "masked_array", "$value": {"data": data}}:
            return _Container(f"{class_name(value)}(", _unlabelled([data]), ")")
        case {"$type": "ndarray", "$shape": list(), "$dtype": _, "$value": {"base64": _}}:
            return _Container("array(", _array_parts(value), ")")
        case PackedArray():
            return _Container("[", _edge_rows(value), "]") if value.shape else _read(value.number())
        case _Verbatim():
            return safe(value.text)
        case {"$type": "pandas", "$value": [str(name), *arguments]}:
            return _Container(f"{safe(name)}(", _unlabelled(arguments), ")") if arguments else safe(name)
        case {"$type": "object"}:
            fields = ((f"{safe(key)}=", item) for key, item in value.items() if not key.startswith("$"))
            return _Container(f"{class_name(value)}(", fields, ")")
        case {"$type": "unknown"}:
            return f"<cut: {safe(str(value['$start']))}>" if "$start" in value else "<unknown>"
        case {"$type": "live"}:
            return f"<{class_name(value)}>"
        case {"$type": "enum", "$value": name}:
            return f"{class_name(value)}.{safe(str(name))}"
        case {"$type": "int" | "float" | "complex" | "numpy", "$value": str() | int() | float() as number}:
            return safe(str(number))
        case {"$type": "timedelta", "$value": [days, seconds, microseconds]}:
            parts = [("days=", days), ("seconds=", seconds), ("microseconds=", microseconds)]
            return _Container("timedelta(", [part for part in parts if part[1]], ")")
        case {"$type": str(tag), "$value": inner}:
            arguments = inner if tag in ("fraction", "range") and isinstance(inner, list) else [inner]
            return _Container(f"{_CLASS_NAMES.get(tag, safe(tag))}(", _unlabelled(arguments), ")")
        case dict():
            return _plain(value)
    return repr(value)


def _array_parts(value: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """An array that is recorded as base64, much as NumPy prints a large one."""
    if array := PackedArray.of(value):
        yield "", array
    yield "shape=", _Verbatim(str(tuple(value["$shape"])))
    yield "dtype=", _Verbatim(str(value["$dtype"]))
    if array is None or max(array.shape) > 2 * _EDGE_ROWS:
        yield "checksum=", _Verbatim(checksum(value["$value"]["base64"]))


def _edge_rows(array: PackedArray) -> Iterator[tuple[str, Any]]:
    """The first and the last few rows of an array."""
    rows = range(len(array))
    shown = [*rows[:_EDGE_ROWS], None, *rows[-_EDGE_ROWS:]] if len(rows) > 2 * _EDGE_ROWS else rows
    return (("", _Verbatim("…") if at is None else array.row(at)) for at in shown)


def _plain(value: dict[str, Any]) -> _Container:
    return _Container("{", ((f"{quoted(key)}: ", item) for key, item in value.items()), "}")


def _unlabelled(items: list[Any]) -> Iterator[tuple[str, Any]]:
    return (("", item) for item in items)


def _labelled_pair(pair: Any) -> tuple[str, Any]:
    match pair:
        case [key, item]:
            return f"{short(key)}: ", item
    return "", pair


def class_name(value: dict[str, Any]) -> str:
    return safe(re.split("[:.]", str(value.get("$class", "object")))[-1])


def _pieces(value: Any, width: int, raw: bool) -> Iterator[str]:
    if not raw and (message := message_in(value)):
        yield message_line(message, width)
        return
    read = _read(value[:width] if isinstance(value, str) else value)
    if isinstance(read, str):
        yield read
        return
    yield read.opening
    for position, (label, item) in enumerate(read.items):
        yield f", {label}" if position else label
        yield from _pieces(item, width, raw)
    yield read.closing


def _lines(value: Any, width: int, *, indent: str, label: str, comma: str) -> Iterator[str]:
    read = _read(value)
    if isinstance(read, str):
        yield f"{indent}{label}{read}{comma}"
        return
    room = max(width - len(indent + label + comma), 2)
    if len(line := short(value, room + 1, raw=True)) <= room:
        yield f"{indent}{label}{line}{comma}"
        return
    yield f"{indent}{label}{read.opening}"
    for item_label, item in read.items:
        yield from _lines(item, width, indent=indent + _INDENT, label=item_label, comma=",")
    yield f"{indent}{read.closing.lstrip(',')}{comma}"
