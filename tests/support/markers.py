"""A pytest plugin that marks tests by what they need, and adds `--quick`, which leaves the marked ones out.

A marker follows from a test's fixtures and parameters. A test that starts a server in its own body has none unless it
is given one, so under `--quick` the function that would start the server skips the test instead.
"""

import re

import pytest

MARKERS = {
    "server": "needs PostgreSQL, Redis, Temporal, Jaeger, a dashboard process or a package index",
    "browser": "needs Chromium",
    "environment": "runs in another virtual environment, which `make environments` installs",
}
_BY_FIXTURE = {"browser": "browser", "jaeger": "server", "server": "server", "database": "server"}
_STORE_PARAMETERS = ("store", "address", "server")
_STORE_SERVER = re.compile("postgres|redis")

is_quick = False


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Leave out marked tests, and try fewer seeds.")


def pytest_configure(config):
    global is_quick
    is_quick = config.getoption("quick")
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")


@pytest.hookimpl(tryfirst=True)  # Before `-m` chooses by marker.
def pytest_collection_modifyitems(config, items):
    for item in items:
        for marker in _needs(item):
            item.add_marker(marker)
    if is_quick:
        left_out = {item for item in items if any(map(item.get_closest_marker, MARKERS))}
        config.hook.pytest_deselected(items=[*left_out])
        items[:] = [item for item in items if item not in left_out]


def _needs(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    for name in getattr(item, "fixturenames", ()):
        if name in parameters:
            if name in _STORE_PARAMETERS and _STORE_SERVER.search(str(parameters[name])):
                yield "server"
        elif name in _BY_FIXTURE:
            yield _BY_FIXTURE[name]


def skip_if_quick():
    """Called by whatever starts a server or a browser."""
    if is_quick:
        pytest.skip("It needs a server or a browser, which --quick leaves out.")


def seeds(every_seed, *, quick):
    """The seeds of a property test: all of them, or under `--quick` only the first `quick`."""
    return every_seed[:quick] if is_quick else every_seed
