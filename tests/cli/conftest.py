import pytest
from click.testing import CliRunner

from wavetrail.cli import main


@pytest.fixture
def wavetrail():
    """Runs the command in this process, and checks its exit code."""

    def invoke(*arguments, code=0):
        result = CliRunner().invoke(main, [str(word) for word in arguments], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return invoke
