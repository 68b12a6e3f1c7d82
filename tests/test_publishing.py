"""`python -m benchmarks --publish` rewrites one suite's part of the performance page."""

import click
import pytest

from benchmarks.__main__ import SUITES
from benchmarks.page import PAGE, publish


@pytest.mark.parametrize("suite", SUITES)
def test_publishing_replaces_a_suites_tables_and_nothing_else(suite, tmp_path):
    page, text = tmp_path / "page.md", PAGE.read_text("utf-8")
    page.write_text(text, "utf-8")

    publish(suite, ["stale"], page)
    publish(suite, ["machine", "| table |"], page)

    before, after = text.split(f"<!-- begin {suite} -->")[0], text.split(f"<!-- end {suite} -->")[1]
    fresh = f"<!-- begin {suite} -->\n\nmachine\n\n| table |\n\n<!-- end {suite} -->"
    assert page.read_text("utf-8") == before + fresh + after


def test_a_page_without_both_markers_is_left_alone(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("<!-- begin nodes -->\nprose")

    with pytest.raises(click.ClickException, match="no place for the nodes suite"):
        publish("nodes", ["| table |"], page)

    assert page.read_text() == "<!-- begin nodes -->\nprose"
