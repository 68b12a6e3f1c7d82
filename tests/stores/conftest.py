import subprocess
import sys
import textwrap
from contextlib import contextmanager
from unittest.mock import patch

import pytest

from tests.support import postgres, redis
from tests.support.servers import ROOT, environment
from wavetrail.stores import Store, locks, open_store
from wavetrail.stores.memory import MemoryBackend

SHARED = ["folder", "crowded folder", "postgres", "redis"]
"""In a crowded folder the process has no more journals to keep open, so its runs share a lease."""


@contextmanager
def empty(kind, tmp_path):
    servers = {"postgres": postgres, "redis": redis}
    name = servers[kind].shared().database() if kind in servers else str(tmp_path / "store")
    with patch.object(locks, "MOST_OPEN_JOURNALS", 0 if kind == "crowded folder" else locks.MOST_OPEN_JOURNALS):
        yield name
    if kind == "postgres":
        open_store(name).backend.close()  # Or the tests would use up the server's connections.


@pytest.fixture(params=SHARED)
def address(request, tmp_path):
    """Names an empty store of each kind that processes can share."""
    with empty(request.param, tmp_path) as name:
        yield name


@pytest.fixture(params=["memory", *SHARED])
def store(request, tmp_path):
    with empty(request.param, tmp_path) as name:
        yield Store(MemoryBackend()) if request.param == "memory" else open_store(name)


@pytest.fixture
def spawn():
    """Starts a program that the test talks to in lines of text, and that ends with the test."""
    started = []

    def start(program, address):
        opening = (
            "import os, sys\nfrom tests.stores.written import *\n"
            "from wavetrail.stores import Store, Taken, locks, open_store\nstore = open_store()\n"
            f"locks.MOST_OPEN_JOURNALS = {locks.MOST_OPEN_JOURNALS}\n"
        )
        started.append(
            subprocess.Popen(
                [sys.executable, "-u", "-c", opening + textwrap.dedent(program)],
                env=environment(WAVETRAIL_STORE=address, PYTHONPATH=f"{ROOT}/runtime:{ROOT}"),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                bufsize=1,
            )
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
