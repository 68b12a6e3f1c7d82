"""The examples in docs/temporal.md run, on a worker of their own."""

import re
from pathlib import Path

from tests.support.servers import ROOT, python
from tests.support.temporal import workers


def test_the_pages_examples_run_in_order(database):
    app, *examples = re.findall(r"```py\n(.*?)```", (ROOT / "docs/temporal.md").read_text("utf-8"), re.DOTALL)
    Path("app.py").write_text(app)
    with workers(f"{Path('app.py').resolve()}:graph", store=database, count=1, task_queue="wavetrail") as pool:
        printed = python("".join(examples).replace("localhost:7233", pool.address), WAVETRAIL_STORE=database).stdout
    assert printed.splitlines() == ["6", "completed"]
