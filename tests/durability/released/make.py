"""Made the files beside it: what commit c7ec454 stores, in a folder, in PostgreSQL and in Redis.

They stand for users' stored runs, so they are never made again by a later version. From the repository's root:

    PYTHONPATH=CHECKOUT_OF_c7ec454/runtime:. python tests/durability/released/make.py
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

HERE = Path(__file__).parent
RUNS = ("completed", "failed", "paused", "killed-in-loop", "killed-in-subgraph")


def store_run(run_id, store):
    from wavetrail import RunFailed

    # Compiled under a relative name, so that a stored traceback has no path of the machine.
    module = sys.modules["tests.support.released"] = type(sys)("tests.support.released")
    exec(compile(Path("tests/support/released.py").read_text(), "tests/support/released.py", "exec"), vars(module))
    calls = []

    def on_call(node):
        calls.append(node)
        if (run_id, node, calls.count(node)) in [("killed-in-loop", "draft", 3), ("killed-in-subgraph", "approve", 1)]:
            os.kill(os.getpid(), signal.SIGKILL)

    approvals = {"paused": {}, "failed": {"approve": {}.popitem}}
    with suppress(RunFailed):
        graph = module.workflow(on_call, **approvals.get(run_id, {"approve": lambda: True}))
        graph.run(module.INPUT, store=store, run_id=run_id)


def fill(store):
    for run_id in RUNS:
        subprocess.run([sys.executable, __file__, run_id, store])


def save(name, content):
    (HERE / name).write_text(json.dumps(content, indent=1, default=bytes.decode) + "\n")


def main():
    from tests.support import postgres, redis
    from wavetrail.stores.postgres import _TABLES

    with tempfile.TemporaryDirectory() as folder:
        fill(folder)
        shutil.copytree(folder, HERE / "folder", ignore=shutil.ignore_patterns(".gitignore"))

    fill(url := postgres.shared().database())
    tables = ("wavetrail_runs", "wavetrail_lines", "wavetrail_secrets")
    save("postgres.json", {"schema": _TABLES, "rows": {t: postgres.sql(url, f"SELECT * FROM {t}") for t in tables}})

    fill(url := redis.shared().database())
    readers = {b"string": ["GET"], b"hash": ["HGETALL"], b"list": ["LRANGE", 0, -1], b"set": ["SMEMBERS"]}
    keys = []
    for key in sorted(redis.command(url, "KEYS", "*")):
        command, *arguments = readers[kind := redis.command(url, "TYPE", key)]
        value = redis.command(url, command, key, *arguments)
        if kind == b"hash":
            value = [part for pair in value.items() for part in pair]
        keys.append([key, kind, [value] if kind == b"string" else [*value]])
    save("redis.json", keys)


if __name__ == "__main__":
    store_run(*sys.argv[1:]) if sys.argv[1:] else main()
