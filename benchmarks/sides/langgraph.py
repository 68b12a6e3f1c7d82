"""LangGraph with its SQLite checkpointer, in its default durability mode. It is traced inside `openinference()`."""

import asyncio
import operator
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Send
from openinference.instrumentation.langchain import LangChainInstrumentor

from benchmarks.tracing import application_provider
from benchmarks.workloads import LOG, State, Workload, as_async

DATABASE = "checkpoints.db"


@contextmanager
def openinference() -> Iterator[None]:
    """It patches LangChain itself, so it has to be taken off again for sides that run without it."""
    instrumentor = LangChainInstrumentor()
    instrumentor.instrument(tracer_provider=application_provider().provider, skip_dep_check=True)
    try:
        yield
    finally:
        instrumentor.uninstrument()


class LangGraph:
    def __init__(self, work: Workload, *, is_async: bool) -> None:
        def native(fn: Callable[[Any], Any]) -> Callable[[Any], Any]:
            """Under `ainvoke`, a sync function would pay for a thread."""
            return as_async(fn) if is_async else fn

        self.work, self.is_async = work, is_async
        fields = {name: Annotated[list, operator.add] if name == LOG else Any for name in [*work.input, *work.writes]}
        builder, head = StateGraph(TypedDict("Fields", fields)), work.nodes[0]
        for node in work.nodes:
            builder.add_node(node, native(work.step))
        if work.each:
            builder.add_conditional_edges(START, native(lambda s: [Send(head, {"item": i}) for i in s[work.each]]))
        elif work.laps > 1:
            builder.add_edge(START, head)
            builder.add_conditional_edges(head, native(lambda s: head if s["n"] < work.laps else work.nodes[1]))
        else:
            for source, target in pairwise([START, *work.nodes]):
                builder.add_edge(source, target)
        self.app = builder.compile()
        limit = len(work.path) + 1
        self.threads = [{"configurable": {"thread_id": str(at)}, "recursion_limit": limit} for at in range(work.runs)]

    def run(self, folder: Path) -> list[State]:
        if self.is_async:
            return asyncio.run(self.arun(folder))
        with SqliteSaver.from_conn_string(str(folder / DATABASE)) as self.app.checkpointer:
            return [self.app.invoke(self.work.input, thread) for thread in self.threads]

    async def arun(self, folder: Path) -> list[State]:
        async with AsyncSqliteSaver.from_conn_string(str(folder / DATABASE)) as self.app.checkpointer:
            return [await self.app.ainvoke(self.work.input, thread) for thread in self.threads]

    def check(self, result: list[State], spans: Counter[str], folder: Path) -> None:
        with SqliteSaver.from_conn_string(str(folder / DATABASE)) as self.app.checkpointer:
            records = [self.replay(thread) for thread in self.threads]
        self.work.check("LangGraph", result, spans, records)

    def replay(self, thread: State) -> tuple[list[str], State]:
        newest_first = [task.name for at in self.app.get_state_history(thread) for task in at.tasks]
        return [name for name in reversed(newest_first) if name != START], self.app.get_state(thread).values
