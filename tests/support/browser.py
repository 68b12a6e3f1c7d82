"""A real dashboard process and a real Chromium, for tests and for the README's picture."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import sync_playwright

from tests.support.markers import skip_if_quick
from tests.support.servers import require

_NAMES = ("chromium", "chromium-browser", "google-chrome", "chrome")
_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_SERVE = """
from wavetrail.cli import main
main()
"""


class Dashboard(NamedTuple):
    url: str
    process: subprocess.Popen


@contextlib.contextmanager
def chromium():
    executable = next(filter(None, map(shutil.which, _NAMES)), None)
    require(executable, "There is no Chromium or Chrome on PATH.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=_QUIET)
        with contextlib.closing(browser):
            yield browser


@contextlib.contextmanager
def dashboard(path, prelude="", options=()):
    """Serves a store or a snapshot on a free port. `prelude` is Python to run in the server first."""
    skip_if_quick()
    where = f"--store={path}" if "://" in str(path) else str(path)
    command = [sys.executable, "-c", prelude + _SERVE, "dashboard", where, "--port=0", "--no-browser", *options]
    # The repository's root is added so that options can name the tests' graphs.
    paths = filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")])
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables) as process:
        try:
            line = process.stdout.readline()
            url = re.search(r"http://\S+", line)
            assert url, f"The dashboard printed no URL: {line!r}"
            yield Dashboard(url[0], process)
        finally:
            process.kill()
