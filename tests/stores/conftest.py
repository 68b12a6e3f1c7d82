import subprocess
import sys
import textwrap

import pytest

from tests.support import postgres, redis
from tests.support.servers import ROOT, environment
from wavetrail.stores import open_store
from wavetrail.stores.memory import MemoryStore

SHARED = ["folder", "postgres", "redis"]


def empty(kind, tmp_path):
    servers = {"postgres": postgres, "redis": redis}
    return servers[kind].shared().database() if kind in servers else str(tmp_path / "store")


@pytest.fixture(params=SHARED)
def address(request, tmp_path):
    """Names an empty store of each kind that processes can share."""
    return empty(request.param, tmp_path)


@pytest.fixture(params=["memory", *SHARED])
def store(request, tmp_path):
    return MemoryStore() if request.param == "memory" else open_store(empty(request.param, tmp_path))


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
