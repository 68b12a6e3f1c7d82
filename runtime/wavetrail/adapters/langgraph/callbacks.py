"""Tell which of a run's tasks a LangChain call is made in."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Final

from wavetrail.adapters.langchain.callbacks import CallHandler
from wavetrail.adapters.langchain.calls import CallSpan
from wavetrail.adapters.langgraph.tasks import WatchedTask
from wavetrail.record.active import ActiveStep, active_step

NAMESPACE: Final = "langgraph_checkpoint_ns"
"""The entry of a call's metadata that tells which task it is made in."""


class TaskHandler(CallHandler):
    """Records the calls that the tasks of one run make, also on threads that were given only a task's config."""

    def __init__(self) -> None:
        super().__init__()
        self.tasks: dict[str, WatchedTask] = {}
        """The tasks of the current wave that have started, by namespace."""
        self.outside: ActiveStep | None = None
        """Where the calls go that no step makes, such as those of a conditional entry edge."""

    def task_of(self, metadata: Mapping[str, Any] | None) -> WatchedTask | None:
        """The task in which something with this metadata is running, if its wave has not ended."""
        namespace = (metadata or {}).get(NAMESPACE, "")
        while namespace and namespace not in self.tasks:  # A `@task` has a namespace inside its caller's.
            namespace = namespace.rpartition("|")[0]
        return self.tasks.get(namespace)

    def step_of(self, metadata: Mapping[str, Any] | None) -> ActiveStep | None:
        """The task's step, unless the task has ended, or has begun another run whose step is making the call."""
        task, current = self.task_of(metadata), active_step()
        if task and task.step:
            return current if current and current.target is not task.step.active.target else task.step.active
        return (
            current if current and self.outside and current.target is self.outside.target else self.outside or current
        )

    def begin_function(self, name: str, metadata: Mapping[str, Any]) -> CallSpan | None:
        """Begin the span of a `@task` function, which LangChain reports only as a chain."""
        step = self.step_of(metadata)
        return CallSpan(step, "other", f"task {name}", {}) if step else None

    def end_wave(self) -> None:
        self.tasks = {}
