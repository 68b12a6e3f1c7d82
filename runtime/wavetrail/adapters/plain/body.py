"""The steps that one workflow runs, or one node that calls other nodes.

A step that returned something stays open until its caller shows what it made of the result. What changes outside
any node gets a step of its own, named in brackets, so that no node is blamed for it. Callers hold `Body.lock`.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from threading import RLock
from typing import Any

from wavetrail.adapters.plain.branches import Branch
from wavetrail.adapters.plain.functions import fields_now
from wavetrail.adapters.plain.pending_changes import PendingChanges, is_whole
from wavetrail.adapters.plain.steps import PlainStep
from wavetrail.adapters.watched_graph import WatchedGraph
from wavetrail.state.values import MISSING, copy, same


class Body:
    """Begins and ends the steps of one function's body, and gives each the changes that it made."""

    def __init__(
        self,
        lock: RLock,
        state: Any,
        arguments: dict[str, Any],
        open_graph: Callable[[dict[str, Any]], WatchedGraph],
        depth: int = 0,
    ) -> None:
        """With a `state` of None, arguments and results stand in for one. The graph is opened at the first step."""
        self.lock, self.depth, self.closed = lock, depth, False
        self.root = Branch(state, {})
        self.forks = 0
        """How many of the tasks and jobs that it started are still running."""
        self.running: list[PlainStep] = []
        """The steps whose code is executing, on any thread."""
        self.graph: WatchedGraph
        self.pending: PendingChanges
        self.opened = False
        self.stateful = state is not None
        self._state, self._arguments, self._open_graph = state, arguments, open_graph
        self._unfinished: dict[PlainStep, None] = {}
        """The steps whose functions have yet to return."""
        self._waiting: dict[PlainStep, int] = {}
        """The steps that wait to see what becomes of their results, each with the number of its branch."""
        self._last_calls: dict[str, tuple[dict[str, Any], int]] = {}
        """For each node, the arguments of its last call, and how many calls in a row had repeated them."""
        self._rebinds = False
        """Whether the function has been seen to move its state to a new object."""

    def open(self) -> None:
        """Begin the body's graph in the record, unless that has been done."""
        if not self.opened:
            fields = fields_now(self._state)
            self.root.seen = fields or {}
            self.graph = self._open_graph(start := self._arguments if fields is None else fields)
            self.pending = PendingChanges(self.graph.tracker, start, stateful=fields is not None)
            self.opened = True

    def adopt(self, branch: Branch, candidate: Any) -> bool:
        """Make `candidate` the branch's state if it is that state or a new version of it. Returns whether it is."""
        if candidate is branch.state:
            return candidate is not None
        if (fields := fields_now(candidate)) is None:
            return False
        if branch.state is not None and candidate is not self._state:
            known = branch.seen or fields_now(branch.state) or {}
            shared = len(fields.keys() & known.keys())
            handed_on = shared and any(step.result is candidate for step in branch.frontier.steps)
            if known and 2 * shared <= len(known) and not handed_on:
                return False
            self._rebinds = True
        branch.state = candidate
        return True

    def look(self, branch: Branch, by: PlainStep | None = None) -> list[str]:
        """Look at a branch's state, give each changed field to a running step, and return those fields.

        `by` is the step that has just been executing. Steps on other threads may have been too.
        """
        changed = self.pending.look(branch, alone=branch is self.root and not self.forks)
        suspects = self.running[::-1] if by is None else [by, *self.running]
        for field in changed if suspects else ():
            if by or not any(field in step.update for step in branch.frontier.steps):
                next((step for step in suspects if field in step.mentions), suspects[0]).edits[field] = None
        return changed

    def begin(
        self, branch: Branch, node: str, mentions: Collection[str], call: tuple[str, Any, dict[str, Any]]
    ) -> PlainStep:
        """Begin the step of a node that is being called. `call` is what `DecoratedFunction.read` returns."""
        self.open()
        branch.join()
        first, candidate, arguments = call
        if takes_state := self.adopt(branch, candidate):
            arguments.pop(first, None)
        self.catch_up(branch, branch.frontier.steps, shown=takes_state)
        self.record_own_changes(branch, f"(before {node})")
        if arguments and self.stateful:
            self._tell_items_from_laps(branch, node, arguments)
        entry = self._begin(branch, node, mentions)
        entry.takes_state, entry.arguments, entry.as_given = (
            takes_state,
            arguments,
            copy(arguments) if arguments else {},
        )
        self._unfinished[entry] = None
        return entry

    def _tell_items_from_laps(self, branch: Branch, node: str, arguments: dict[str, Any]) -> None:
        """Keep calls of a node with ever new arguments from counting as a loop, which would seem to stall."""
        last, repeats = self._last_calls.get(node, (None, 0))
        repeats = repeats + 1 if same(last, arguments) else 0
        self._last_calls[node] = arguments, repeats
        if last is not None and repeats != 1:
            self.graph.inferred.ignore_for_loops(
                [(cause.watched.node, node) for cause in branch.frontier.steps], ignored=not repeats
            )

    def _begin(self, branch: Branch, node: str, mentions: Collection[str] = ()) -> PlainStep:
        after = [cause.watched for cause in branch.frontier.steps]
        for loop in branch.loops:
            if loop.has_ended and not node.startswith("("):
                loop.leave(node)
        branch.loops = tuple(loop for loop in branch.loops if not loop.was_left)
        loops = [loop for loop in branch.loops if not loop.has_ended]
        for loop in loops:
            loop.add_node(node, after)
        step = self.graph.begin(node, after, lap=loops[-1].lap if loops else None)
        for loop in loops:
            loop.add_step(step)
        return PlainStep(step, branch.frontier.steps, branch.seen, mentions)

    def end(self, branch: Branch, entry: PlainStep, result: Any, error: BaseException | None) -> None:
        """Note that a node has returned or raised. If it returned something, its step waits for `catch_up`."""
        entry.end_ns = time.time_ns()
        del self._unfinished[entry]
        call = f"{entry.watched.node}()"
        if not self.stateful and not entry.takes_state:
            self.pending.note(call, {"arguments": entry.as_given, **({} if error else {"result": copy(result)})})
        self.look(branch, entry)
        entry.changes += self.pending.take([call])  # At once, since a parallel call of the node notes the same field.
        branch.advance(entry)
        has_failed = not isinstance(error, GeneratorExit | None)  # A generator may have both items and an error.
        if has_failed or result is None or result is branch.state:
            self._close(entry, error)
            del self.graph.failures[:-1]  # A workflow may catch any number, and their tracebacks hold its objects.
        else:
            entry.result = result
            entry.update |= fields_now(result) or {}
            if (self.stateful or entry.takes_state) and (entry.arguments or not entry.update):
                entry.as_returned = copy(result)
            self._waiting[entry] = branch.number

    def catch_up(self, branch: Branch, steps: Collection[PlainStep], *, shown: bool) -> None:
        """End those of `steps` that wait to see what became of their results.

        `shown` says that the caller has just handed over its state object, so there is no need to guess what it holds.
        """
        changed = self.look(branch)
        if not (waiting := [step for step in steps if step in self._waiting]):
            return
        if not shown and not changed and (guess := self.guess(branch, waiting, sure=True)):
            branch.state = branch.seen | guess  # The caller has its state in another object by now.
            self.look(branch)
        for step in waiting:
            step.changes += self.pending.take(step.edits)
        self.pending.share(waiting, branch.state)
        for step in waiting:
            del self._waiting[step]
            self._close(step, flush=False)  # It is written with the next step, or the run's end.

    def guess(self, branch: Branch, steps: Collection[PlainStep], *, sure: bool = False) -> dict[str, Any]:
        """The updates that the caller has probably put in a new state object, which it has yet to show."""
        found: dict[str, Any] = {}
        for step in steps:
            likely = step.update.keys() >= branch.seen.keys() or self._rebinds or not sure
            if step in self._waiting and step.takes_state and likely:
                found |= {field: value for field, value in step.update.items() if step.wrote(field, MISSING)}
        return found

    def _close(self, entry: PlainStep, error: BaseException | None = None, *, flush: bool = True) -> None:
        changes = entry.changes + self.pending.take(entry.edits)
        writes = None
        if entry.update:
            named = [field for field in entry.update if field in self.pending.view]
            copied = entry.update.keys() >= entry.before.keys()
            writes = [*dict.fromkeys([*(change.field for change in changes), *(() if copied else named)])]
        if entry.takes_state or self.stateful:
            kept_apart = entry.result is not None and not entry.changes and not writes
            if entry.arguments or kept_apart:
                entry.record_call()
        entry.watched.end(error=error, changes=changes, writes=writes, end_ns=entry.end_ns, flush=flush)
        entry.after, entry.before, entry.changes, entry.update, entry.result = [], {}, [], {}, None
        entry.as_given, entry.as_returned = {}, None

    def record_own_changes(self, branch: Branch, name: str, *, always: bool = False) -> None:
        """Give what has changed outside any node a step of its own."""
        if not (self.pending.due or always):
            return
        spoken_for = {field for step in (*self._unfinished, *self._waiting) for field in (*step.edits, *step.update)}
        changes = self.pending.take([field for field in self.pending.due if field not in spoken_for])
        if always or (changes and self.graph.recorder.would_change(self.graph.scope, changes)):
            entry = self._begin(branch, name)
            entry.watched.end(changes=changes)
            entry.after = []
            branch.frontier.steps = [entry]  # In place, since branches that forked from here come after it too.

    def close(self, result: Any) -> None:
        """End the body. If the function returned a state, that is the last one. Other fields are added to it."""
        self.closed = True
        if not self.opened:
            return
        root, fields = self.root, fields_now(result)
        root.join()
        for step in self._unfinished:  # Left running, or a generator that was not read to its end.
            step.watched.end(error=GeneratorExit(), changes=self.pending.take(step.edits))
        self._unfinished, self.running, self.forks = {}, [], 0
        now = fields_now(root.state)
        if fields is not None and now is not None:
            if is_whole(fields, now):
                root.state = result
            elif self.stateful:
                root.state = now | fields
        if not self.stateful and result is not None and result is not root.state:
            self.pending.note("result", result)
        waiting = sorted(self._waiting, key=lambda step: (step.watched.wave, self._waiting[step]))
        self.catch_up(root, waiting, shown=fields is not None)
        self.record_own_changes(root, "(end)")
