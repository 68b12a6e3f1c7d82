import json
import sys
from xml.etree import ElementTree

import pytest

from wavetrail import Graph


@pytest.fixture
def run(tmp_path):
    graph = Graph("greeting").add_node("问候", lambda s: {"said": "hello"})
    return graph.run({"api_key": "hunter2-hunter2"}, store="memory").save(tmp_path / "run.json")


def test_the_snapshot_goes_to_standard_output_by_default(wavetrail, run):
    assert json.loads(wavetrail("export", run).output) == json.loads(run.read_bytes())


@pytest.mark.parametrize(
    ("kind", "name", "opening"),
    [
        ("json", "a.json", "{"),
        ("mermaid", "a.mmd", "flowchart"),
        ("svg", "a.SVG", "<svg"),
        ("html", "new/a.html", "<!doctype html>"),
    ],
)
def test_the_format_is_named_or_follows_the_suffix(wavetrail, run, tmp_path, kind, name, opening):
    printed = wavetrail("export", run, "--format", kind).output
    assert wavetrail("export", run, "-o", tmp_path / name).output == ""
    assert (tmp_path / name).read_text("utf-8") == printed
    assert printed.startswith(opening)
    assert "问候" in printed
    assert "hunter2" not in printed


def test_a_named_format_outranks_the_suffix(wavetrail, run, tmp_path):
    wavetrail("export", run, "-f", "svg", "-o", tmp_path / "a.json")
    assert ElementTree.parse(tmp_path / "a.json").getroot().tag.endswith("svg")


def test_an_unknown_suffix_and_an_unwritable_path_say_what_to_do(wavetrail, run, tmp_path):
    assert "Use --format" in wavetrail("export", run, "-o", tmp_path / "a.png", code=2).output
    assert "cannot be written" in wavetrail("export", run, "-o", run / "a.json", code=1).output


@pytest.mark.parametrize("name", ["a.svg", "a.html"])
def test_without_graphviz_one_line_names_the_extra(wavetrail, tmp_path, monkeypatch, name):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    # Layouts are cached by their sizes, so this graph has a size of its own.
    graph = Graph().add_node("a name of 23 characters", lambda s: None).add_node("and one of 13", lambda s: None)
    run = graph.run({}, store="memory").save(tmp_path / "run.json")
    [line] = wavetrail("export", run, "-o", tmp_path / name, code=1).output.splitlines()
    assert "wavetrail[dashboard]" in line
    assert not (tmp_path / name).exists()
    wavetrail("export", run, "-f", "mermaid")
