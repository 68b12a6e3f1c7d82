"""`app:graph` on the command line."""

import sys
from pathlib import Path

import pytest

from wavetrail import GraphError, WavetrailError
from wavetrail.cli.graph_loader import load_graph, load_graphs

APP = """
from wavetrail import Graph
def build(): return Graph("shop").add_node("sell", lambda state: {})
graph, twin, number = build(), build(), 3
broken = build().add_edge("sell", "nowhere")
"""


@pytest.fixture(autouse=True)
def app(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("src").mkdir()
    Path("shop.py").write_text(APP)
    Path("src/stall.py").write_text("from stall_parts import graph")
    Path("src/stall_parts.py").write_text(APP)
    yield
    for name in ("shop", "src", "src.stall_parts", "stall", "stall_parts"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("name", ["shop:graph", "shop:build()", "src.stall_parts:graph", "src/stall.py:graph"])
def test_a_graph_is_named_by_its_module_or_file(name):
    assert load_graph(name).name == "shop"


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("shop", "Write MODULE:NAME"),
        ("shop:build(1)", "Write MODULE:NAME"),
        ("shed:graph", "no module 'shed'"),
        ("shed.py:graph", "no file shed.py"),
        ("shop:grph", "Its graphs are: `graph`, `twin` and `broken`"),
        ("shop:number", "not a wavetrail.Graph"),
        ("shop:build", r"write 'shop:build\(\)'"),
    ],
)
def test_a_wrong_name_is_told_how_to_mend_it(name, advice):
    with pytest.raises(WavetrailError, match=advice):
        load_graph(name)


def test_a_fault_in_the_module_shows_its_own_frames_only():
    Path("shop.py").write_text("import a_missing_library")
    with pytest.raises(WavetrailError, match=r"(?s)shop.py\", line 1.*No module named 'a_missing_library'") as raised:
        load_graph("shop:graph")
    assert str(raised.value).count("File ") == 1


def test_a_module_that_exits_on_import_is_told_to_guard_its_program():
    Path("shop.py").write_text("raise SystemExit(0)")
    with pytest.raises(WavetrailError, match="__main__"):
        load_graph("shop:graph")


def test_a_file_that_another_module_hides_is_not_mistaken_for_it():
    Path("json.py").write_text(APP)
    with pytest.raises(WavetrailError, match="another module is called 'json'"):
        load_graph("json.py:graph")


def test_a_graph_is_checked_as_it_is_loaded():
    with pytest.raises(GraphError, match="nowhere"):
        load_graph("shop:broken")


def test_two_graphs_cannot_share_a_name():
    assert [*load_graphs(["shop:graph", "shop:graph"])] == ["shop"]
    with pytest.raises(WavetrailError, match="both called 'shop'"):
        load_graphs(["shop:graph", "shop:twin"])
