"""A real Temporal server on loopback, and real `wavetrail worker` processes.

`shared()` is the server's address. `workers(...)` serves graphs on a task queue of its own, so that tests share the
server and never each other's work.
"""

import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.servers import ROOT, environment, eventually, free_ports, one_for_all, require, serving

BINARY = ROOT / ".tools/temporal/bin/temporal"


def _ask(address, *command):
    """What Temporal's own command line prints, or nothing if it fails."""
    line = [BINARY, *command, f"--address={address}", "--output=json", "--disable-config-file", "--disable-config-env"]
    result = subprocess.run(line, capture_output=True, text=True)
    return "" if result.returncode else result.stdout


@contextmanager
def running():
    """A development server, which keeps its workflows in memory. Yields its address."""
    require(BINARY.exists(), "The Temporal server is not installed. Install micromamba and run `make temporal`.")
    [port] = free_ports(1)
    address = f"127.0.0.1:{port}"
    command = [BINARY, "server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={port}"]
    # By default it hands out tasks 20 times a second, which would make every step take 100 ms, whatever it costs.
    command += ["--dynamic-config-value=history.transferProcessorMaxPollRPS=10000"]
    with tempfile.TemporaryDirectory(prefix="wavetrail-temporal-") as folder:
        log = Path(folder, "log")
        with serving(command, ports=[port], log=log, env=environment(TEMPORAL_VERSION_CHECK_DISABLED=1)):
            # The port opens before the default namespace exists.
            assert eventually(lambda: _ask(address, "workflow", "count")), log.read_text()
            yield address


shared = one_for_all(running)


@dataclass
class Workers:
    """Processes that run one command on one task queue."""

    address: str
    task_queue: str
    command: list
    folder: Path
    variables: dict
    processes: list = field(default_factory=list)

    @property
    def executor(self):
        from wavetrail.temporal import Temporal

        return Temporal(self.address, task_queue=self.task_queue)

    def output(self):
        return "".join(log.read_text(errors="replace") for log in sorted(self.folder.glob("*.log")))

    def add(self, count=1):
        """Returns once the server has heard from each new worker."""
        new = [self._start() for _ in range(count)]

        def polling():
            assert all(process.poll() is None for process in new), self.output()
            pollers = _ask(self.address, "task-queue", "describe", f"--task-queue={self.task_queue}")
            return all(f'"{process.pid}@' in pollers for process in new)

        assert eventually(polling), self.output()

    def _start(self):
        with (self.folder / f"{len(self.processes)}.log").open("wb") as log:
            process = subprocess.Popen(self.command, cwd=self.folder, env=self.variables, stdout=log, stderr=log)
        self.processes.append(process)
        return process

    def kill(self, *pids):
        """Kills these workers, or all of them, with no chance to tidy up."""
        for process in self.processes:
            if not pids or process.pid in pids:
                process.kill()
                process.wait()


@contextmanager
def working(command, task_queue, count, **variables):
    """`count` processes that run `command`, which has to poll `task_queue` on the shared server."""
    with tempfile.TemporaryDirectory(prefix="wavetrail-workers-") as folder:
        variables = environment(PYTHONPATH=f"{ROOT}/runtime:{ROOT}", **variables)
        pool = Workers(shared(), task_queue, command, Path(folder), variables)
        try:
            pool.add(count)
            yield pool
        finally:
            pool.kill()


def workers(*graphs, store, count=2, options=(), task_queue=None, **variables):
    """`graphs` are named as on the command line, such as `tests.temporal.graphs:article`."""
    task_queue = task_queue or f"tests-{uuid.uuid4().hex}"
    command = [sys.executable, "-m", "wavetrail", "worker", *graphs, f"--temporal={shared()}"]
    command += [f"--task-queue={task_queue}", f"--store={store}", *options]
    return working(command, task_queue, count, **variables)
