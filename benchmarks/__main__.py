"""The command line of the benchmarks."""

import os
import pkgutil
import platform
import re
from importlib import import_module
from pathlib import Path

import click

from benchmarks import page, suites

SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]


def machine() -> str:
    info = Path("/proc/cpuinfo")  # On Linux, `platform` does not know the processor's name.
    model = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    processor = model[1] if model else platform.machine()
    return f"Python {platform.python_version()}, {platform.system()}, {os.cpu_count()} cores of {processor}"


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(SUITES))
@click.option("--rounds", default=3, type=click.IntRange(min=1), show_default=True, help="The best counts.")
@click.option("--publish", is_flag=True, help="Replace each suite's tables in docs/performance.md.")
def main(names: tuple[str, ...], rounds: int, publish: bool) -> None:
    """Run the named suites, or else `nodes`."""
    # The defaults are what is measured, and no span may go to an exporter set up in the shell.
    for variable in [name for name in os.environ if name.startswith(("OTEL_", "WAVETRAIL_"))]:
        del os.environ[variable]

    for name in names or ["nodes"]:
        try:
            suite = import_module(f"{suites.__name__}.{name}")
        except ModuleNotFoundError as error:
            message = f'The {name} suite needs {error.name}. Install it with: pip install ".[bench]"'
            raise click.ClickException(message) from error
        blocks = [f"`python -m benchmarks {name} --rounds {rounds}` on {machine()}."]
        print(blocks[0], end="\n\n", flush=True)
        for block in suite.main(rounds):
            print(block, end="\n\n", flush=True)
            blocks.append(block)
        if publish:
            page.publish(name, blocks)


if __name__ == "__main__":
    main()
