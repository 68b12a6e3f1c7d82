import subprocess
import sys
import textwrap
from contextlib import contextmanager

import pytest

from tests.support import postgres, redis
from tests.support.servers import ROOT, environment
from wavetrail.stores import open_store
from wavetrail.stores.memory import MemoryStore

SHARED = ["folder", "postgres", "redis"]


@contextmanager
def empty(kind, tmp_path):
    servers = {"postgres": postgres, "redis": redis}
    name = servers[kind].shared().database() if kind in servers else str(tmp_path / "store")
    yield name
    if kind == "postgres":
        open_store(name).close()  # Or the tests would use up the server's connections.


@pytest.fixture(params=SHARED)
def address(request, tmp_path):
    """Names an empty store of each kind that processes can share."""
    with empty(request.param, tmp_path) as name:
        yield name


@pytest.fixture(params=["memory", *SHARED])
def store(request, tmp_path):
    with empty(request.param, tmp_path) as name:
        yield MemoryStore() if request.param == "memory" else open_store(name)


@pytest.fixture
def spawn():
    """Starts a program that the test talks to in lines of text, and that ends with the test."""
    started = []

    def start(program, address):
        opening = (
            "import os, sys\nfrom tests.stores.written import *\n"
            "from wavetrail.stores import Taken, open_store\nstore = open_store()\n"
        )
        started.append(
            subprocess.Popen(
                [sys.executable, "-u", "-c", opening + textwrap.dedent(program)],
                env=environment(WAVETRAIL_STORE=address, PYTHONPATH=ROOT),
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
