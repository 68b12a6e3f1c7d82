"""A short form of `python -m benchmarks soak`, in a process of its own so that other tests' leftovers do not count."""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.suites.soak import Reading

PROGRAM = "import json; from benchmarks.suites.soak import soak; print(json.dumps([*soak(3200, readings=2)]))"


def test_runs_of_every_kind_leave_memory_threads_and_open_files_flat():
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=Path(__file__).parents[2])
    warm, last = (Reading(*reading) for reading in json.loads(printed))
    assert last.blocks - warm.blocks < (last.runs - warm.runs) / 2
    assert last.resident_bytes < warm.resident_bytes * 1.1
    assert last.threads <= warm.threads + 3  # A pool adds one when a task comes just before a worker is free.
    assert last.files == warm.files
