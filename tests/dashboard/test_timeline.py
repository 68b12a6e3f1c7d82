"""The findings at the top of the page, and the timeline."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import dashboard
from tests.support.faulty_runs import span, three_faults, two_branches
from tests.support.snapshots import document, keep, shape, step

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    store = tmp_path_factory.mktemp("timed")
    spans = [span("agent", (1060, 1840), (900, 30)), span(MARKUP, (1070, 1500), (900, 30), "agent")]
    keep(store, document(*two_branches(spans=spans), id="waits"))
    names = [f"n{number}" for number in range(9)]
    keep(store, document(shape(" ".join(names)), [step(name, 1, degraded="fallback") for name in names], id="many"))
    keep(store, document(shape("a"), [step("a", at + 1, (at, at + 1)) for at in range(2000)], id="long"))
    error = {"type": "KeyError", "message": "The workflow raised", "traceback": f"File app.py\n{MARKUP}"}
    keep(store, document(shape("a"), [step("a", 1)], id="body", source="python", status="failed", error=error))
    three_faults(store)
    with dashboard(store) as running:
        yield running.url


def test_an_error_of_a_workflows_own_body_has_its_traceback_and_no_link(page, site):
    page.goto(f"{site}?run=body")
    expect(page.locator(".alert .traceback")).to_contain_text(MARKUP)
    expect(page.locator(".alert .link")).to_have_count(0)


def test_the_page_points_to_an_overwritten_field_an_idle_loop_and_a_slow_branch(page, site):
    page.goto(f"{site}?run=last")
    expect(page.locator(".alert")).to_contain_text(["'summary'", "only attempts changed", "crawl ran on"])
    page.locator(".alert .link").last.click()
    expect(page.locator(".time-row[aria-current]")).to_contain_text("crawl")


def test_many_findings_stay_brief_until_asked(page, site):
    page.goto(f"{site}?run=many")
    expect(page.locator(".alert")).to_have_count(3)
    expect(page.locator(".alert-fix:visible")).to_have_count(1)
    page.get_by_role("button", name="Fix", exact=True).first.click()
    expect(page.locator(".alert-fix:visible")).to_have_count(2)
    page.locator(".findings > .more").click()
    expect(page.locator(".alert")).to_have_count(9)


def test_a_barrier_wait_opens_on_the_timeline_with_its_spans_a_click_away(page, site):
    page.goto(f"{site}?run=waits")
    page.locator(".alert .link").click()
    row = page.locator(".time-row[aria-current]")
    expect(row.locator(".time-cell")).to_have_text(["800 ms", "42%", "900 ms", "900 → 30", "unknown"])
    expect(row.locator(".time-barrier")).to_be_visible()
    expect(page.locator(".time-lane .time-critical")).to_have_count(4)
    page.get_by_role("button", name="By step").click()
    expect(page.locator(".time-inner .time-name")).to_have_text(["agent", MARKUP])
    page.locator("button.time-row", has_text="fetch").click()
    expect(row).to_contain_text("fetch")


def test_a_long_run_is_windowed_zooms_and_selects_the_step_under_the_pointer(page, site):
    page.goto(f"{site}?run=long")
    page.get_by_role("tab", name="Timeline").click()
    page.locator(".time-lane").click()
    page.wait_for_url(lambda url: 980 < int(url.partition("step=")[2].partition("&")[0] or 0) < 1020)
    page.locator(".time-tools").get_by_role("button", name="Zoom in").click()
    expect(page.locator(".time-axis span").first).to_have_text("0.8 s")
    page.get_by_role("button", name="By step").click()
    expect(page.locator(".time-row[aria-current]")).to_be_in_viewport()
    assert page.locator(".time-row").count() < 50
