"""The Temporal workflow of every run. It knows no graph: it asks the owner for steps, and makes each an activity.

Its history has the run's id, nodes' names and steps' tickets, and no state. The record in the store is the only
checkpoint, so little is carried over when it continues as new. Temporal replays this code: keep it free of clocks and
I/O, and keep the names that appear in histories.
"""

from __future__ import annotations

import asyncio
from datetime import timedelta
from typing import Any, Final

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, TimeoutError, is_cancelled_exception

ADVANCE: Final = "wavetrail.advance"
STEP: Final = "wavetrail.step"

SILENCE: Final = timedelta(seconds=10)
"""After this long with no heartbeat, a step's worker counts as dead and the step goes to another."""

_NO_LIMIT: Final = timedelta(days=3650)
# These are for workers that die or cannot take the step. A node's own errors are results, with the node's own retries.
_STEP_RETRIES: Final = RetryPolicy(timedelta(seconds=0.1), 1.5, timedelta(seconds=3), maximum_attempts=20)
_ADVANCE_RETRIES: Final = RetryPolicy(timedelta(seconds=0.1), maximum_attempts=3)
_MOST_TROUBLES: Final = 30
_FIRST_PAUSE: Final = 5.0
_LONGEST_PAUSE: Final = 600.0
_LONG_HISTORY: Final = 4_000
_FULL_HISTORY: Final = 20_000
"""With this many events no more steps start, so that running ones can finish and the workflow can continue as new."""


def workflow_id(run_id: str) -> str:
    return f"wavetrail-{run_id}"


@workflow.defn(name="wavetrail.run", sandboxed=False)
class RunWorkflow:
    """`job` names the run, its request and its graph. `carried` comes from the last continue-as-new."""

    @workflow.init
    def __init__(self, job: Any, carried: Any) -> None:
        self._job = job
        self._owner: str | None = carried.get("owner")
        self._finished: dict[str, str | None] = carried.get("finished", {})
        """The tickets of finished activities that the owner has yet to hear of, with the reason for any that failed."""
        self._troubles: int = carried.get("troubles", 0)
        self._trouble: str | None = carried.get("trouble")
        self._is_cancelled: bool = carried.get("cancelled", False)
        self._out: dict[str, workflow.ActivityHandle[Any]] = {}
        self._alone: str | None = None
        """The ticket of the only running step, if the owner has not been called since that step started."""
        self._reply: dict[str, Any] | None = None
        """The owner's next reply, if the only running step's activity returned it."""
        self._is_woken = self._has_ended = False
        self._pause = _FIRST_PAUSE
        self._alarm: asyncio.TimerHandle | None = None

    @workflow.run
    async def run(self, job: Any, carried: Any) -> Any:
        """Run until the owner says that the run has ended. Returns that last reply, with the request's token."""
        for step in carried.get("start", ()):
            self._start(*step)
        while True:
            try:
                if (last := await self._run_round()) is not None:
                    self._has_ended = True
                    await workflow.wait_condition(workflow.all_handlers_finished)
                    return last | {"token": job["token"]}
            except (asyncio.CancelledError, ActivityError) as error:
                if not is_cancelled_exception(error):
                    raise
                self._is_cancelled = True

    @workflow.update
    async def accepted(self) -> bool:
        """True once a worker has begun the run, or False if the workflow ends first."""
        await workflow.wait_condition(lambda: self._owner is not None or self._has_ended)
        return self._owner is not None

    @workflow.signal
    def wake(self) -> None:
        """The owner's signal that it has steps to start or to cancel, or that the run has ended."""
        self._is_woken = True

    @workflow.query
    def trouble(self) -> str | None:
        """Why the run cannot go on at present, if it cannot."""
        return self._trouble

    async def _run_round(self) -> dict[str, Any] | None:
        """Get one reply from the owner, act on it, and wait for news. Returns the reply if it is the last."""
        finished = dict(self._finished)
        reply = await self._next_reply(finished)
        if "ended" in reply:
            return reply
        if "trouble" in reply:
            return await self._handle_trouble(reply)
        self._owner, self._troubles, self._trouble = reply["owner"], 0, None
        self._finished = {ticket: why for ticket, why in self._finished.items() if ticket not in finished}
        for ticket in reply["cancel"]:
            if ticket in self._out:
                self._out[ticket].cancel()
        length = workflow.info().get_current_history_length()
        if length > _LONG_HISTORY and not self._out:
            await self._continue(reply["start"])
        if len(reply["start"]) == 1 and not self._out:
            self._alone = reply["start"][0][0]
        for step in reply["start"] if length < _FULL_HISTORY else ():
            self._start(*step)
        self._set_alarm(has_moved=bool(finished or reply["start"]))
        await workflow.wait_condition(lambda: bool(self._finished) or self._is_woken)
        return None

    async def _next_reply(self, finished: dict[str, str | None]) -> dict[str, Any]:
        brought, self._reply, self._alone = self._reply, None, None
        if brought and brought["owner"] == self._owner and not self._is_cancelled:
            return brought
        self._is_woken = False
        call = {"job": self._job, "owner": self._owner, "finished": finished, "cancel": self._is_cancelled}
        reply: dict[str, Any] = await workflow.execute_local_activity(
            ADVANCE, call | {"out": [*self._out]}, start_to_close_timeout=_NO_LIMIT, retry_policy=_ADVANCE_RETRIES
        )
        return reply

    async def _handle_trouble(self, reply: dict[str, Any]) -> dict[str, Any] | None:
        """Wait and try again after a worker could not advance the run, or return its reply to give up.

        Before the run has begun it gives up at once, since the caller is there to be told. Later, a worker or a store
        may yet come back.
        """
        self._trouble, self._troubles = reply["trouble"], self._troubles + 1
        if self._owner is None or self._troubles > _MOST_TROUBLES:
            return reply
        await workflow.sleep(min(self._troubles / 5, 3))
        if not self._out:
            await self._continue([])  # A new execution is not tied to this worker, so another may take it.
        return None

    async def _continue(self, start: list[Any]) -> None:
        await workflow.wait_condition(workflow.all_handlers_finished)
        carried = {"owner": self._owner, "finished": self._finished, "start": start, "cancelled": self._is_cancelled}
        workflow.continue_as_new(args=[self._job, carried | {"troubles": self._troubles, "trouble": self._trouble}])

    def _start(self, ticket: str, node: str, may_have_run: bool) -> None:
        activity = self._out[ticket] = workflow.start_activity(
            STEP,
            [self._job, ticket, may_have_run, ticket == self._alone],
            start_to_close_timeout=_NO_LIMIT,
            heartbeat_timeout=SILENCE,
            retry_policy=_STEP_RETRIES,
            summary=node[:100],
        )
        activity.add_done_callback(lambda _: self._finish(ticket))

    def _finish(self, ticket: str) -> None:
        activity = self._out.pop(ticket)
        error = None if activity.cancelled() else activity.exception()
        self._finished[ticket] = _why(error.__cause__ or error) if error else None
        if ticket == self._alone and not (error or activity.cancelled()):
            self._reply = activity.result()

    def _set_alarm(self, *, has_moved: bool) -> None:
        """Set a timer to call the owner anyway, since a dead owner sends no signal.

        The pause grows while nothing moves. One timer serves many steps, since each timer adds events to the history.
        """
        if has_moved and self._pause > 2 * _FIRST_PAUSE and self._alarm:
            self._alarm.cancel()
            self._alarm = None
        if self._alarm is None:
            self._pause = _FIRST_PAUSE if has_moved else min(2 * self._pause, _LONGEST_PAUSE)
            self._alarm = asyncio.get_running_loop().call_later(self._pause, self._ring)

    def _ring(self) -> None:
        self._alarm, self._is_woken = None, True


def _why(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return "Its worker died or fell silent, again and again. See whether the node crashes or exhausts its process."
    return error.message if isinstance(error, ApplicationError) else str(error)
