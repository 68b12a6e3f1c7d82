"""Follow one call of a graph, superstep by superstep. It is a run of its own, or the inside of a watched node's step.

The record begins once LangGraph has applied the input, so on a checkpointed thread it begins with the history. A
wave's steps end when LangGraph has applied their writes, and in the order in which it applies them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, Final

from langgraph._internal._constants import ERROR, PUSH, TASKS
from langgraph.constants import START
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand
from langgraph.pregel._algo import task_path_str

from wavetrail.adapters.exits import cancel_at_exit
from wavetrail.adapters.langgraph.callbacks import NAMESPACE
from wavetrail.adapters.langgraph.config import held_in, session_and_user, tags_in
from wavetrail.adapters.langgraph.guard import guard
from wavetrail.adapters.langgraph.handlers import EndHandler, RunHandler
from wavetrail.adapters.langgraph.shape import layout_of
from wavetrail.adapters.langgraph.tasks import UserFrames, WatchedTask
from wavetrail.adapters.langgraph.writes import ParallelWrites
from wavetrail.adapters.options import WatchOptions
from wavetrail.adapters.watch import Watch
from wavetrail.adapters.watched_graph import WatchedGraph, WatchedStep
from wavetrail.convergence import Detector
from wavetrail.record.active import CurrentContext

RUN: Final = "_wavetrail_run"
"""The attribute of a `PregelLoop` that holds its `GraphRun`, until the call ends."""


class GraphRun:
    """One call of a watched graph. `loop` is LangGraph's `PregelLoop`, and `parent` the task that made the call."""

    def __init__(self, graph: Any, loop: Any, options: WatchOptions, parent: WatchedTask | None) -> None:
        self.interrupted = False
        self.detectors: tuple[Detector, ...] = options.detectors or (parent.detectors if parent else ())
        self._loop = loop  # Not weakly: the collector clears weak references before it closes an abandoned stream.
        self._layout, self._options, self._parent = layout_of(graph), options, parent
        self._name = options.name or loop.config.get("run_name") or self._layout.name
        self._constants = {} if hasattr(graph, "builder") or graph.input_channels != START else {"input": loop.input}
        """The argument of an `@entrypoint`, which no channel keeps."""
        self._graph: WatchedGraph | None = None
        self._awaits_input = False
        """Whether the record began before LangGraph had applied the input."""
        self._wave = 0
        self.tasks: dict[str, WatchedTask] = {}
        """The tasks of the current wave, by their id."""
        self._triggered: dict[str, list[WatchedTask]] = defaultdict(list)
        """The tasks that have written to each channel that some node is still to be triggered by."""
        self._senders: list[WatchedTask] = []
        """The task behind each `Send` of the last wave."""
        self._questions: dict[str, Any] = {}
        self._blocked = False
        """Whether a loop was stopped in the subgraph of one of the steps."""

        # These lists may be shared with the caller's, so they are replaced rather than added to.
        manager, self._calls = loop.manager, RunHandler(self)
        inherited = [handler for handler in manager.inheritable_handlers if type(handler) is not RunHandler]
        manager.inheritable_handlers = [*inherited, self._calls]
        manager.handlers = [*manager.handlers, EndHandler(self._calls)]
        setattr(loop, RUN, self)

    def routing_input(self) -> CurrentContext | None:
        """The context in which to run LangGraph's task for the input, if a conditional entry edge may call a model."""
        if not self._layout.routes_input:
            return None
        if self._parent and self._parent.step and not self._parent.has_subgraph:
            self._calls.outside = self._parent.step.active
            return None
        self._awaits_input = True
        return self._begin_run(None).body.current()

    def begin_wave(self) -> None:
        """Note the next superstep's tasks and their causes, and remove from LangGraph those that a detector stops."""
        loop = self._loop
        self.tasks = {}
        tasks = [task for task in loop.tasks.values() if task.name != START]
        if not tasks:  # LangGraph applies the input in a superstep of its own.
            return
        graph = self._opened()
        graph.failures.clear()  # The run has gone on, so they were handled.
        self._wave += 1
        items: dict[str, int] = {}
        taken = set()
        for task in tasks:
            item, causes = None, []
            if _is_handler(task):
                pass  # It follows the step that failed, which `start` finds.
            elif task.path[0] == PUSH:
                causes = self._senders[task.path[1] : task.path[1] + 1]
                item = items[task.name] = items.get(task.name, -1) + 1
            else:
                for key in task.triggers:  # A join's channel is not available until all its branches have written.
                    if key in self._triggered and loop.channels[key].is_available():
                        causes += self._triggered[key]
                        taken.add(key)
            if self.detectors and any(cause.blocks_successors for cause in causes):
                del loop.tasks[task.id]
                graph.inferred.cut_short_at(task.name)
            else:
                after = [cause.step for cause in dict.fromkeys(causes) if cause.step]
                self.tasks[task.id] = WatchedTask(task, after, self.detectors, item)
        for key in taken:
            del self._triggered[key]
        if self.detectors:
            self._stop_stalled_loops(graph)

    def start(self, given: Any) -> WatchedTask | None:
        """Begin the step of a task that LangGraph is about to run, on any thread. Returns None if it is no step."""
        if self._graph is None or self._graph.closed:
            return None
        task = self.tasks.get(given.id)
        if _is_handler(given):
            failed = [each.step for each in list(self.tasks.values()) if each.task.path[:3] == given.path[:-2]]
            task = self.tasks[given.id] = WatchedTask(given, [step for step in failed if step], self.detectors)
        if task is not None:
            told = task.begin(self._graph, self._wave).told
            if task.item is None and self._parent and self._parent.step:
                told.item = self._parent.step.told.item
            self._calls.tasks[given.config["metadata"][NAMESPACE]] = task
        return task

    def finished(self, task: WatchedTask) -> None:
        """Show a task's step as finished, if it must wait for its siblings before it can end."""
        if len(self.tasks) > 1 and task.step and task.end_ns and task.error is None:
            task.step.finished(self._update_of(task), task.end_ns)

    def apply_wave(self, apply: Callable[..., Any], *args: Any) -> Any:
        """Call `apply`, LangGraph's function that applies the wave's writes, and end the wave's steps."""
        tasks: list[WatchedTask] = []
        parallel, applied = None, False
        with guard:
            tasks = self._take_tasks()
            if len(tasks) > 1:
                parallel = ParallelWrites(self._loop.channels, self._layout.fields, [task.task for task in tasks])
        try:
            with self._graph.body.current() if isinstance(self._graph, Watch) else nullcontext():
                result = apply(*args)  # A reducer may call a model.
            applied = True
            return result
        except GraphInterrupt:  # From `interrupt_after`.
            applied = True
            raise
        finally:
            with guard:
                if parallel:
                    parallel.release()
                self._end_steps(tasks, parallel, applied=applied)

    def end(self, error: BaseException | None) -> None:
        """End the run or the subgraph, as the call returns or raises `error`."""
        if vars(self._loop).pop(RUN, None) is None:  # That also lets the loop be freed as its call returns.
            return
        graph = self._opened()
        if self.tasks:
            with guard:
                self._end_steps(self._take_tasks(), None, applied=False)
        status = getattr(self._loop, "status", None)
        fused, paused = status == "out_of_steps" and isinstance(error, RecursionError), self.interrupted
        if isinstance(error, GeneratorExit):  # The reader left the stream, which may have had no more to say.
            paused = paused or bool(self._questions)
            error = None if paused or status == "done" else error
        elif isinstance(error, GraphBubbleUp):
            paused, error = not isinstance(error, ParentCommand), None
        graph.stopped |= self._blocked
        if self._parent and graph.stopped and not self._options.detectors:
            self._parent.blocks_successors = True
        if not isinstance(graph, Watch):
            with graph.lock:
                graph.close(reached_end=not (error or paused), fused=fused)
            return
        with UserFrames(error) if error else nullcontext():
            graph.finish(error, questions=self._questions if paused else None, fused=fused)

    def cancel(self) -> None:
        """End a call whose stream nobody will read on."""
        self.end(GeneratorExit())

    def _opened(self) -> WatchedGraph:
        """The call's record, begun if need be: as the subgraph of the parent's step, or else as a run of its own."""
        if self._awaits_input and isinstance(self._graph, Watch):
            self._awaits_input = False
            self._graph.set_input(self._state())
        if self._graph:
            return self._graph
        parent, state, shape = self._parent, self._state(), self._layout.shape
        if parent and parent.step:
            with parent.step.graph.lock:
                # A step has room for one subgraph. Any other that its node calls is a run in the same trace.
                if not parent.has_subgraph and parent.end_ns is None:
                    parent.has_subgraph = True
                    self._graph = parent.step.open_subgraph(state, shape)
                    return self._graph
        return self._begin_run(state)

    def _begin_run(self, state: dict[str, Any] | None) -> Watch:
        """Begin a run of its own. `state` is None if LangGraph has yet to apply the input."""
        config, parent, shape = self._loop.config, self._parent, self._layout.shape
        tags, held = tags_in(config), held_in(config)
        if parent and parent.step:
            tags["parent_run"] = parent.step.graph.recorder.id
        if state is None:  # Calls are recorded before the state, and may quote its secrets.
            held += [self._loop.input, self._state()]
        tags |= self._options.tags
        session, user = session_and_user(config)
        self._graph = watch = Watch(
            self._name, "langgraph", state, shape, tags, held or None, session=session, user=user
        )
        self._calls.outside = watch.body
        cancel_at_exit(self)
        return watch

    def _state(self) -> dict[str, Any]:
        channels = getattr(self._loop, "channels", None)  # There are none if the checkpoint could not be read.
        return self._constants | self._layout.state(channels) if channels else {}

    def _stop_stalled_loops(self, graph: WatchedGraph) -> None:
        state = self._state()
        for node, first in {task.task.name: task for task in reversed(self.tasks.values())}.items():
            if reason := graph.verdict(node, first.after, state, self.detectors, wave=self._wave):
                graph.recorder.warn(
                    f"converge= stopped the loop at {node!r} in {self._name!r} ({reason}), so the call returns the "
                    "state as it is. To allow more laps, raise the detector's patience."
                )
                for key in [key for key, task in self.tasks.items() if task.task.name == node]:
                    del self.tasks[key], self._loop.tasks[key]

    def _take_tasks(self) -> list[WatchedTask]:
        tasks, self.tasks = list(self.tasks.values()), {}
        return sorted(tasks, key=lambda task: task_path_str(task.task.path)) if len(tasks) > 1 else tasks

    def _end_steps(self, tasks: list[WatchedTask], parallel: ParallelWrites | None, *, applied: bool) -> None:
        graph = self._graph
        if graph is None or not tasks:
            return
        self._calls.end_wave()
        self._senders = []
        last = None
        for task in tasks:
            last = task.step or self._begin_unrun(task, graph) or last
        final = self._state()
        for position, task in enumerate(tasks):
            if (step := task.step) is None:
                continue
            update, targets = self._update_of(task), self._follow(task)
            if task.end_ns is None and step.active.started.facts.get("attempts", 1):
                task.error = GeneratorExit()  # It was left running.
            elif task.error:
                self._questions |= task.questions()
            if step.subgraph:
                self._blocked |= step.subgraph.stopped
            if not applied:
                task.end(step, targets, writes=update, unapplied=update if task.error is None else None)
                continue
            with graph.lock:
                if step is last or parallel is None:  # The last step also gets the edits that were made in place.
                    changes = graph.tracker.changes(final)
                else:
                    changes = graph.tracker.changes(parallel.after(position, final), whole=False)
                task.end(step, targets, writes=update, changes=changes, flush=step is last)

    def _begin_unrun(self, task: WatchedTask, graph: WatchedGraph) -> WatchedStep | None:
        """Begin the step of a task that has writes but never ran, being cached or from before a pause."""
        writes = task.task.writes
        if writes and all(key != ERROR for key, _ in writes):
            task.begin(graph, self._wave, attempts=0).active.span.set_attribute("wavetrail.cached", True)
        return task.step

    def _update_of(self, task: WatchedTask) -> dict[str, Any]:
        fields = self._layout.fields
        return {fields[key]: value for key, value in task.task.writes if key in fields}

    def _follow(self, task: WatchedTask) -> list[str]:
        """Note the task as a cause of the nodes that it triggers, and give them."""
        subscribers, targets = self._loop.trigger_to_nodes, []
        for key, value in task.task.writes:
            if key == TASKS:
                self._senders.append(task)
                targets += [value.node] if value.node in self._loop.nodes else []
            elif key in subscribers:
                self._triggered[key].append(task)
                targets += subscribers[key]
        return sorted(set(targets))


def _is_handler(task: Any) -> bool:
    """Whether it is a node's `error_handler`, which joins the superstep of the node that failed."""
    return bool(task.path[-2:] == ("node_error_handler", False))
