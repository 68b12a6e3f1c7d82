"""The HTML replay, opened from a file with no server."""

import re

from playwright.sync_api import expect

from wavetrail import Graph
from wavetrail.insight.diagram_layout import LIMITS

MARKUP = "</script></title><!--<script><img src=x onerror=\"document.title='ran'\">{data}\u2028"


def looping(name, node, value):
    graph = (
        Graph(name)
        .add_node(node, lambda s: {value: value, "n": s["n"] + 1})
        .add_node("check", lambda s: None)
        .add_edge(node, "check")
        .add_edge("check", node, cond=lambda s: s["n"] < 3)
    )
    return graph.run({"n": 0}, store="memory", tags={"note": value})


def every_tab(page):
    for name in page.locator(".tabs").get_by_role("tab").all_inner_texts():
        page.locator(".tabs").get_by_role("tab", name=name, exact=True).click()
        yield name


def test_it_has_every_panel_that_needs_no_other_run(opened):
    page = opened(looping("report", "write", "text"))
    expect(page.locator(".node")).to_have_count(2)
    tabs = set(every_tab(page))
    assert tabs >= {"Path", "Timeline", "Laps", "Fields", "Step", "Run"}
    assert not tabs & {"Compare", "Across runs"}


def test_the_address_names_the_step(opened):
    page = opened(looping("report", "write", "text"), "#step=2")
    expect(page.locator(".step h2")).to_have_text("write")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".step h2")).to_have_text("check")
    page.wait_for_url("**#step=3")


def test_users_text_stays_text(opened):
    page = opened(looping(MARKUP, MARKUP, MARKUP), "#step=0")
    shown = MARKUP.replace("\u2028", "\\u2028")
    expect(page.locator("h1")).to_have_text(shown)
    expect(page.locator(".step h2")).to_have_text(shown)
    for _ in every_tab(page):
        assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    assert page.title().startswith(shown)


def test_the_policy_allows_one_script_by_its_hash_and_no_request(opened):
    page = opened(looping("report", "write", "text"))
    policy = page.locator("meta[http-equiv=Content-Security-Policy]").get_attribute("content")
    assert re.fullmatch(r"default-src 'none'; script-src 'sha256-[^' ]+'; style-src [^;]+; img-src data:", policy)


def test_fields_opens_on_one_that_the_step_wrote_even_if_nothing_changed(opened):
    graph = Graph().add_node("check", lambda s: {"ok": False})
    page = opened(graph.run({"topic": "tides", "ok": False}, store="off"))
    page.get_by_role("tab", name="Fields").click()
    expect(page.locator(".fields-title")).to_have_text("ok1 write by 1 node")


def test_a_graph_that_is_too_large_to_draw_loses_only_its_picture(opened, monkeypatch):
    monkeypatch.setitem(LIMITS, "nodes", 2)
    page = opened(looping("wide", "write", "draft"), "#step=1")
    expect(page.locator(".path")).to_contain_text("too large to draw: it has 3 nodes")
    expect(page.locator(".step h2")).to_contain_text("check")
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".step h2")).to_contain_text("write")
    assert {"Timeline", "Laps"} <= {*every_tab(page)}
