"""What `otel.attributes` wrote on a span, read back and checked.

A limit on attributes' length, in an SDK or a backend, leaves JSON that does not parse. That is a gap, and such a
part reads as None. JSON that parses but is not what Wavetrail writes is `Damaged`.
"""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal, NotRequired, TypeVar

import orjson
from pydantic import BaseModel, BeforeValidator, Field, ValidationError
from typing_extensions import TypedDict

from wavetrail.otel.importer.formats import Span, fault
from wavetrail.record import models
from wavetrail.record.models import Loop, RunStatus, Shape, StepStatus, Time

M = TypeVar("M", bound=BaseModel)

_PLACE = re.compile(r'\{"at":(\d{1,9}),"edges":(\[[\d,]*\])(,"in":"[\w.]+")?,"(?!in?"?:?"?[\w.]*$)')


class Damaged(Exception):
    """A span holds something that Wavetrail never writes. The text is the cause, and the catcher adds the source."""


def _parsed(text: Any) -> Any:
    """Parse an attribute's JSON, or give None if it was cut. Jaeger's own format has lists as JSON text too."""
    try:
        return orjson.loads(text) if isinstance(text, str) else text
    except ValueError:
        return None


def _parsed_or_placed(text: Any) -> Any:
    """Parse `wavetrail.step`. If it was cut, the step's position is still read, because that comes first."""
    if (whole := _parsed(text)) is None and isinstance(text, str) and (place := _PLACE.match(text)):
        return _parsed(f'{place[0][:-1]}"is_cut":true}}')
    return whole


_FROM_TEXT = BeforeValidator(_parsed)
Count = Annotated[int, Field(ge=0, lt=2**31)]


class SentOp(TypedDict):
    op: Literal["add", "replace", "remove", "test"]
    path: Annotated[str, Field(pattern="^(/|$)")]
    value: NotRequired[Any]
    cut: NotRequired[bool]


Patch = list[SentOp]


class Inside(BaseModel):
    """The subgraph that ran in a step."""

    name: str
    step_count: Count
    base: Count | None
    opening: Patch
    loops: list[Loop]
    graph: Shape | None = None


class Untraced(models.Span):
    """A call inside a step that the record has, but that was never a span of the trace."""

    attributes: Patch  # type: ignore[assignment]


class RestOfStep(BaseModel):
    """The JSON in `wavetrail.step`: the parts of a step that have no attribute of their own."""

    at: Count
    edges: list[Count]
    within: str | None = Field(None, alias="in")
    is_cut: bool = False
    inside: Inside | None = None
    after: list[Count] = []
    reads: list[str] = []
    writes: list[str] = []
    condition_reads: list[str] = []
    item_id: int | str | None = None
    sets: list[str] = []
    last: bool = False
    stopped: bool = False
    answered: bool = False
    after_stall: str | None = None
    preset: dict[str, Literal["reset", "edit"]] = {}
    update: Patch | None = None
    errors: list[dict[str, str]] = []
    spans: list[Untraced] = []
    traced: Count = 0


class StepParts(BaseModel):
    node: str
    wave: Count
    lap: Count = 1
    attempts: Count = 1
    status: StepStatus = "ok"
    queued_ns: Time = 0
    degraded: Literal["fallback", "default"] | None = None
    item: Count | None = None
    ahead: bool = False
    diff: Annotated[Patch | None, _FROM_TEXT] = Field(None, alias="state.diff")
    changed: Annotated[list[str] | None, _FROM_TEXT] = Field(None, alias="state.changed")
    next: Annotated[list[str] | None, _FROM_TEXT] = None
    rest: Annotated[RestOfStep | None, BeforeValidator(_parsed_or_placed)] = Field(None, alias="step")


class Edit(BaseModel):
    wave: Count
    step: Count
    values: Patch


class Parent(BaseModel):
    id: str
    step: Count
    edit: Patch


class RestOfRun(BaseModel):
    """The JSON in `wavetrail.run`: the parts of a run that have no attribute of their own."""

    step_count: Count
    start_ns: Time
    end_ns: Time | None
    span_id: str
    changed: list[str]
    state: dict[str, int | None]
    parent_span_id: str | None = None
    kept: Count = 0
    loops: list[Loop] = []
    failed_node: str | None = None
    questions: Patch = []
    answers: Patch = []
    edits: list[Edit] = []
    parent: Parent | None = None
    prices: dict[str, dict[str, float]] = {}
    late_edges: dict[str, list[Count]] = {}
    carried: list[tuple[str, Time, Time, dict[str, Any]]] = []


class Place(BaseModel):
    """The JSON in `wavetrail.apart`: the step that a span ran in."""

    node: str | None = None
    wave: Count | None = None
    item: Count | None = None


class CallParts(BaseModel):
    apart: Annotated[Place | None, _FROM_TEXT] = None


class RunParts(BaseModel):
    status: RunStatus
    source: str
    graph: Annotated[Shape | None, _FROM_TEXT] = None
    input: Annotated[Patch | None, _FROM_TEXT] = None
    tags: Annotated[dict[str, Any] | None, _FROM_TEXT] = {}
    rest: Annotated[RestOfRun | None, _FROM_TEXT] = Field(None, alias="run")


def read(model: type[M], span: Span) -> M:
    own = {key[10:]: value for key, value in span.attributes.items() if key.startswith("wavetrail.")}
    try:
        return model.model_validate(own)
    except ValidationError as error:
        raise Damaged(f"in span {span.id}, wavetrail.{fault(error)}") from None


def errors_in(events: list[dict[str, Any]]) -> list[dict[str, str]]:
    names = {"type": "exception.type", "message": "exception.message", "traceback": "exception.stacktrace"}
    # What a node records on the current span by itself is no failed attempt. The SDK marks those with `escaped`.
    ours = (event for event in events if "exception.type" in event and "exception.escaped" not in event)
    return [{part: str(event.get(name, "")) for part, name in names.items()} for event in ours]
