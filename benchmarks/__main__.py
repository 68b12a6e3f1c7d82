"""The command line of the benchmarks."""

import os
import pkgutil
import platform
from importlib import import_module

import click

from benchmarks import suites

SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(SUITES))
@click.option("--rounds", default=5, type=click.IntRange(min=1), show_default=True, help="The best counts.")
def main(names: tuple[str, ...], rounds: int) -> None:
    """Run the named suites, or all of them."""
    # The defaults are what is measured, and no span may go to an exporter set up in the shell.
    for variable in [name for name in os.environ if name.startswith(("OTEL_", "WAVETRAIL_"))]:
        del os.environ[variable]

    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")
    for name in names or SUITES:
        try:
            suite = import_module(f"{suites.__name__}.{name}")
        except ModuleNotFoundError as error:
            message = f'The {name} suite needs {error.name}. Install it with: pip install ".[bench]"'
            raise click.ClickException(message) from error
        suite.main(rounds)


if __name__ == "__main__":
    main()
