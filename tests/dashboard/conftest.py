"""One store of runs, one dashboard and one browser, shared by the tests of the page."""

import contextlib
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.dashboard.workflows import article, hostile, long_chat
from tests.support.browser import chromium, dashboard
from wavetrail import RunFailed
from wavetrail.viewer.export import to_html

expect.set_options(timeout=20_000)


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="session")
def recorded(store):
    """The runs in the store, oldest first."""

    def record(graph, state):
        try:
            return graph.run(state, store=store)
        except RunFailed as failure:
            return failure.run

    runs = {
        "long": record(long_chat(2000), {"messages": []}),
        "hostile": record(hostile(), {}),
        "failed": record(article("failing"), {"drafts": []}),
        "stalled": record(article("stalling"), {"drafts": ["poor"] * 9}),
        "passed": record(article("passing"), {"drafts": ["poor", "good"]}),
    }
    (store / "runs" / "broken.json").write_text('{"format": 1, "id"')
    return runs


@pytest.fixture(scope="session")
def served(store, recorded):
    with dashboard(store) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    """A tab. Any test fails if its page throws, or so much as tries to reach beyond loopback."""
    faults = []

    def check(url):
        if urlsplit(url).scheme not in ("blob", "data") and urlsplit(url).hostname != "127.0.0.1":
            faults.append(url)

    with contextlib.closing(browser.new_context(viewport={"width": 1280, "height": 800})) as context:
        tab = context.new_page()
        tab.on("request", lambda request: check(request.url))
        tab.on("websocket", lambda socket: check(socket.url))
        tab.on("pageerror", faults.append)
        tab.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        yield tab
    assert faults == []


@pytest.fixture
def visit(page, served, recorded):
    def go(name=None, query=""):
        page.goto(served.url + (f"?run={recorded[name].id}{query}" if name else query))
        page.locator(".viewer").wait_for()

    return go


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a run's export. The test fails if the page throws, logs an error or asks for anything but itself."""
    path, faults = tmp_path / "replay.html", []
    with contextlib.closing(browser.new_context(offline=True)) as context:
        page = context.new_page()
        page.on("request", lambda request: request.url.startswith(path.as_uri()) or faults.append(request.url))
        page.on("pageerror", faults.append)
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))

        def open_run(run, fragment=""):
            path.write_text(to_html(run.snapshot), "utf-8")
            page.goto(path.as_uri() + fragment)
            return page

        yield open_run
    assert faults == []
