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

ROOT = Path(__file__).parents[2]


def unavailable(reason):
    """Skip for a missing tool on a user's machine, but never in CI."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def free_ports(count):
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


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
        stack = ExitStack()
        atexit.register(stack.close)
        return stack.enter_context(running())

    return shared


def python(program, **variables):
    """Run a program in a new process, where the global tracer provider is still unset."""
    command = [sys.executable, "-c", textwrap.dedent(program)]
    result = subprocess.run(command, env=environment(**variables), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result
