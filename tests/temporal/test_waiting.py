"""A worker's event loops never wait for the store, so an outage stops neither heartbeats nor async nodes."""

import sys
from pathlib import Path

import pytest

from tests.support.servers import eventually
from tests.support.temporal import shared, working
from tests.temporal import graphs
from wavetrail import WavetrailError

NOTING = """
import asyncio, traceback
from wavetrail.cli import main
from wavetrail.stores.postgres.connections import Database

execute = Database.execute

def noting(*arguments, **options):
    if asyncio._get_running_loop():
        print("on a loop:", *traceback.format_stack(limit=8), flush=True)
    else:
        print("on a thread", flush=True)
    return execute(*arguments, **options)

Database.execute = noting
main()
"""


def test_a_worker_uses_its_store_only_from_threads(database, desk):
    served = [f"tests.temporal.graphs:{name}" for name in ("nested", "limited", "holding")]
    command = [sys.executable, "-c", NOTING, "worker", *served, "--task-queue=noting", f"--temporal={shared()}"]
    with working([*command, f"--store={database}"], "noting", 1) as pool:
        remote = {"executor": pool.executor, "store": database}
        for _ in range(2):  # The second request repeats the first.
            assert graphs.nested.run({"log": []}, run_id="noted", **remote)["log"] == ["one", "two", "three"]
        with pytest.raises(WavetrailError, match="noted"):
            graphs.nested.run({"log": ["other"]}, run_id="noted", **remote)
        assert graphs.limited.run(desk | {"items": [1, 2, 3]}, **remote)["done"] == [1, 2, 3]

        run_id = pool.executor.start(graphs.holding, desk, store=database)
        assert eventually(lambda: graphs.calls(desk["desk"], "held"))
        pool.executor.cancel(run_id)
        assert pool.executor.result(graphs.holding, run_id, store=database).status == "cancelled"
        Path(desk["desk"], "go").touch()

        assert "on a thread" in pool.output()
        assert "on a loop" not in pool.output(), pool.output()
