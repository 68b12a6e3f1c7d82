"""A run in progress, in Chromium. It runs in a process of its own, and takes one step for each line it is sent."""

import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.support.browser import dashboard

PROGRAM = """
import sys
from wavetrail import Graph
graph = Graph(sys.argv[2]).add_node("start", lambda s: {"n": 0})
graph.add_node("work", lambda s: {"said": input(), "n": s["n"] + 1})
graph.add_edge("start", "work").add_edge("work", "work", cond=lambda s: s["said"] != "stop")
graph.run({}, store=sys.argv[1])
"""


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    store = tmp_path_factory.mktemp("live")
    with dashboard(store) as served:
        yield store, served.url


@pytest.fixture
def agent(page, watched, request):
    """A run that began after the page was opened, and was then picked from the list."""
    store, url = watched
    page.goto(url)
    page.locator(".viewer").wait_for()
    command = [sys.executable, "-c", PROGRAM, store, request.node.name]
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as process:
        try:
            page.locator(".run", has_text=request.node.name).click()
            expect(page.locator("h1")).to_have_text(request.node.name)
            expect(page.locator(".head-facts")).to_contain_text("2 steps")
            yield process
        finally:
            process.kill()


def advance(page, agent, steps):
    agent.stdin.write(b"more\n")
    expect(page.locator(".head-facts")).to_contain_text(f"{steps} steps")


def test_it_follows_the_run_until_the_user_picks_a_step_and_then_keeps_their_place(page, agent):
    advance(page, agent, 3)
    expect(page.locator(".step-facts")).to_contain_text("lap 2")
    start = page.locator('.node[aria-label="start"]')
    start.click()
    page.get_by_role("button", name="Zoom out").click()
    page.mouse.move(260, 400)
    page.mouse.down()
    page.mouse.move(300, 410, steps=3)
    page.mouse.up()
    view = page.locator(".scene").get_attribute("transform")
    page.get_by_role("tab", name="Run", exact=True).click()
    advance(page, agent, 4)
    expect(page.locator(".scene")).to_have_attribute("transform", view)
    expect(page.get_by_role("tab", name="Run", exact=True)).to_have_attribute("aria-selected", "true")
    expect(page).to_have_url(re.compile("step=0$"))
    page.get_by_role("button", name="Follow the latest step").click()
    expect(start).to_have_attribute("aria-current", "false")
    agent.stdin.write(b"stop\n")
    expect(page.locator(".head .pill")).to_have_text("completed")
    expect(page).to_have_url(re.compile("step=3$"))


def test_a_killed_run_shows_how_far_it_got(page, agent):
    advance(page, agent, 3)
    agent.kill()
    expect(page.locator(".head .pill")).to_have_text("crashed")
    expect(page.locator(".run[aria-current] .run-status")).to_have_text("crashed")
    expect(page.locator(".alert").first).to_contain_text("Crashed")
    expect(page.locator(".step-facts")).to_contain_text("lap 2")


def test_the_page_says_when_its_server_has_gone(page, tmp_path):
    with dashboard(tmp_path) as served:
        page.goto(served.url)
        page.locator(".welcome").wait_for()
    expect(page.locator(".library-note")).to_contain_text("does not answer")
