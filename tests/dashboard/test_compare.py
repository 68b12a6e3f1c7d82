"""How does it differ from a good run?"""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import dashboard
from tests.support.snapshots import document, keep, shape, step

MARKUP = "<img src=x>"


def drafting(name, laps, *, published=True, text="a short first draft"):
    graph = shape("write>review>write review>publish", loops=[{"head": "write", "nodes": ["write", "review"]}])
    steps = []
    for lap in range(1, laps + 1):
        ok = published and lap == laps
        steps.append(step("write", 2 * lap - 1, sets={"draft": text}, lap=lap, edges=[0]))
        steps.append(step("review", 2 * lap, sets={"ok": ok}, lap=lap, edges=[2 if ok else 1], condition_reads=["ok"]))
    steps += [step("publish", 2 * laps + 1)] if published else []
    return document(graph, steps, {"topic": name}, id=name, status="completed" if published else "stopped")


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compared")
    keep(folder, drafting("good", 2))
    keep(folder, drafting("bad", 4, published=False, text=f"a short {MARKUP} draft"))
    keep(folder, drafting("long", 1000, published=False))
    with dashboard(folder) as running:
        yield running.url


def test_one_click_compares_with_a_good_run_and_opens_at_the_first_divergence(page, url):
    page.goto(f"{url}?run=bad")
    page.get_by_role("tab", name="Compare").click()
    page.locator(".compare-choice").first.click()
    headline = "The paths part at review in lap 2: A went to write, and B went to publish."
    expect(page.locator(".compare-headline")).to_contain_text(headline)
    expect(page.locator(".compare-detail .section").first).to_have_text("What decided itokAFalseBTrue")
    expect(page).to_have_url(re.compile("step=3&compare=good"))

    page.get_by_label("Stop comparing").click()
    expect(page.locator(".compare-choice")).to_have_count(2)
    expect(page.locator(".inspector")).to_be_visible()


def test_both_paths_are_on_one_diagram_whose_nodes_lead_to_their_rows(page, url):
    page.goto(f"{url}?run=bad&compare=good")
    expect(page.locator(".edge.by-b title")).to_have_text("review → publish: 0 times in A, 1 in B")
    expect(page.locator(".node.by-both")).to_have_count(2)
    page.locator(".node.by-b").click()
    expect(page.locator(".compare-step")).to_contain_text("Only B ran it")


def test_a_link_opens_at_its_step_where_the_words_that_differ_are_marked_as_text(page, url):
    page.goto(f"{url}?run=bad&step=0&compare=good")
    expect(page.locator(".difference mark")).to_have_text([MARKUP, "first"])
    assert page.locator(".compare img").count() == 0
    page.get_by_role("button", name="Input").click()
    expect(page.locator(".difference")).to_have_text('topicA"bad"B"good"')


def test_buttons_go_by_difference_and_keys_by_step(page, url):
    page.goto(f"{url}?run=long&compare=good")
    current = page.locator(".compare-row[aria-current=true]")
    expect(current).to_have_attribute("data-kind", "route")
    page.keyboard.press("ArrowRight")
    expect(current).to_have_attribute("data-kind", "only_a")
    page.get_by_label("Next difference").click()
    expect(current).to_have_text("publish")
    expect(current).to_be_in_viewport()
    assert page.locator(".compare-row").count() < 50
