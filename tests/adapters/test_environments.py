"""Tests that run in another environment count in this one."""

import sys
from pathlib import Path

import pytest

from tests.support.environments import ADAPTERS, other_environment, run_in


def test_a_frameworks_files_go_to_its_environment():
    assert other_environment(ADAPTERS / "test_crewai_watching.py").name == "env-crewai"
    assert other_environment(ADAPTERS / "test_watch.py") is None


@pytest.mark.parametrize(
    ("text", "said"), [("def test(): assert 1 == 2", "1 failed"), ("import absent", "1 error"), ("", "no tests ran")]
)
def test_a_file_that_does_not_pass_there_fails_here(tmp_path, text, said):
    (path := tmp_path / "test_there.py").write_text(text)

    with pytest.raises(pytest.fail.Exception, match=said):
        run_in(Path(sys.prefix), path)


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip), ("true", pytest.fail)])
def test_a_missing_environment_skips_except_in_ci(tmp_path, monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)

    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="make environments") as caught:
        run_in(tmp_path, tmp_path / "test_there.py")
    assert caught.type is outcome.Exception
