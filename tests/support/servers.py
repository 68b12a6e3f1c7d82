"""Real servers for tests: started on free loopback ports, awaited, and stopped again."""

import atexit
import os
import socket
import subprocess
import sys
import textwrap
import time
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import pytest

from tests.support.markers import skip_if_quick

ROOT = Path(__file__).parents[2]
SOURCES = os.pathsep.join(map(str, [ROOT / "runtime", ROOT]))
"""A `PYTHONPATH` with which a child imports this checkout's package and tests."""

shared_servers = ExitStack()
"""Stops the servers that this process's tests share. Each parallel worker has servers of its own."""
atexit.register(shared_servers.close)


def require(found, reason):
    """Call before starting a server or a browser. If it is not `found`, skip on a user's machine, but fail in CI."""
    skip_if_quick()
    if not found:
        unavailable(reason)


def unavailable(reason):
    """Skip for a missing tool on a user's machine, but never in CI."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def free_ports(count):
    """Ports that nothing listens on, and that the system gives to no other test for the next minute."""
    return [_reserved_port() for _ in range(count)]


def _reserved_port():
    """A port in TIME_WAIT is never chosen for a socket that asks for any port, but a server can bind it by number."""
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()  # The side that closes first is the one that waits.
        return listener.getsockname()[1]


def environment(**variables):
    """This process's environment, less any settings that would send spans or runs elsewhere."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("OTEL_", "WAVETRAIL_"))}
    return kept | {name: str(value) for name, value in variables.items()}


def eventually(probe, seconds=60):
    """The first true result of `probe()`, or its last result once the time is up."""
    deadline = time.monotonic() + seconds
    while not (result := probe()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return result


def listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(command, *, ports, log, env=None):
    """Run `command` in the folder of `log`, which gets its output. Enters once it listens on all `ports`."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, cwd=log.parent, env=env or environment(), stdout=output, stderr=subprocess.STDOUT
        )
    try:
        started = eventually(lambda: process.poll() is not None or all(map(listening, ports)))
        if not started or process.poll() is not None:
            pytest.fail(f"{command[0]} did not start:\n{log.read_text(errors='replace')}")
        yield process
    finally:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def one_for_all(running):
    """A function that starts one server for all of this process's tests, when it is first called."""

    @cache
    def shared():
        return shared_servers.enter_context(running())

    return shared


def python(program, **variables):
    """Run a program in a new process, where the global tracer provider is still unset."""
    command = [sys.executable, "-c", textwrap.dedent(program)]
    result = subprocess.run(command, env=environment(**variables), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result
