"""The command line of the benchmarks."""

import os
import pkgutil
import platform
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import click

from benchmarks import page, suites

SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]
ROUNDS = {"speed": 5, "nodes": 2, "langgraph": 3, "chat": 3, "plain": 3, "temporal": 3}
"""The default rounds of the suites whose work is brief, and so noisy. The others run one."""


def machine() -> str:
    info = Path("/proc/cpuinfo")  # On Linux, `platform` does not know the processor's name.
    model = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    processor = model[1] if model else platform.machine()
    return f"Python {platform.python_version()}, {platform.system()}, {os.cpu_count()} cores of {processor}"


def run_suite(name: str, rounds: int | None, publish: bool) -> None:
    try:
        suite = import_module(f"{suites.__name__}.{name}")
    except ModuleNotFoundError as error:
        message = f'The {name} suite needs {error.name}. Install it with: pip install ".[bench]"'
        raise click.ClickException(message) from error
    rounds = rounds or ROUNDS.get(name, 1)
    blocks = [f"`python -m benchmarks {name} --rounds {rounds}` on {machine()}."]
    print(blocks[0], end="\n\n", flush=True)
    for block in suite.main(rounds):
        print(block, end="\n\n", flush=True)
        blocks.append(block)
    if publish:
        page.publish(name, blocks)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*SUITES, "all"]))
@click.option("--rounds", type=click.IntRange(min=1), help="The best counts. Each suite has a default of its own.")
@click.option("--publish", is_flag=True, help="Replace each suite's tables in docs/performance.md.")
def main(names: tuple[str, ...], rounds: int | None, publish: bool) -> None:
    """Run the named suites, or `all` of them, or else `speed`."""
    # The defaults are what is measured, and no span may go to an exporter set up in the shell.
    for variable in [name for name in os.environ if name.startswith(("OTEL_", "WAVETRAIL_"))]:
        del os.environ[variable]

    chosen = SUITES if "all" in names else names or ["speed"]
    if len(chosen) == 1:
        return run_suite(chosen[0], rounds, publish)
    # Each suite gets a process, so that it does not pay for the imports and the garbage of those before it.
    options = [f"--rounds={rounds}"] * bool(rounds) + ["--publish"] * publish
    failed = [name for name in chosen if subprocess.call([sys.executable, "-m", "benchmarks", name, *options])]
    if failed:
        raise click.ClickException(f"These suites failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
