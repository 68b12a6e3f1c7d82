"""The secrets in the process's environment. They are found once, and again only after a variable has changed."""

from __future__ import annotations

import os
from typing import Any

from wavetrail.record.masking.index import Index
from wavetrail.record.masking.names import Judge, Secrecy, is_secret
from wavetrail.record.masking.text import secrets_in

# The working folder, and the name of a test, which may quote its parameters.
_NEVER_SECRET = ("PWD", "OLDPWD", "PYTEST_CURRENT_TEST")

_latest: dict[Judge, tuple[dict[Any, Any], Index]] = {}


def secrets(judge: Judge) -> Index:
    """The environment's secrets, with `judge` telling their names. The same object until the environment changes."""
    # Comparing the dict behind os.environ takes a microsecond. Going through os.environ decodes every variable.
    variables = getattr(os.environ, "_data", os.environ)
    latest = _latest.get(judge)
    if latest is None or latest[0] != variables:
        if len(_latest) > 4:  # Each `mask=` setting has a judge of its own.
            _latest.clear()
        latest = _latest[judge] = dict(variables), _scan(judge)
    return latest[1]


def _scan(judge: Judge) -> Index:
    index = Index()
    for name, value in os.environ.copy().items():
        if name in _NEVER_SECRET:
            continue
        level = judge(name)
        if is_secret(value, level):
            index.add(value.strip(), always=level is Secrecy.ALL)
        for start, end in secrets_in(value):  # Such as the password in DATABASE_URL.
            index.add(value[start:end])
    return index
