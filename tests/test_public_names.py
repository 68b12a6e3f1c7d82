"""The names that `import wavetrail` gives."""

import ast
from importlib import import_module
from pathlib import Path

import pytest

import wavetrail


def test_the_public_names_are_these():
    assert sorted(wavetrail.__all__) == [
        "END",
        "Event",
        "Graph",
        "GraphError",
        "Limit",
        "ModelChoice",
        "Plateau",
        "Repeating",
        "Replace",
        "Retry",
        "Run",
        "RunFailed",
        "RunStopped",
        "Similar",
        "Threshold",
        "Unchanged",
        "WavetrailError",
        "ask",
        "configure",
        "current",
        "instrument",
        "laps",
        "load",
        "log_ids",
        "node",
        "runs",
        "session",
        "workflow",
    ]
    assert set(wavetrail.__all__) <= set(dir(wavetrail))


def test_an_editor_sees_the_same_names_as_python():
    source = ast.parse(Path(wavetrail.__file__).read_text(encoding="utf-8"))
    [typed] = [statement for statement in source.body if isinstance(statement, ast.If)]
    seen = {
        alias.asname: getattr(import_module(line.module), alias.name) for line in typed.body for alias in line.names
    }

    assert seen == {name: getattr(wavetrail, name) for name in wavetrail.__all__}


def test_a_misspelt_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="has no attribute 'Grahp'"):
        _ = wavetrail.Grahp
