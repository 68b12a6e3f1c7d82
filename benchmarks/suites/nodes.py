"""What one traced, recorded node costs in Wavetrail and in Burr."""

from importlib.metadata import version

from benchmarks.harness import Side, compare, print_table
from benchmarks.sides.bare_span import BareSpan
from benchmarks.sides.burr import Burr
from benchmarks.sides.wavetrail import Wavetrail
from benchmarks.workloads import BESIDE_DOCUMENTS, MESSAGES, WORKLOADS


def main(rounds: int) -> None:
    packages = ", ".join(f"{name} {version(name)}" for name in ("apache-burr", "opentelemetry-sdk"))
    print(f"{packages}; best of {rounds}")
    disk = []
    for method, is_async in (("run()", False), ("arun()", True)):
        rows = []
        for work in WORKLOADS:
            sides: dict[str, Side] = {
                "floor": BareSpan(work.steps),
                "burr": Burr(work, is_async=is_async),
                "ours": Wavetrail(work, is_async=is_async),
            }
            costs = compare(sides, rounds)
            burr, ours = costs["burr"], costs["ours"]
            micros = [f"{cost.seconds / work.steps * 1e6:,.0f}" for cost in costs.values()]
            rows.append([work.title, *micros, f"{burr.seconds / ours.seconds:.2f}×"])
            if work in (MESSAGES, BESIDE_DOCUMENTS) and not is_async:
                sizes = [f"{cost.disk_bytes / 1e6:.2f}" for cost in (burr, ours)]
                disk.append([work.title, *sizes, f"{burr.disk_bytes / ours.disk_bytes:.0f}×"])
        print_table([f"`{method}`, µs a step", "Bare span", "Burr", "Wavetrail", "Burr ÷ Wavetrail"], rows)
    print_table(["Disk, MB", "Burr", "Wavetrail", "Burr ÷ Wavetrail"], disk)
