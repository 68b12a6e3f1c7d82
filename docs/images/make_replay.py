"""Takes the README's pictures of the demo. From the repository's root: `python -m docs.images.make_replay`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page

from tests.support.browser import chromium, dashboard


def main() -> None:
    with tempfile.TemporaryDirectory() as store:
        demo = [sys.executable, "-m", "wavetrail", "demo", "--no-open"]
        subprocess.run(demo, env={**os.environ, "WAVETRAIL_STORE": store}, check=True, capture_output=True)
        with dashboard(store) as served, chromium() as browser:
            page = browser.new_page(viewport={"width": 1640, "height": 960})
            page.goto(served.url)
            page.locator(".run").nth(1).click()
            page.locator(".alert[data-tone=warning]").first.wait_for()
            page.locator(".wave-step", has_text="write").nth(1).click()  # The rewrite, which has a diff to show.
            _take(page, "replay.png")
            page.locator(".run", has_text="I ordered a tent").click()
            page.locator(".turn", has_text="That was the order's id").get_by_role("button", name="Prompt").click()
            page.locator(".conversation .sheet").evaluate("sheet => sheet.scrollTo(0, 0)")
            _take(page, "conversation.png")


def _take(page: Page, name: str) -> None:
    page.mouse.move(0, 0)
    page.screenshot(path=Path(__file__).with_name(name), animations="disabled")


if __name__ == "__main__":
    main()
