"""Work out which steps a new step follows.

A branch is code that runs in sequence: a function's body, an asyncio task, or a job in a thread pool. It starts from
where its creator stood, and its creator carries on from its last steps once it has finished.
Callers hold the run's lock.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count
from typing import Any

from wavetrail.adapters.plain.steps import DeclaredLoop, PlainStep

_numbers = count()


@dataclass(slots=True, eq=False)
class Frontier:
    """The steps that nothing follows yet. Branches that fork from one point share it."""

    steps: list[PlainStep]


class Branch:
    """Code that runs in sequence, with the steps that it last ran and the state that it last used."""

    def __init__(self, state: Any, seen: dict[str, Any], parent: Branch | None = None) -> None:
        self.parent, self.number = parent, next(_numbers)
        self.state = state
        """The object that the branch last used as the state, if any."""
        self.seen = seen
        """That object's fields when it was last looked at."""
        self.frontier: Frontier = parent.frontier if parent else Frontier([])
        self.loops: tuple[DeclaredLoop, ...] = parent.loops if parent else ()
        """The `laps` loops that the branch is inside, outermost first."""
        self.is_done = False
        self._origin = self.frontier
        self._pool: int | None = None
        self._finished: dict[Branch, None] = {}
        """The forks that have finished and are not yet joined."""
        self._collected: list[Branch] = []
        """The finished forks whose results this branch has also taken."""

    def fork(self, pool: int | None = None) -> Branch:
        """A new branch that starts from here. `pool` is the id of the thread pool that will run it, if one will.

        A quick job may end before the next is submitted to its pool. It leads to that one only if its result was taken.
        """
        self.join(collected_only=pool is not None and pool == self._pool)
        self._pool = pool
        return Branch(self.state, self.seen, self)

    def finish(self) -> None:
        """End the branch, and leave its last steps for the nearest ancestor that is still running to join."""
        self.join()
        self.is_done = True
        while self.parent and self.parent.is_done:
            self.parent = self.parent.parent
        if self.parent and self.frontier is not self._origin:
            self.parent._finished[self] = None

    def collect(self) -> None:
        """Note that the result of this finished branch has been taken."""
        if self.parent and self in self.parent._finished:
            del self.parent._finished[self]
            self.parent._collected.append(self)

    def join(self, *, collected_only: bool = False) -> None:
        """Carry on from the last steps of the forks that have finished."""
        if not (self._collected or (self._finished and not collected_only)):
            return
        forks, self._collected = self._collected, []
        if not collected_only:
            forks += self._finished
            self._finished = {}
        passed = {step for origin in {fork._origin for fork in forks} for step in origin.steps}
        forks.sort(key=lambda fork: fork.number)
        steps = dict.fromkeys(step for each in (self, *forks) for step in each.frontier.steps)
        self.frontier = Frontier([step for step in steps if step not in passed])

    def advance(self, step: PlainStep) -> None:
        """Put an ended step in the frontier, in place of the steps that it followed.

        Steps that overlap in one branch, as a generator's and its consumer's do, both stay in the frontier.
        """
        steps, after = self.frontier.steps, step.after
        self.frontier = Frontier([step] if steps is after else [*(each for each in steps if each not in after), step])
