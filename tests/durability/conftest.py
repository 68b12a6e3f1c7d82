import importlib

import pytest


@pytest.fixture(params=["folder", "postgres", "redis"])
def store(request):
    """An empty store of each kind."""
    if request.param == "folder":
        return "store"
    return importlib.import_module(f"tests.support.{request.param}").shared().database()
