import os

import pytest

from tests.support.chat import ChatServer, Reply

pytest.register_assert_rewrite("tests.support.clients")


@pytest.fixture
def server():
    with ChatServer(Reply("Done.", tokens=(100, 10))) as running:
        yield running


@pytest.fixture(autouse=True)
def local(monkeypatch):
    """LangSmith is off, and no proxy stands before the loopback server."""
    for name in [name for name in os.environ if name.startswith(("LANGSMITH_", "LANGCHAIN_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
