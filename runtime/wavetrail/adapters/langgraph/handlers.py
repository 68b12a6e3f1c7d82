"""The two callback handlers that the adapter adds to a call of a watched graph."""

from __future__ import annotations

from typing import Any, Self

from langchain_core.callbacks import BaseCallbackHandler

from wavetrail.adapters.langgraph.callbacks import TaskHandler
from wavetrail.adapters.langgraph.guard import guard


class _Shared:
    """A node may copy or pickle whatever holds its callbacks. A copy reports to the same run, and a pickle to none."""

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return BaseCallbackHandler, ()


class RunHandler(_Shared, TaskHandler):
    """The handler of one run. All that the run's nodes call inherits it, which is how tasks and subgraphs find it."""

    def __init__(self, run: Any) -> None:
        super().__init__()
        self.run = run
        """The `GraphRun`. None once it has ended, so that its state need not wait for the garbage collector."""

    @staticmethod
    def among(manager: Any) -> RunHandler | None:
        """The handler of the innermost watched run that a callback manager belongs to, if any."""
        for handler in getattr(manager, "handlers", ()):
            if type(handler) is RunHandler:
                return handler
        return None


class EndHandler(_Shared, BaseCallbackHandler):
    """Ends a run when the graph's own call ends. It is not inherited, so it hears nothing of what is inside."""

    run_inline = True

    def __init__(self, handler: RunHandler) -> None:
        self._handler = handler

    def on_chain_end(self, outputs: Any, **kwargs: Any) -> None:
        self._end(None)

    def on_chain_error(self, error: BaseException, **kwargs: Any) -> None:
        self._end(error)

    def _end(self, error: BaseException | None) -> None:
        run, self._handler.run = self._handler.run, None
        if run is not None:
            with guard:
                run.end(error)
