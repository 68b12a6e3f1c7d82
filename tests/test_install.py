"""The package as users get it: installed into an empty environment, and run away from the checkout."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect
from uv import find_uv_bin

from tests.support.browser import chromium
from tests.support.servers import ROOT, environment, free_ports, serving, unavailable

pytestmark = [pytest.mark.server, pytest.mark.timeout(900)]  # The first install downloads every dependency.


def call(*command, check=True, cwd=None):
    result = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=environment(PYTHONPATH=""))
    assert not (check and result.returncode), result.stdout + result.stderr
    return result


def install(requirement):
    """Returns the `wavetrail` command of a new environment in the test's folder."""
    venv = Path("venv").absolute()
    call(find_uv_bin(), "venv", "--python", sys.executable, venv)
    call(find_uv_bin(), "pip", "install", "--python", venv, requirement)
    return venv / "bin" / "wavetrail"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    call(find_uv_bin(), "build", "--python", sys.executable, "--out-dir", folder, ROOT)
    [built] = folder.glob("*.whl")
    return built.as_uri()


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The work tree committed afresh, so that what .gitignore hides is missing here as it is for users."""
    if not shutil.which("git"):
        unavailable("There is no git on PATH.")
    folder = tmp_path_factory.mktemp("repository")
    call("git", "init", folder)
    git = ["git", f"--git-dir={folder / '.git'}", f"--work-tree={ROOT}"]
    call(*git, "add", ".", cwd=ROOT)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    call(*git, *author, "commit", "--message=Test")
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", ["wheel", "repository"])
def test_the_demo_is_recorded_and_replayed(source, request, tmp_path):
    wavetrail = install(f"wavetrail[dashboard] @ {request.getfixturevalue(source)}")

    call(wavetrail, "demo")
    snapshots = [json.loads(path.read_bytes()) for path in tmp_path.glob(".wavetrail/runs/*.json")]
    assert sorted(snapshot["status"] for snapshot in snapshots) == [*["completed"] * 4, "failed", "stopped"]

    [port] = free_ports(1)
    command = [wavetrail, "dashboard", "--no-browser", "--port", str(port)]
    with serving(command, ports=[port], log=tmp_path / "log"), chromium() as browser:
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{port}/?run={snapshots[0]['id']}", timeout=120_000)
        page.get_by_role("tab", name="Path").click(timeout=120_000)
        node = page.locator("svg").get_by_text(snapshots[0]["steps"][0]["node"], exact=True)
        expect(node.first).to_be_visible(timeout=120_000)


def test_without_its_extra_the_dashboard_names_it_in_one_line(wheel):
    wavetrail = install(f"wavetrail @ {wheel}")
    call(wavetrail, "demo")

    result = call(wavetrail, "dashboard", "--no-browser", check=False)

    assert result.returncode != 0
    [line] = (result.stdout + result.stderr).splitlines()
    assert "[dashboard]" in line
