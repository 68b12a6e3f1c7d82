"""Finding the runs that need a look, adding runs up, and taking one elsewhere, in Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.workflows import MARKUP, article
from tests.support.browser import dashboard
from tests.support.snapshots import document, keep, shape, step


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """The dashboard's URL and four runs of one graph, beside an old run and three bad files."""
    store = tmp_path_factory.mktemp("fleet")
    keep(store, document(shape("a"), [step("a", 1)], name="旧的运行", tags={"by": MARKUP}))
    drafts = [["good"], ["poor", "good"], ["poor"] * 9, ["good"]]
    runs = [article("essay").run({"drafts": each}, store=store, tags={"n": len(each)}) for each in drafts]
    newest = article("cut").run({"drafts": ["good"]}, store=store)
    (store / f"runs/{newest.id}.json").write_bytes(newest.to_json()[:-40])
    (store / "runs/newer.json").write_text('{"format": 99}')
    (store / "runs/binary.json").write_bytes(b"\x89PNG\xff\x00")
    with dashboard(store, prelude="import os; os.environ['WAVETRAIL_JAEGER'] = 'http://127.0.0.1:9/ui/'") as served:
        yield served.url, runs


@pytest.fixture
def runs(page, fleet):
    page.goto(fleet[0])
    expect(page.locator(".run[data-status=unreadable]")).to_have_count(3)
    return fleet[1]


def test_the_list_is_filtered_by_name_status_tag_finding_and_date(page, runs):
    names = page.locator(".run-name")
    page.get_by_label("Filter the runs").fill("旧")
    expect(names).to_have_text(["旧的运行"])
    expect(page.locator(".library-total")).to_have_text("1 of 8")
    page.get_by_label("More filters").click()
    for label, value, expected in [
        ("Status", "stopped", ["essay"]),
        ("Finding", "stalled_loop", ["essay"]),
        ("Tag", "n=1", ["essay", "essay"]),
        ("Tag", f"by={MARKUP}", ["旧的运行"]),
    ]:
        page.get_by_role("button", name="Clear").click()
        page.get_by_role("combobox", name=label).select_option(value)
        expect(names).to_have_text(expected)
    page.get_by_role("button", name="Clear").click()
    page.get_by_label("From", exact=True).fill("2026-09-20")
    page.get_by_label("To", exact=True).fill("2026-09-22")
    expect(names).to_have_text(["旧的运行"])
    page.get_by_label("Filter the runs").fill("essay")
    expect(page.locator(".library-note")).to_have_text("No run matches.")


def test_one_click_leaves_the_runs_that_need_a_look(page, runs):
    page.get_by_role("button", name="4 need a look").click()
    expect(page.locator(".run-status")).to_have_text(["stopped", "unreadable", "unreadable", "unreadable"])
    expect(page.locator(".run-findings")).to_have_attribute("aria-label", re.compile("stalled loop"))


def test_bad_files_get_a_message_each_and_the_newest_good_run_opens(page, runs):
    for reason in ("Upgrade Wavetrail", "not JSON"):
        page.locator(".run", has_text=reason).first.click()
        expect(page.locator(".notice")).to_contain_text(reason)
    expect(page.locator(".head-id")).to_have_text(runs[-1].id)


def test_runs_of_one_graph_add_up_follow_the_filters_and_lead_to_an_example(page, runs):
    page.get_by_role("tab", name="Across runs").click()
    expect(page.locator(".loop-label")).to_have_text("75% exited")
    expect(page.locator(".edge", has_text="review → write").locator("text")).to_have_text("50%")
    page.locator(".across-loop .share", has_text="converged").click()
    expect(page.locator(".head-id")).to_have_text(runs[2].id)
    page.get_by_label("Filter the runs").fill("n=1")
    expect(page.locator(".loop-label")).to_have_text("100% exited")
    expect(page.locator(".across-runs")).to_contain_text("leave out 2 runs")


def test_a_run_downloads_as_its_snapshot_and_as_a_replay_that_needs_no_server(page, runs):
    def download(name):
        page.get_by_role("button", name="Download").click()
        with page.expect_download() as started:
            page.get_by_role("button", name=name).click()
        return started.value

    snapshot = download("Snapshot (JSON)")
    assert snapshot.suggested_filename == f"{runs[-1].id}.json"
    assert json.loads(snapshot.path().read_bytes()) == json.loads(runs[-1].to_json())
    html = download("Replay (HTML)").path().read_text("utf-8")
    page.goto("about:blank")
    page.set_content(html)
    expect(page.locator("h1")).to_have_text("essay")
    expect(page.get_by_role("button", name="Download")).to_have_count(0)


def test_a_run_links_to_its_trace(page, runs):
    link = page.get_by_role("link", name="Jaeger")
    expect(link).to_have_attribute("href", f"http://127.0.0.1:9/ui/trace/{runs[-1].trace_id}")


def test_a_file_that_is_no_snapshot_cannot_be_downloaded(page, fleet):
    answer = page.request.post(f"{fleet[0]}wavetrail/download", params={"file": __file__, "format": "json"})
    assert answer.status == 422
    assert "is not JSON" in answer.json()
