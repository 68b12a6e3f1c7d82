"""One run of a watched workflow. This is what an adapter makes when it sees a run begin.

The adapter then reports each step to `Watch.begin`, with the steps that it follows from. Any thread may report. These
methods can raise, so an adapter calls them inside a `Guard`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from wavetrail.adapters.change_tracker import ChangeTracker
from wavetrail.adapters.exits import cancel_at_exit
from wavetrail.adapters.inferred_graph import InferredGraph
from wavetrail.adapters.watched_graph import CANCELLATIONS, WatchedGraph
from wavetrail.record.active import ActiveBody
from wavetrail.record.events import TOP, RunEnded, RunError, RunStarted
from wavetrail.record.exceptions import message_of
from wavetrail.recording import start_recording


class Watch(WatchedGraph):
    """The outermost graph of one run, which records that run from its input `state` until `finish`."""

    def __init__(
        self,
        name: str,
        source: str,
        state: Mapping[str, Any] | None,
        shape: Mapping[str, Any] | None = None,
        tags: Mapping[str, Any] | None = None,
        context: Any = None,
        *,
        session: str | None = None,
        user: str | None = None,
    ) -> None:
        """`shape` is as much of a `record.models.Shape` as the framework declares, as JSON.

        `context` is what the workflow holds besides its state, such as clients and keys. Only its secrets are noted.
        `session` and `user` are the workflow's own ids for the chat and its user. With a `state` of None, the adapter
        calls `set_input` before the first step.
        """
        inferred = InferredGraph(shape or {})
        run = RunStarted(name, inferred.shape, state or {}, source, None, tags, context, session=session, user=user)
        recorder = start_recording(run)
        super().__init__(recorder, TOP, inferred, run.state)
        self.body = ActiveBody(recorder, recorder.tracing.context)
        """Make it current around the workflow's code outside its nodes, so that the calls made there are recorded."""
        cancel_at_exit(self)
        if state is not None:
            recorder.flush()

    def set_input(self, state: Mapping[str, Any]) -> None:
        """Give its input to a run that began without one."""
        self.tracker = ChangeTracker(state)
        self.recorder.replace_input(state)

    def cancel(self) -> None:
        """End the run as cancelled, unless it has ended."""
        self.finish(GeneratorExit())

    def finish(
        self, error: BaseException | None = None, *, questions: Mapping[str, Any] | None = None, fused: bool = False
    ) -> None:
        """End the run: failed or cancelled by `error`, paused on `questions`, or else stopped or completed.

        `fused` says that the framework's own limit on steps ended it. A second call does nothing.
        """
        if isinstance(error, SystemExit) and not error.code:
            error = None
        with self.lock:
            if not self.closed:
                self.body.end_open_calls()
                ending = self._ending(error, questions)
                self.close(reached_end=error is None and questions is None, fused=fused)
                self.recorder.end(ending)

    def _ending(self, error: BaseException | None, questions: Mapping[str, Any] | None) -> RunEnded:
        if isinstance(error, CANCELLATIONS):
            return RunEnded("cancelled")
        if error is not None:
            node = step.node if (step := self.step_that_raised(error)) else None
            who = f"Node {node!r}" if node else "The workflow"
            message = f"{who} raised {type(error).__name__}: {message_of(error)}"
            return RunEnded("failed", RunError(message, error, node))
        if questions is not None:
            return RunEnded("paused", questions={key: {"question": asked} for key, asked in questions.items()})
        return RunEnded("stopped" if self.stopped else "completed")
