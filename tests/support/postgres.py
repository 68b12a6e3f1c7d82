"""A real PostgreSQL on loopback, in a folder that is thrown away. It keeps the server's default durability.

`shared().database()` is the address of a new, empty database. A test that stops or restarts the server takes
one of its own, from `running()`.
"""

import itertools
import os
import pwd
import select
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from tests.support.servers import free_ports, one_for_all, require

PASSWORD = "s3cret-of-the-tests"


def _programs():
    """Debian keeps the server's programs off PATH."""
    found = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
    require(found, "PostgreSQL is not installed. On Debian: apt-get install postgresql")
    return Path(found).resolve().parent


class Postgres:
    def __init__(self, folder):
        self._programs, self._folder, self._numbers = _programs(), folder, itertools.count()
        self.port = free_ports(1)[0]
        self._account = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        (folder / "password").write_text(PASSWORD)
        (folder / "password").chmod(0o644)
        self._call("initdb", "-N", "-Uwavetrail", "-Ascram-sha-256", "--pwfile=password", "-EUTF8", "--no-locale")

    def _call(self, program, *arguments):
        command = [self._programs / program, "-D", "data", *arguments]
        result = subprocess.run(command, cwd=self._folder, capture_output=True, text=True, **self._account)
        log = self._folder / "log"
        assert result.returncode == 0, result.stderr + (log.read_text() if log.exists() else "")

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c max_connections=200"
        self._call("pg_ctl", "start", "--log=log", "-o", options)

    def stop(self, mode="immediate"):
        """`immediate` is a crash, which the next start has to recover from. `fast` is an orderly shutdown."""
        if (self._folder / "data/postmaster.pid").exists():
            self._call("pg_ctl", "stop", f"--mode={mode}")

    def restart(self, mode="immediate"):
        self.stop(mode)
        self.start()

    def url(self, database="postgres"):
        return f"postgresql://wavetrail:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def database(self):
        name = f"runs{next(self._numbers)}"
        sql(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)


def sql(url, statement, *parameters):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description else None


@contextmanager
def running():
    # Not under pytest's folders, which the server's account may not enter.
    with tempfile.TemporaryDirectory(prefix="wavetrail-postgres-") as folder:
        server = Postgres(Path(folder))
        try:
            server.start()
            yield server
        finally:
            server.stop()


shared = one_for_all(running)


class Relay:
    """Stands between a store and its server, to count requests and to lose an answer."""

    def __init__(self, url):
        self._port = urlsplit(url).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{self._port}/", f":{self._listener.getsockname()[1]}/")
        self.requests = 0
        self.lose_answer_to = None
        """The next request with these bytes in it is carried out, and then its connection is cut."""

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._carry, args=self._listener.accept()[:1], daemon=True).start()

    def _carry(self, client):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self._port)) as server:
            while data := (source := select.select([client, server], [], [])[0][0]).recv(2**16):
                self.requests += source is client
                (server if source is client else client).sendall(data)
                if source is client and self.lose_answer_to and self.lose_answer_to in data:
                    self.lose_answer_to = None
                    server.recv(2**16)
                    return
