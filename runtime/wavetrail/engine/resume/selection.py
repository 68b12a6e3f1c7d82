"""Choose which results of a stored run's unfinished wave a resumed run may use. Pure functions of the record's JSON."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from wavetrail.engine import addresses
from wavetrail.engine.addresses import Part, without_attempts
from wavetrail.engine.resume.history import Json, Segment, ends_node


def results_of(own: Segment, wave: int) -> list[Json]:
    """The results that are not among the settled steps. A retried subgraph goes on from its latest attempt."""
    settled = {ascii(step["node"]) for step in own.steps if step["wave"] == wave and ends_node(step)}
    found = [(addresses.parse(result["address"]), result) for result in own.record.get("results", ())]
    found = [(p, result) for p, result in found if p[0].wave > wave or (p[0].wave == wave and p[0].node not in settled)]
    latest: dict[tuple[Part, ...], int] = {}
    for path, _ in found:
        for depth, part in enumerate(path):
            around = tuple(path[:depth])
            latest[around] = max(part.attempt, latest.get(around, 1))
    return [
        result | {"address": without_attempts(path)}
        for path, result in found
        if all(part.attempt == latest[tuple(path[:depth])] for depth, part in enumerate(path))
    ]


def results_after_stall(own: Segment) -> list[Json]:
    """The results of settled steps that came after a stall. A resume after `RunStopped` will go back and use them."""
    after = {(step["wave"], ascii(step["node"])) for step in own.steps if step.get("after_stall")}
    found = ((addresses.parse(result["address"])[0], result) for result in own.record.get("results", ()))
    return [result for first, result in found if (first.wave, first.node) in after]


def item_id(step: Json) -> addresses.ItemId:
    found: addresses.ItemId = step.get("item_id", step.get("item"))
    return found


def subgraphs_reached(
    steps: Sequence[Json], results: Sequence[Json], wave: int, *, stops_undone: bool
) -> dict[str, int | None]:
    """The wave that each subgraph of the unfinished wave had reached, by its step's address. None if it had finished.

    The results count too, since a run that was resumed and died at once has them, but not the steps around them.
    With `stops_undone`, as after `RunStopped`, a subgraph that was stopped has not finished.
    """
    reached: dict[str, int | None] = {}
    for result in results:
        path = addresses.parse(result["address"])
        for depth in range(1, len(path)) if path[0].wave == wave and not result.get("ahead") else ():
            around = without_attempts(path[:depth])
            reached[around] = max(path[depth].wave, reached.get(around) or 0)
    return reached | _reached_in(steps, "", stops_undone)


def _reached_in(steps: Sequence[Json], around: str, stops_undone: bool) -> dict[str, int | None]:
    reached: dict[str, int | None] = {}
    for step in steps:
        if step.get("steps") and not step.get("ahead"):
            address = around + addresses.part(step["wave"], item_id(step), step["node"])
            last_wave = max((inner["wave"] for inner in step["steps"] if not inner.get("ahead")), default=1)
            has_finished = step["status"] == "ok" and not (stops_undone and step.get("stopped"))
            reached[address] = None if has_finished else last_wave
            reached |= _reached_in(step["steps"], address, stops_undone)
    return reached


def before_edit(
    results: Sequence[Json], number: int, edited: Collection[str], reached: Mapping[str, int | None]
) -> list[Json]:
    """The results as a new edit leaves them. `reached` has the run's own wave too, under the empty address.

    A step that ran ahead of its wave counts as if it had waited, and so comes after the edit. If it read an edited
    field it has to run again, and so do the steps that ran further ahead, which may have used what it wrote.
    """
    kept, early, stale_from = [], [], dict[str, int]()
    for result in results:
        path = addresses.parse(result["address"])
        depth = _depth_of_running_ahead(path, reached)
        if depth is None:
            kept.append({"before_edit": number} | result)
            continue
        around, wave = without_attempts(path[:depth]), path[depth].wave
        reads_an_item = any(part.item for part in path[depth:-1])
        if reads_an_item or any(field in edited for field in (*result["reads"], *result["condition_reads"])):
            stale_from[around] = min(wave, stale_from.get(around, wave))
        else:
            early.append((around, wave, len(path) - depth > 1, result))
    return kept + [
        result
        for around, wave, is_nested, result in early
        if around not in stale_from or wave + is_nested <= stale_from[around]
    ]


def _depth_of_running_ahead(path: Sequence[Part], reached: Mapping[str, int | None]) -> int | None:
    """Which part of an address lies in a wave that its graph had yet to reach, if any does."""
    for depth, part in enumerate(path):
        if (wave := reached.get(without_attempts(path[:depth]), 0)) is not None and part.wave > wave:
            return depth
    return None
