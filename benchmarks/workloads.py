"""The work that is compared, in terms that belong to no framework."""

import random
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from benchmarks.harness import expect

State = dict[str, Any]
WORDS = ["the", "agent", "reads", "a", "source", "and", "writes", "its", "answer", "with", "one", "reason"]
LOG = "messages"


@dataclass(frozen=True)
class Workload:
    """A chain of nodes that all run `step`, which returns its updates. An update to `LOG` is appended.

    With `laps`, the first node repeats until "n" reaches that number. With `each`, the only node runs for every
    entry of that field at once, and `step` is given `{"item": entry}`.
    """

    title: str
    input: State
    step: Callable[[Mapping[str, Any]], State]
    reads: list[str]
    writes: list[str]
    nodes: tuple[str, ...] = ("work", "finish")
    laps: int = 1
    runs: int = 1
    each: str | None = None

    @property
    def path(self) -> list[str]:
        repeats = len(self.input[self.each]) if self.each else self.laps
        return [self.nodes[0]] * repeats + list(self.nodes[1:])

    @property
    def steps(self) -> int:
        return len(self.path) * self.runs

    @cached_property
    def result(self) -> State:
        state = dict(self.input)
        for at in range(len(self.path)):
            given = {"item": state[self.each][at]} if self.each else state
            for name, value in self.step(given).items():
                state[name] = state[name] + value if name == LOG else value
        return state

    def check(
        self, side: str, states: list[State], spans: Counter[str] | None, records: list[tuple[list[str], State]]
    ) -> None:
        """Every run must give the result, a record of its path and last state, and if it is traced, its spans."""
        expect(f"results from {side}", states, [self.result] * self.runs)
        if spans is not None:
            node_spans = {node: spans[node] for node in self.nodes}
            expect(f"spans from {side}", node_spans, Counter(self.path * self.runs))
            expect(f"a span for each run from {side}", spans.total() >= self.steps + self.runs, True)
        expect(f"records from {side}", records, [(self.path, self.result)] * self.runs)


def as_async(fn: Callable[[Any], Any]) -> Callable[[Any], Awaitable[Any]]:
    async def node(state: Any) -> Any:
        return fn(state)

    return node


def kilobytes(count: int) -> list[str]:
    rng = random.Random(count)
    return [" ".join(rng.choices(WORDS, k=300))[:1000] for _ in range(count)]


REPLIES = kilobytes(300)
DOCUMENTS = [{"id": index, "text": text} for index, text in enumerate(kilobytes(1000))]


def count(state: Mapping[str, Any]) -> State:
    return {"n": state["n"] + 1}


def reply(state: Mapping[str, Any]) -> State:
    n = state["n"]
    return {"n": n + 1, LOG: [{"role": "assistant", "content": REPLIES[n]}]}


def read_and_reply(state: Mapping[str, Any]) -> State:
    return reply(state) | {"seen": len(state[LOG])}


def read_documents(state: Mapping[str, Any]) -> State:
    n = state["n"]
    return {"n": n + 1, "seen": state["documents"][n]["text"][:20]}


def square(state: Mapping[str, Any]) -> State:
    return {LOG: [state["item"] ** 2]}


CHAT = {"n": 0, LOG: []}
LIBRARY = {"n": 0, "documents": DOCUMENTS}

SHORT_RUNS = Workload("200 runs of 3 nodes", {"n": 0}, count, ["n"], ["n"], nodes=("a", "b", "c"), runs=200)
LOOP = Workload("A 1,000-step loop, tiny state", {"n": 0}, count, ["n"], ["n"], laps=999)
MESSAGES = Workload("300 steps, each appending 1 KB", CHAT, reply, ["n"], ["n", LOG], laps=299)
MESSAGES_READ = Workload(
    "300 steps, each appending 1 KB and reading the history",
    CHAT,
    read_and_reply,
    ["n", LOG],
    ["n", LOG, "seen"],
    laps=299,
)
BESIDE_DOCUMENTS = Workload("100 steps beside 1 MB of documents", LIBRARY, count, ["n"], ["n"], laps=99)
DOCUMENTS_READ = Workload(
    "100 steps, each reading 1 MB of documents",
    LIBRARY,
    read_documents,
    ["n", "documents"],
    ["n", "seen"],
    laps=99,
)
FAN_OUT = Workload(
    "3 runs of a fan-out of 200",
    {"items": list(range(200)), LOG: []},
    square,
    ["items"],
    [LOG],
    nodes=("work",),
    runs=3,
    each="items",
)
WORKLOADS = [SHORT_RUNS, LOOP, MESSAGES, MESSAGES_READ, BESIDE_DOCUMENTS, DOCUMENTS_READ]
