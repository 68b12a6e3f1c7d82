"""No module imports itself by way of others. Imports inside functions and under `TYPE_CHECKING` count too."""

from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import grimp
import pytest


def import_circle(*packages):
    """The modules of one circle, each importing the next, or None if there is no circle."""
    graph = grimp.build_graph(*packages, cache_dir=None)
    try:
        TopologicalSorter({name: graph.find_modules_that_directly_import(name) for name in graph.modules}).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def test_the_packages_have_no_import_circle():
    circle = import_circle("wavetrail", "wavetrail_dashboard")

    assert circle is None, " imports ".join(circle)


@pytest.mark.parametrize("hidden_in", ["if TYPE_CHECKING:", "def later():"])
def test_an_import_that_does_not_run_at_once_still_closes_a_circle(hidden_in, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    Path("ring").mkdir()
    Path("ring/__init__.py").touch()
    Path("ring/first.py").write_text("import ring.second")
    Path("ring/second.py").write_text(f"from typing import TYPE_CHECKING\n{hidden_in}\n    from ring import first")

    assert set(import_circle("ring")) == {"ring.first", "ring.second"}
