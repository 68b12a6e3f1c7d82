"""Run the tests of a framework that cannot be installed beside the rest in an environment of its own.

Each tests/adapters/environments/NAME.txt makes one, .tools/env-NAME, for the files tests/adapters/test_NAME*.py.
From any other interpreter, such a file is never imported: it is one test, which runs pytest on it over there.
"""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.servers import ROOT, environment, unavailable

ADAPTERS = ROOT / "tests" / "adapters"


def other_environment(path):
    """The environment that a test file needs, unless this is it."""
    for requirements in (ADAPTERS / "environments").glob("*.txt"):
        if path.parent == ADAPTERS and path.name.startswith(f"test_{requirements.stem}"):
            home = ROOT / ".tools" / f"env-{requirements.stem}"
            return None if Path(sys.prefix).resolve() == home.resolve() else home
    return None


def python_in(home):
    python = home / "bin" / "python"
    if not python.exists():
        unavailable(f"The environment {home.name} is not installed. Run `make environments`.")
    return python


def run_in(home, path):
    python = python_in(home)
    command = [python, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", path]
    result = subprocess.run(command, cwd=ROOT, env=environment(), capture_output=True, text=True)
    if result.returncode != 0:
        pytest.fail(f"In {home.name}:\n{result.stdout}{result.stderr}", pytrace=False)


class OtherEnvironmentFile(pytest.File):
    def collect(self):
        home = other_environment(self.path)
        item = Delegated.from_parent(self, name=f"in_{home.name}")
        item.add_marker("environment")
        yield item


class Delegated(pytest.Item):
    def runtest(self):
        run_in(other_environment(self.path), self.path)

    def reportinfo(self):
        return self.path, 0, self.name

    def repr_failure(self, excinfo, style=None):
        return str(excinfo.value) if excinfo.errisinstance(pytest.fail.Exception) else super().repr_failure(excinfo)
