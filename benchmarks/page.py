"""Puts a suite's output in the docs, between that suite's two markers. The rest of the page is never touched."""

from pathlib import Path

import click

PAGE = Path(__file__).parents[1] / "docs/performance.md"


def publish(suite: str, blocks: list[str], page: Path = PAGE) -> None:
    begin, end = f"<!-- begin {suite} -->", f"<!-- end {suite} -->"
    before, _, rest = page.read_text("utf-8").partition(begin)
    _, found, after = rest.partition(end)
    if not found:
        raise click.ClickException(f"{page} has no place for the {suite} suite. Add the lines {begin} and {end}.")
    page.write_text(before + "\n\n".join([begin, *blocks, end]) + after, "utf-8")
