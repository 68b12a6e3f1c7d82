"""Run one step: its node, and then the conditions on its edges. A step gives an `Outcome`, and changes no state."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace

from wavetrail.engine.attempts import begin_attempt, with_policies
from wavetrail.engine.executors import Wait
from wavetrail.engine.node_call import outcome_without_items
from wavetrail.engine.routes import test_conditions
from wavetrail.engine.step import Step, running
from wavetrail.engine.tasks import Outcome, Paused
from wavetrail.errors import RuleError
from wavetrail.record.exceptions import message_of
from wavetrail.state.view import fields_read
from wavetrail.state.writes import Write


async def run_step(step: Step, wait: Wait) -> Outcome:
    """Run a step. This never raises: an error is part of the outcome."""
    attempt, node = begin_attempt(step), step.task.planned.node
    step.record.make_current()
    outcome = None
    try:
        if step.item is None and node.each is not None:
            outcome = outcome_without_items(step)
        else:
            outcome = await with_policies(node)(attempt, wait)
        if step.item is None and not (outcome.subgraph and outcome.subgraph.stop):
            await test_conditions(step.attempt or attempt, outcome, wait)
    except BaseException as error:  # Whether it fails the run or ends it is for the runner to say.
        outcome = failed(step, error, outcome)
    if step.checkpoint:
        try:
            step.end_checkpoint(undo=isinstance(outcome.error, Paused))
        except RuleError as error:
            outcome = failed(step, error, outcome)
    outcome.end_ns = time.time_ns()
    return outcome


async def decide_for_items(writes: Sequence[Write], last: Step, wait: Wait) -> Outcome:
    """Test a fan-out's conditions once, on the `writes` of all its items. They are recorded with the `last` item."""
    assert last.outcome is not None
    running.set(attempt := last.attempt or begin_attempt(last))
    last.record.make_current()
    together = Outcome(writes=writes)
    try:
        await test_conditions(attempt, together, wait)
    except BaseException as error:
        return failed(last, error, last.outcome)
    facts = last.outcome.facts | attempt.facts
    return replace(
        last.outcome, taken=together.taken, condition_reads=together.condition_reads, decided=True, facts=facts
    )


def failed(step: Step, error: BaseException, so_far: Outcome | None = None) -> Outcome:
    """The outcome of a step that raised `error`. It keeps what the step read, and nothing that it wrote."""
    attempt = step.attempt
    if so_far is None:
        reads = fields_read(attempt.view) if attempt and attempt.view is not None else ()
        so_far = Outcome(reads, facts=attempt.facts if attempt else {})
    error = _as_pause(error) or error
    if isinstance(error, Paused) and not step.graph.run.recorder.is_stored:
        error = RuleError(
            "it asked a question, but the run is not being saved, so it could never be resumed. Name a store that "
            "can be written, with store= or WAVETRAIL_STORE."
        )
    explanation = "" if isinstance(error, Paused) else _explain(step, error, so_far)
    return Outcome(so_far.reads, error=error, explanation=explanation, end_ns=so_far.end_ns, facts=so_far.facts)


def _as_pause(error: BaseException) -> Paused | None:
    """The pause that `error` stands for, if any. A task group wraps what its tasks raise."""
    if not isinstance(error, BaseExceptionGroup):
        return error if isinstance(error, Paused) else None
    pauses = [pause for inner in error.exceptions if (pause := _as_pause(inner))]
    if len(pauses) < len(error.exceptions):
        return None
    return Paused({key: question for pause in pauses for key, question in pause.questions.items()})


def _explain(step: Step, error: BaseException, so_far: Outcome) -> str:
    """Why a step failed, in words that name its node and the fix."""
    attempt, name, wave = step.attempt, step.task.planned.node.name, step.task.wave
    who = f"Node {name!r}" + (f" (item {step.item.position})" if step.item else "")
    if attempt and attempt.inner_failure and attempt.inner_failure[0] is error:
        opening = f"{who} failed in wave {wave}, inside its subgraph. "
        return opening + attempt.inner_failure[1].removeprefix(opening)  # A recursion says so once.
    if isinstance(error, RuleError):
        return f"{who} broke a rule in wave {wave}: {message_of(error)}"
    edge = attempt.testing if attempt else None
    if edge:
        who = f"The condition on {name} → {edge.target or 'END'}"
    elif attempt and attempt.stands_in_for is not None:
        who = f"The fallback of n{who[1:]}"
    tries = f", after {attempt.number} attempts" if attempt and attempt.number > 1 and not edge else ""
    message = f"{who} raised {type(error).__name__} in wave {wave}{tries}: {message_of(error)}"
    missing = error.args[0] if isinstance(error, KeyError) and error.args else None
    if isinstance(missing, str) and (edge or missing in so_far.reads) and missing not in step.task.state.values:
        message += (
            f". The state has no field {missing!r} at that point. Put it in the input, write it in an "
            f"earlier node, or read it with state.get({missing!r})."
        )
    return message
