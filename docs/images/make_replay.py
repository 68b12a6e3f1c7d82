"""Takes the README's picture of the demo. From the repository's root: `python -m docs.images.make_replay`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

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
            page.mouse.move(0, 0)
            page.screenshot(path=Path(__file__).with_name("replay.png"), animations="disabled")


if __name__ == "__main__":
    main()
