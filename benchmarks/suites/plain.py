"""What a plain `@node` costs beside a node of the engine, on the same work and with the same checks."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Side, compare, table
from benchmarks.sides.wavetrail import Wavetrail
from benchmarks.workloads import LOG, WORKLOADS, State, Workload
from wavetrail import node, settings, workflow
from wavetrail.stores.buffer import buffer_for


class Plain(Wavetrail):
    def __init__(self, work: Workload) -> None:
        self.work = work
        nodes = {name: node(work.step, name=name) for name in work.nodes}

        @workflow
        def bench(state: State) -> State:
            for name in work.path:
                for field, value in nodes[name](state).items():
                    state[field] = state[field] + value if field == LOG else value
            return state

        self.bench = bench

    def run(self, folder: Path) -> list[State]:
        settings.update(store=folder)
        results = [self.bench(dict(self.work.input)) for _ in range(self.work.runs)]
        buffer_for(str(folder)).wait_for_writes()  # The background thread's work counts too.
        return results


def main(rounds: int) -> Iterator[str]:
    rows = []
    for work in WORKLOADS:
        sides: dict[str, Side] = {"engine": Wavetrail(work, is_async=False), "plain": Plain(work)}
        engine, plain = (cost.seconds / work.steps * 1e6 for cost in compare(sides, rounds).values())
        rows.append([work.title, f"{engine:,.0f}", f"{plain:,.0f}", f"{plain / engine:.2f}×"])
    yield table(["µs a step", "Engine", "`@node`", "`@node` ÷ engine"], rows)
