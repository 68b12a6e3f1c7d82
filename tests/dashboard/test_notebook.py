"""A `Run` as IPython formats it, on a page that stands for a notebook's."""

import sys

import pytest
from IPython.core.formatters import DisplayFormatter
from playwright.sync_api import expect

from wavetrail import Graph
from wavetrail.viewer import notebook

MARKUP = "'\"></iframe>&amp;<img src=x onerror=\"top.document.title='ran'\">"


def output(run):
    return DisplayFormatter().format(run)[0]


def two_steps(name, text="tides", first="plan"):
    graph = Graph(name).add_node(first, lambda s: {"text": text}).add_node("write", lambda s: {"done": True})
    return graph.add_edge(first, "write").run({}, store="memory")


@pytest.fixture
def shown(page):
    def show(*runs):
        cells = "".join(output(run)["text/html"] for run in runs)
        page.set_content(f"<title>notebook</title><style>h1 {{ display: none }}</style>{cells}")
        return [page.frame_locator("iframe").nth(at) for at in range(len(runs))]

    return show


def test_two_replays_keep_apart_from_each_other_and_from_the_notebook(shown, page):
    one, other = shown(two_steps("one"), two_steps("other"))
    expect(other.locator("h1")).to_be_visible()
    one.locator(".node", has_text="write").click()
    one.locator(".node", has_text="write").press("ArrowLeft")  # It focuses the frame, which has its own process.
    expect(one.locator(".step h2")).to_have_text("plan")
    expect(other.locator(".step h2")).to_have_text("write")
    reach = "() => { try { return parent.document.title } catch (error) { return error.name } }"
    assert one.locator("body").evaluate(reach) == "SecurityError"
    assert page.locator(".viewer").count() == 0


def test_what_a_run_recorded_stays_text(shown, page):
    [replay] = shown(two_steps(MARKUP, MARKUP))
    expect(replay.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("p")).to_contain_text(MARKUP)
    assert (page.title(), page.locator("img").count()) == ("notebook", 0)


def test_without_graphviz_all_but_the_diagram_is_there(shown, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    [replay] = shown(two_steps("plain", first="layouts are cached"))
    expect(replay.get_by_role("tab", name="Timeline")).to_have_attribute("aria-selected", "true")
    expect(replay.locator(".change")).to_contain_text("done")
    replay.get_by_role("tab", name="Path").click()
    expect(replay.locator(".path-missing")).to_contain_text("wavetrail[dashboard]")


@pytest.mark.parametrize("words", [50_000, 200_000], ids=["its replay", "its record"])
def test_a_run_that_is_too_large_says_how_to_open_it(monkeypatch, words):
    monkeypatch.setattr(notebook, "MOST_BYTES", 700_000)
    run = two_steps("large", "tide " * words)
    formats = output(run)
    assert "wavetrail dashboard run.json" in formats["text/html"]
    assert (len(formats["text/html"]) < 500, formats["text/plain"]) == (True, repr(run))
