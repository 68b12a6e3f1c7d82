"""The path, the waves and the transport, in Chromium. There is no server, so nothing here can be a round trip."""

import itertools
from functools import partial

import pytest
from playwright.sync_api import expect

from tests.dashboard.inspected import mount
from tests.support.paths import laps, mesh, nested, wide


@pytest.fixture
def show(page):
    return partial(mount, page)


def node(page, name):
    return page.locator(f'.node[aria-label="{name}"]')


def current(page):
    return page.locator(".wave .wave-step[aria-current]")


def box(page, name):
    found = node(page, name).locator(".node-box").bounding_box()
    return found["x"], found["y"], found["x"] + found["width"], found["y"] + found["height"]


def within(a, b):
    return b[0] < a[0] and b[1] < a[1] and a[2] < b[2] and a[3] < b[3]


def apart(a, b):
    return a[2] < b[0] or b[2] < a[0] or a[3] < b[1] or b[3] < a[1]


def test_subgraphs_unfold_in_place_at_any_depth_and_fold_again(page, show):
    show(nested())
    for name in ("research", "draft"):
        page.get_by_label(f"Unfold {name}").click()
    page.get_by_label("Fit the whole graph").click()
    assert within(box(page, "check"), box(page, "draft"))
    assert within(box(page, "draft"), box(page, "research"))
    for level in (["route", "research", "decline", "send"], ["search", "draft", "核对事实", "cite"]):
        assert all(apart(box(page, a), box(page, b)) for a, b in itertools.combinations(level, 2))
    node(page, "check").click()
    expect(current(page)).to_have_text("check")
    expect(page.locator(".crumbs button")).to_have_text(["research", "draft"])
    expect(node(page, "publish")).to_have_attribute("data-when", "later")
    page.get_by_label("Fold research", exact=True).click()
    expect(node(page, "check")).to_have_count(0)
    expect(node(page, "research")).to_have_attribute("aria-current", "true")


def test_no_edge_runs_under_an_unfolded_subgraph(page, show):
    show(nested())
    page.get_by_label("Unfold or fold everything").click()
    points = """line => [...Array(21).keys()].map(at => {
        const { x, y } = line.getPointAtLength(line.getTotalLength() * at / 20).matrixTransform(line.getScreenCTM());
        return [x, y, x, y];
    })"""
    for edge, frame in [("route → decline", "research"), ("核对事实 → cite", "draft")]:
        line, around = page.locator(".edge", has_text=edge).locator(".edge-line"), box(page, frame)
        assert not any(within(point, around) for point in line.evaluate(points))


def test_keys_step_into_a_subgraph_and_go_on_after_it(page, show):
    show(nested(), 1)
    moves = [("Shift+ArrowDown", "search"), ("ArrowRight", "draft"), ("ArrowDown", "write"), ("End", "publish")]
    for key, name in [*moves, ("ArrowRight", "cite"), ("Shift+ArrowUp", "research"), ("ArrowRight", "send")]:
        page.keyboard.press(key)
        expect(current(page)).to_have_text(name)
        expect(node(page, name)).to_have_attribute("data-when", "now")


def test_a_stack_names_the_selected_member_and_unfolds(page, show):
    show(wide(items=1), 4)
    expect(node(page, "search_…").locator(".node-name")).to_have_text("search_3")
    page.get_by_label("Unfold search_").click()
    node(page, "search_9").click()
    expect(current(page)).to_have_text("search_9")


def test_the_one_failure_among_thousands_of_items_is_a_click_away(page, show):
    show(wide())
    node(page, "fetch").click()
    expect(current(page)).to_have_text("fetch[700]")
    page.get_by_role("button", name="+1,998 more").click()
    listed = page.locator(".wave-list .wave-step")
    expect(listed.first).to_have_text("fetch[700]")
    assert listed.count() < 30
    listed.nth(3).click()
    expect(current(page)).to_have_text("fetch[2]")


def test_repeated_laps_fold_around_the_selected_one(page, show):
    show(laps(25, "converged"), 20)
    labels = page.locator(".wave-lap")
    folded = ["lap 1", "laps 2–10", "lap 11", "laps 12–24", "lap 25"]
    expect(labels).to_have_text(folded)
    expect(page.locator(".edge[data-refused] text")).to_have_text("×24 · 1 refused")
    page.locator(".wave-fold").first.click()
    expect(labels.nth(1)).to_have_text("lap 2")
    page.get_by_role("button", name="Fold laps").click()
    expect(labels).to_have_text(folded)


def test_play_goes_faster_and_pauses(page, show):
    page.clock.install(time=0)
    page.clock.pause_at(10)
    show(laps(25))
    page.get_by_label("Speed").click()
    page.get_by_label("Play", exact=True).click()
    page.clock.run_for(850)
    page.get_by_label("Pause", exact=True).click()
    page.clock.run_for(2000)
    expect(page.locator(".position")).to_have_text("Wave 5 of 51")


def test_among_300_nodes_the_selected_one_stays_in_view_and_readable(page, show):
    show(mesh())
    expect(page.locator(".node")).to_have_count(300)
    page.keyboard.press("End")
    expect(node(page, "n29_0")).to_be_in_viewport(ratio=0.9)
    assert node(page, "n29_0").bounding_box()["height"] > 18
