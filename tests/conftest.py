"""Every test gets a folder, a store and settings of its own, and none of the user's telemetry variables."""

import os

import pytest

from tests.support.environments import OtherEnvironmentFile, other_environment
from tests.support.servers import shared_servers
from tests.support.spans import collected
from wavetrail import settings

# CrewAI reads these as it is imported, and would otherwise report to its makers. Child processes inherit them.
os.environ.update(CREWAI_DISABLE_TELEMETRY="true", CREWAI_TRACING_ENABLED="false")
# Hundreds of tests start Python, and without cached bytecode each would spend most of its time compiling.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_pycollect_makemodule(module_path, parent):
    return OtherEnvironmentFile.from_parent(parent, path=module_path) if other_environment(module_path) else None


def pytest_sessionfinish():
    shared_servers.close()  # Not left to the exit: pytest-xdist kills a worker that is slow to exit.


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(tmp_path / "crewai"))
    monkeypatch.setattr(settings, "_configured", settings.Settings())
    for name in list(os.environ):
        if name.startswith(("OTEL_", "WAVETRAIL_MASK", "WAVETRAIL_STORE", "WAVETRAIL_LOG", "WAVETRAIL_CAPTURE")):
            monkeypatch.delenv(name)


@pytest.fixture
def spans():
    """The application has a tracer provider, as it does once it has instrumented a client."""
    with collected() as found:
        yield found
