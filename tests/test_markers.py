"""Tests are marked by what they need, and `--quick` starts no server."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.servers import ROOT, environment

SAMPLE = """
import pytest
from tests.support import redis
from tests.support.markers import seeds

@pytest.fixture
def url():
    return redis.shared().database()

def hidden():
    return redis.shared()

def test_by_fixture(url): pass
def test_in_body(): redis.shared()
def test_through_a_helper(): hidden()

@pytest.mark.parametrize("store", ["folder", "postgres"])
def test_by_parameter(store): pass

@pytest.mark.parametrize("seed", seeds(range(3), quick=1))
def test_seeded(seed): pass
"""


@pytest.mark.parametrize(
    ("options", "summary"),
    [
        (["--quick"], "2 passed, 1 skipped, 3 deselected"),
        (["--collect-only", "-m", "server"], "3/8 tests collected"),
    ],
    ids=["quick", "by marker"],
)
def test_what_needs_a_server_is_told_from_what_does_not(options, summary):
    Path("test_sample.py").write_text(SAMPLE)
    variables = environment(PYTEST_DISABLE_PLUGIN_AUTOLOAD=1, PYTHONPATH=ROOT)

    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.support.markers", *options]
    result = subprocess.run(command, env=variables, capture_output=True, text=True)

    assert summary in result.stdout
