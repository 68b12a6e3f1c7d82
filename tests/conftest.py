"""Every test gets a folder, a store and settings of its own, and none of the user's telemetry variables."""

import os

import pytest

from wavetrail import settings


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(settings, "_configured", settings.Settings())
    for name in list(os.environ):
        if name.startswith("OTEL_") or name in ("WAVETRAIL_STORE", "WAVETRAIL_LOG", "WAVETRAIL_CAPTURE"):
            monkeypatch.delenv(name)
