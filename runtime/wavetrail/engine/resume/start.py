"""Begin a run from a record: resume it, fork it, or answer a request that has been made before.

All that could be refused is checked before anything is written, so a refusal leaves the stored run as it was.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from wavetrail.engine.edits import Edit, EditedWave
from wavetrail.engine.execution import ReadyRun, begin_new_run
from wavetrail.engine.options import Options, Request
from wavetrail.engine.pending import Pending, PendingResult
from wavetrail.engine.resume import checks, history, repeats, selection
from wavetrail.engine.resume.history import Json, Segment
from wavetrail.engine.resume.real_values import refuse_masks, with_real_state
from wavetrail.engine.resume.replay import Replay, matching_edges
from wavetrail.engine.resume.restore import RestoredValues
from wavetrail.errors import RecordError
from wavetrail.graph.plan import Plan, code_of
from wavetrail.record.answers import check_answers
from wavetrail.record.decoder import decode_state
from wavetrail.record.events import EarlierRecord, RunStarted
from wavetrail.record.journal import is_resumable
from wavetrail.record.restorer import Unrestorable
from wavetrail.record.scalars import clean
from wavetrail.recording import start_recording
from wavetrail.run import Run, RunFailed, from_json
from wavetrail.state.state import State
from wavetrail.state.values import copy
from wavetrail.stores import Taken, find, has_owner, open_store


def begin(plan: Plan, request: Request, options: Options) -> ReadyRun | Run:
    """Begin what `request` asks for. A request that repeats an earlier one may get that one's `Run`."""
    if request.kind == "resume":
        return resume(plan, request.source, request.values, request.answers, options)
    if request.kind == "fork":
        return fork(plan, request.source, request.step, request.values, request.answers, options)
    if options.run_id is None:
        return begin_new_run(plan, dict(request.values), options)
    return _begin_named(plan, dict(request.values), request.given, options)


def _begin_named(plan: Plan, values: dict[str, Any], given: Sequence[str], options: Options) -> ReadyRun | Run:
    """Begin the run that `run_id=` names, unless it has been begun. `given` are the fields that the caller passed."""
    assert options.run_id is not None
    try:
        return begin_new_run(plan, values, options, open_store(options.store).begin(options.run_id))
    except OSError:  # The Recorder knows what that means for this store.
        return begin_new_run(plan, values, options)
    except Taken:
        run = repeated(plan, values, given, options)
    return _answer_repeat(plan, run, values, options)


def repeated(plan: Plan, values: Mapping[str, Any], given: Sequence[str], options: Options) -> Run:
    """The stored run that `run_id=` names, if it was begun by a request like this one."""
    run = _stored(str(options.run_id), options)
    if run.name != clean(plan.name):
        raise repeats.reused(run.id, f"is a run of {run.name!r}")
    # A schema's defaults may be new each time, as ids and dates are.
    repeats.check_values(run.id, run.snapshot.input, values, given if plan.schema else None)
    return run


def _stored(run_id: str, options: Options) -> Run:
    """The run with exactly this id. `load` would also take it for the start of an id, or for a file's name."""
    store = open_store(options.store)
    if store.revision(run_id) is None:  # Its owner has yet to write.
        raise has_owner(store, run_id) from None
    return from_json(store.read(run_id), f"Run {run_id} in {store.location}")


def _answer_repeat(plan: Plan, run: Run, given: Mapping[str, Any], options: Options) -> ReadyRun | Run:
    """What a repeated request gets. The secrets in a result are those that the request or the store still has."""
    if run.status not in ("completed", "stopped", "paused", "failed"):
        return resume(plan, run.id, {}, {}, options, given)
    secrets = repeats.secrets_given(run.snapshot.input, given) | history.kept_secrets(open_store(options.store), run.id)
    with_real_state(run, secrets, code_of(plan))
    if run.status == "failed":
        raise RunFailed(f"Run {run.id} has already failed. {run.error and run.error.message} To go on, resume it.", run)
    return run


def resume(
    plan: Plan,
    name: str,
    edit: Mapping[str, Any],
    answers: Mapping[str, Any],
    options: Options,
    stand_ins: Mapping[str, Any] | None = None,
) -> ReadyRun:
    """Take over a stored run, and restore it. `stand_ins` has values for the fields that cannot be restored."""
    store = open_store(options.store)
    run_id = find(store, name)
    checks.check_same_id(options, run_id)
    refuse_masks({**edit, **answers})
    with checks.naming_damage(store, run_id):
        owned = store.take_over(run_id)
        try:
            own = history.read(store, run_id)
            record = own.record
            if not is_resumable(record):
                raise RecordError(
                    f"Run {run_id} is {record['status']}, so there is nothing to resume. It can be forked."
                )
            checks.check_asked(record, answers)
            check_answers(record, answers)
            own.length = history.settled(record, redo=[node for node, each in checks.fan_outs(plan) if each in edit])
            replay = Replay(plan, history.lineage(store, own), options.max_waves, forking=False)
            values = RestoredValues(plan, own, edit, stand_ins or {})
            objects = values.with_saved_objects()
            wave = replay.next_to_run
            if why := checks.misfit(record["steps"][own.length :], record["graph"], plan):
                raise replay.misfit(why)
            if record.get("stalled_loop") and any(each["wave"] > wave for each in record.get("edits", ())):
                raise RecordError(
                    f"Run {run_id} cannot go back to the stop of its loop at {record['stalled_loop']!r}, because it "
                    f"was edited in a later wave. Fork it from step {own.length}, and give that edit again."
                )
            values.fill(replay)
            checks.check_items_stay(replay, values)
            pending = _pending(own, wave, values, answers)
            earlier = EarlierRecord(
                record,
                _refitted(own, plan),
                own.states([own.length])[own.length],
                [*selection.results_after_stall(own), *(each.result for each in pending.results.values())],
                own.secrets,
                objects,
                wave,
                values.edit,
                pending.edited.edits[-1].subgraphs if pending.edited else {},
            )
            preset = {change.field for _, change in replay.preset}  # These are not in the record yet.
            as_recorded = {field: value for field, value in replay.state.values.items() if field not in preset}
            started = RunStarted(
                plan.name, plan.shape, as_recorded, id=run_id, tags=options.tags, context=options.context,
                answers=answers, earlier=earlier,
            )  # fmt: skip
            recorder = start_recording(started, options.store, owned)
        except BaseException:
            owned.abandon()
            raise
    return ReadyRun(recorder, replay, [*replay.due.values()], pending, owned)


def fork(
    plan: Plan, name: str, step: int, edit: Mapping[str, Any], answers: Mapping[str, Any], options: Options
) -> ReadyRun | Run:
    """Begin a new run from the state that a stored one had before `step`."""
    store = open_store(options.store)
    run_id = find(store, name)
    refuse_masks({**edit, **answers})
    with checks.naming_damage(store, run_id):
        own = history.read(store, run_id)
        own.length = checks.fork_point(own.record, step)
        asked = [*own.record.get("answers", ()), *(question["id"] for question in own.record.get("questions", ()))]
        for key in answers.keys() - asked:
            raise RecordError(f"Run {run_id} was not forked: question {key!r} is not one that it asked.")
        check_answers(own.record, answers)
        lineage = history.lineage(store, own)
        replay = Replay(plan, lineage, options.max_waves, forking=True)
        values = RestoredValues(plan, own, edit, {})
        values.fill(replay)
        answered_lists = {each for _, each in checks.fan_outs(plan)} if answers else set()
        checks.check_items_stay(replay, values, answered_lists)
        checks.check_parents_items_stayed(own.record, replay.next_to_run, answered_lists)
        tags = decode_state(own.record.get("tags", {}))
    replay.preset.clear()  # They are in the fork's input.
    try:
        owned = store.begin(options.run_id) if options.run_id else None
    except Taken:
        run = _stored(str(options.run_id), options)
        if not (parent := run.snapshot.parent) or (parent.id, parent.step) != (run_id, own.length):
            raise repeats.reused(run.id, f"is not a fork of {run_id} at step {own.length}") from None
        repeats.check_values(run.id, parent.edit, values.edit, None)
        repeats.check_values(run.id, run.snapshot.answers, answers, answers)
        return _answer_repeat(plan, run, values.edit, options)
    started = RunStarted(
        plan.name, plan.shape, replay.state.values, id=options.run_id, tags={**tags, **(options.tags or {})},
        context=options.context, answers=answers, parent={"id": run_id, "step": own.length, "edit": values.edit},
        lineage=[(segment.record, segment.secrets) for segment in lineage],
    )  # fmt: skip
    recorder = start_recording(started, options.store, owned)
    return ReadyRun(recorder, replay, [*replay.due.values()], Pending(answers=copy(dict(answers))), owned)


def _pending(own: Segment, wave: int, values: RestoredValues, answers: Mapping[str, Any]) -> Pending:
    """What the resumed run takes from its unfinished wave, with real values."""
    record, pending = own.record, Pending(unsettled=own.record["steps"][own.length :])
    results = selection.results_of(own, wave)
    recorded = [each for each in record.get("edits", ()) if each["wave"] == wave]
    edits = [
        Edit(number, fields, frozenset(fields), each.get("subgraphs", {}))
        for number, (each, fields) in enumerate(zip(recorded, values.earlier_edits, strict=True))
    ]
    if values.edit:
        reached = selection.subgraphs_reached(
            pending.unsettled, results, wave, stops_undone=bool(record.get("stalled_loop"))
        )
        results = selection.before_edit(results, len(edits), values.edit, reached | {"": wave})
        edits.append(Edit(len(edits), values.edit, frozenset(values.edit), reached))
    if edits:
        pending.edited = EditedWave(wave, State(values.unedited), edits)
    for result in results:
        if record["status"] in ("running", "crashed"):  # Its span died with the process.
            result.pop("span_id", None)
        edited = {field for each in values.earlier_edits[result.get("before_edit", len(edits)) :] for field in each}
        update = {f: values.of(value, f, overruled=f in edited) for f, value in result["update"].items()}
        pending.results[result["address"]] = PendingResult(result, update)
    for step in pending.unsettled:
        if step.get("errors") and step["status"] != "ok":
            pending.errors[step["wave"], step["node"], selection.item_id(step)] = step["errors"]
    for key, answer in record.get("answers", {}).items():
        with suppress(Unrestorable):  # Then it is asked again.
            pending.answers[key] = values.restorer(own).restore(answer)
    pending.answers |= copy(dict(answers))
    return pending


def _refitted(own: Segment, plan: Plan) -> list[Json]:
    """The settled steps, in terms of today's graph."""
    old, steps = own.record["graph"], own.steps
    if old != plan.shape:
        edges, subgraphs = matching_edges(old, plan), {node["name"]: node.get("graph") for node in old["nodes"]}
        for step in steps:
            step["edges"] = [edges[index].index for index in step["edges"]]
            if step.get("steps") and not step.get("graph"):
                step["graph"] = subgraphs[step["node"]]
    return steps
