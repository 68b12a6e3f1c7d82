import os

import pytest

from wavetrail.adapters.langchain import calls
from wavetrail.adapters.langgraph.guard import guard


@pytest.fixture(autouse=True)
def faultless(monkeypatch, request):
    """LangSmith is off, and a fault that the adapter would only log fails the test."""
    for name in [name for name in os.environ if name.startswith(("LANGSMITH_", "LANGCHAIN_"))]:
        monkeypatch.delenv(name)
    if "expects_fault" in request.fixturenames:
        yield
        return
    faults = []
    monkeypatch.setattr(type(guard), "__exit__", lambda self, cls, error, frames: error and faults.append(error))
    yield
    if faults:
        raise faults[0]


@pytest.fixture
def expects_fault(monkeypatch):
    monkeypatch.setattr(guard, "_logged", False)
    monkeypatch.setattr(calls.guard, "_logged", False)
