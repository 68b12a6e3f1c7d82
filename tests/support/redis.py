"""A real Redis on loopback, in a folder that is thrown away. Its append-only file is on, as the docs advise.

`shared().database()` is the address of a new, empty database. A test that stops or restarts the server takes
one of its own, from `running()`.
"""

import itertools
import shutil
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import redis

from tests.support.servers import eventually, free_ports, one_for_all, require, serving

PASSWORD = "s3cret-of-the-tests"


class Redis:
    def __init__(self, folder, options):
        require(shutil.which("redis-server"), "Redis is not installed. On Debian: apt-get install redis-server")
        self.port = free_ports(1)[0]
        self._folder, self._numbers, self._stack, self._process = folder, itertools.count(1), ExitStack(), None
        usual = {"bind": "127.0.0.1", "port": self.port, "requirepass": PASSWORD, "databases": 2000}
        # By default Redis puts off writing while an fsync is under way, so a kill could lose what it has acknowledged.
        self._options = usual | {"appendonly": "yes", "appendfsync": "always", "save": ""} | options

    def start(self):
        words = [word for name, value in self._options.items() for word in (f"--{name}", str(value))]
        started = serving(["redis-server", *words], ports=[self.port], log=self._folder / "log")
        self._process = self._stack.enter_context(started)
        assert eventually(self._loaded)

    def _loaded(self):
        with suppress(redis.BusyLoadingError):
            return command(self.url(), "PING")

    def stop(self):
        """A crash, which the next start has to recover from."""
        if self._process:
            self._process.kill()
        self._stack.close()

    def restart(self):
        self.stop()
        self.start()

    def url(self, database=0):
        return f"redis://:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def database(self):
        return self.url(next(self._numbers))


def command(url, *words):
    with redis.Redis.from_url(url) as client:
        return client.execute_command(*words)


@contextmanager
def running(**options):
    with tempfile.TemporaryDirectory(prefix="wavetrail-redis-") as folder:
        server = Redis(Path(folder), options)
        try:
            server.start()
            yield server
        finally:
            server.stop()


shared = one_for_all(running)
