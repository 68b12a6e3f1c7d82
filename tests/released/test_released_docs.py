"""The programs in the first release's manual still run, and the names that it shows still exist.

pages/ has each page's code blocks and the output that it showed, and names.txt has every `wavetrail…` name. Both were
taken from commit c7ec454 and must never change. The guides to adding an adapter or a store may change, and are left
out. As in the manual, a page's `python` blocks run in order, and a `py` block needs a framework or a server.
"""

import pkgutil
import re
import subprocess
from pathlib import Path

import pytest

from tests.support import postgres
from tests.support.environments import python_in
from tests.support.servers import ROOT, environment, python
from tests.support.temporal import workers

HERE = Path(__file__).parent

RAISE_RUN_STOPPED = {"README.md", "getting-started.md"}
"""The one break: these pages let the default detector stop a loop, which now raises."""
UPGRADE_STEP = """
import wavetrail

def run_and_catch(*arguments, run=wavetrail.Graph.run, **options):
    try:
        return run(*arguments, **options)
    except wavetrail.RunStopped as stop:
        return stop.run

wavetrail.Graph.run = run_and_catch
"""
"""What the changelog tells those programs to do."""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (HERE / "pages" / page).read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", sorted(page.name for page in HERE.glob("pages/*.md") if blocks(page, "python")))
def test_a_pages_programs_run_and_print_what_it_showed(page):
    upgrade = UPGRADE_STEP if page in RAISE_RUN_STOPPED else ""
    Path("program.py").write_text(upgrade + "".join(blocks(page, "python")), "utf-8")

    printed = python("import runpy; runpy.run_path('program.py', run_name='__main__')", PYTHONUTF8=1).stdout

    assert [shown for shown in blocks(page, "text") if shown not in printed] == []


@pytest.mark.environment
@pytest.mark.parametrize(
    ("framework", "then", "shown"),
    [
        ("crewai", "print(wavetrail.load('last').loops[0].laps, 'laps')", "3 laps"),
        ("autogen", "", "Wavetrail stopped the loop at writer: converged."),
    ],
    ids=["crewai", "autogen"],
)
def test_a_frameworks_program_is_stopped_as_it_said(framework, then, shown):
    [program] = [block for block in blocks("instrumenting.md", "py") if f"from {framework}" in block]
    Path("program.py").write_text(program + then, "utf-8")

    command = [python_in(ROOT / f".tools/env-{framework}"), "program.py"]
    result = subprocess.run(command, env=environment(), capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
    assert shown in result.stdout.splitlines()


@pytest.mark.server
def test_the_temporal_programs_run_on_a_worker():
    app, *programs = blocks("temporal.md", "py")
    Path("app.py").write_text(app)
    database = postgres.shared().database()

    with workers(f"{Path('app.py').resolve()}:graph", store=database, count=1, task_queue="wavetrail") as pool:
        printed = python("".join(programs).replace("localhost:7233", pool.address), WAVETRAIL_STORE=database).stdout

    assert printed.splitlines() == ["6", "completed"]


@pytest.mark.parametrize("name", (HERE / "names.txt").read_text().split())
def test_a_name_that_the_manual_showed_resolves(name):
    assert pkgutil.resolve_name(name) is not None
