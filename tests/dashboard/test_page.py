"""The page, in Chromium. The `page` fixture also fails any test whose page reaches beyond loopback."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.dashboard.inspected import serve_modules
from tests.dashboard.workflows import MARKUP, article
from tests.support.browser import dashboard
from wavetrail.insight.replay import replay

DOCS = Path(__file__).parents[2] / "docs" / "dashboard.md"


def selected(page):
    return page.locator(".step h2")


def node(page, name):
    return page.locator(f'.node[aria-label="{name}"]')


def upload(page, name, content):
    page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "", "buffer": content})


def test_it_opens_on_the_last_run_with_the_path_taken(page, visit):
    visit()
    expect(page.locator("h1")).to_have_text("passing")
    expect(page.locator(".alert")).to_have_count(0)
    expect(page.locator(".loop-label")).to_have_text("2 laps · exited")
    expect(page.locator('.edge[data-count="2"] text')).to_have_text("×2")
    expect(page.locator('.edge[data-when="never"]')).to_have_count(0)


def test_keys_scrubber_and_clicks_move_through_the_run_with_no_round_trip(page, visit):
    sent = []
    page.on("websocket", lambda socket: socket.on("framesent", lambda frame: sent.append(frame)))
    # The list's poll goes on whatever the user does.
    page.on("request", lambda request: re.search("/wavetrail/(?!runs)", request.url) and sent.append(request.url))
    visit("passed", "&step=0")
    expect(selected(page)).to_have_text("plan")
    assert sent
    sent.clear()
    for key, name in [("ArrowRight", "research"), ("ArrowDown", "outline"), ("End", "publish")]:
        page.keyboard.press(key)
        expect(selected(page)).to_have_text(name)
    page.locator(".scrubber").fill("1")
    expect(page.locator('.node[data-when="now"]')).to_have_count(2)
    expect(page.locator(".change")).to_contain_text("月球的引力造成潮汐")
    for lap in ("lap 1", "lap 2"):
        node(page, "write").click()
        expect(page.locator(".step-facts")).to_contain_text(lap)
    draft = page.locator(".change", has_text="draft")
    expect(draft.locator("del")).to_have_text('"poor"')
    expect(draft.locator("ins")).to_have_text('"good"')
    expect(page).to_have_url(re.compile("step=5$"))
    assert sent == []


def test_play_runs_to_the_end_and_stops(page, visit):
    visit("passed", "&step=5")
    page.get_by_role("button", name="Play").click()
    expect(selected(page)).to_have_text("publish")
    expect(page.get_by_role("button", name="Play")).to_be_visible()


def test_the_diagram_pans_zooms_and_fits(page, visit):
    visit("passed")
    page.get_by_role("button", name="Fit the whole graph").click()
    plan = node(page, "plan")
    start = plan.bounding_box()
    page.mouse.move(start["x"] + 9, start["y"] + 9)
    page.mouse.down()
    page.mouse.move(start["x"] + 69, start["y"] + 9, steps=3)
    page.mouse.up()
    assert plan.bounding_box()["x"] == pytest.approx(start["x"] + 60, abs=2)
    expect(selected(page)).to_have_text("publish")  # A drag is not a click.
    page.get_by_role("button", name="Zoom in").click()
    assert plan.bounding_box()["width"] > 1.2 * start["width"]
    page.get_by_role("button", name="Fit the whole graph").click()
    assert plan.bounding_box() == pytest.approx(start, abs=2)


def test_a_picked_run_shows_its_finding_and_its_url_leads_back(page, visit, recorded):
    visit("passed")
    page.locator(".run", has_text="stalling").click()
    expect(page.locator(".alert")).to_contain_text("Stalled loop")
    expect(page.locator(".loop-label")).to_have_text("3 laps · converged")
    expect(node(page, "publish")).to_have_attribute("data-when", "never")
    page.keyboard.press("Home")
    expect(page).to_have_url(re.compile(rf"\?run={recorded['stalled'].id}&step=0$"))
    page.reload()
    expect(page.locator("h1")).to_have_text("stalling")
    expect(selected(page)).to_have_text("plan")
    page.locator(".alert .link").click()
    expect(page).to_have_url(re.compile(f"step={recorded['stalled'].findings[0].step}$"))


def test_a_failed_run_opens_where_it_failed(page, visit):
    visit("failed", "&step=9999")
    expect(page.locator(".alert")).to_contain_text("IndexError")
    expect(selected(page)).to_have_text("write")
    expect(page.locator('.node[data-status="error"]')).to_have_attribute("aria-label", "write")
    expect(page.locator(".traceback")).to_contain_text("workflows.py")


def test_a_snapshot_opens_by_upload_as_an_editor_saved_it(page, visit, recorded):
    visit("passed")
    upload(page, "saved.json", json.dumps(json.loads(recorded["stalled"].to_json()), indent=2).encode("utf-16"))
    expect(page.locator("h1")).to_have_text("stalling")
    expect(page.locator(".head-id")).to_have_text("saved.json")
    expect(page).to_have_url(re.compile("/$"))


def test_a_snapshot_opens_by_path_and_the_url_names_the_file(page, visit, recorded, tmp_path):
    recorded["failed"].save(tmp_path / "失败 run.json")
    visit("passed")
    page.get_by_label("Path of a snapshot").fill(str(tmp_path / "失败 run.json"))
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(r"\?file="))
    page.reload()
    expect(page.locator("h1")).to_have_text("failing")


def test_what_cannot_be_opened_gets_a_message_and_hides_nothing(page, visit, tmp_path):
    notice = page.locator(".notice")
    visit(query="?run=nonesuch")
    expect(notice).to_contain_text("There is no run 'nonesuch'")
    page.locator(".run", has_text="passing").click()
    expect(notice).to_be_empty()
    page.locator(".run", has_text="unreadable").click()
    expect(notice).to_contain_text("cut short")
    upload(page, "notes.json", b"[1, 2]")
    expect(notice).to_contain_text("notes.json is JSON, but no run snapshot")
    for path, message in [(tmp_path, "is not a file"), (tmp_path / "gone.json", "Check the path")]:
        page.get_by_label("Path of a snapshot").fill(str(path))
        page.keyboard.press("Enter")
        expect(notice).to_contain_text(message)
    expect(page.locator("h1")).to_have_text("passing")


def test_names_values_and_errors_that_look_like_markup_stay_text(page, visit):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    visit("hostile")
    planted = page.locator(".viewer img, .viewer b:text-is('x'), .viewer strong")
    for place in ("h1", ".alert", ".error-message"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    expect(planted).to_have_count(0)
    page.keyboard.press("Home")
    expect(selected(page)).to_have_text(MARKUP)
    expect(page.locator(".change-path")).to_have_text([MARKUP, "__proto__"])
    expect(page.locator(".change").last).to_contain_text(r"\x1b[31m")
    expect(planted).to_have_count(0)
    page.get_by_role("tab", name="Run", exact=True).click()
    expect(page.locator(".field-value").first).to_have_text(MARKUP)
    assert not [url for url in requests if "planted" in url]


def test_a_long_run_draws_only_the_waves_in_view(page, visit):
    visit("long", "&step=1500")
    expect(page.locator(".change")).to_contain_text("message 1500")
    expect(page.locator(".wave-step[aria-current]")).to_be_in_viewport()
    assert page.locator(".viewer *").count() < 500


def test_with_no_runs_it_says_how_to_make_one_and_then_shows_it(page, tmp_path):
    (tmp_path / "empty").mkdir()
    with dashboard(tmp_path / "empty") as served:
        page.goto(served.url)
        expect(page.locator(".welcome")).to_contain_text("wavetrail demo")
        program = page.locator(".welcome .code").last.inner_text()
        exec(program.replace("run({})", "run({}, store=store)"), {"store": tmp_path / "empty"})
        expect(page.locator("h1")).to_have_text("hello")


def test_a_dashboard_started_on_a_file_opens_it(page, tmp_path):
    article("alone").run({"drafts": ["good"]}, store="off").save(tmp_path / "alone.json")
    with dashboard(tmp_path / "alone.json") as served:
        page.goto(served.url)
        expect(page.locator("h1")).to_have_text("alone")


def test_the_viewer_needs_no_streamlit_and_a_new_tab_is_one_panel(page, recorded):
    (example,) = re.findall(r"```js\n(.*?)```", DOCS.read_text(encoding="utf-8"), re.DOTALL)
    serve_modules(page)
    page.route("**/panels/reads.js", lambda route: route.fulfill(body=example, content_type="text/javascript"))
    script = """async replay => {
        const [{ mountViewer }, { readsPanel }] = [await import("/index.js"), await import("/panels/reads.js")];
        mountViewer(document.body, {}, [readsPanel]).show({ replay, step: 4 });
    }"""
    page.evaluate(script, replay(recorded["passed"].snapshot))
    expect(selected(page)).to_have_text("review")
    expect(page.locator(".side")).to_have_count(0)
    page.get_by_role("tab", name="Reads").click()
    expect(page.locator(".sheet")).to_contain_text("draft")
