"""A pytest plugin that marks tests by what they need, and adds `--quick`, which leaves the marked ones out.

A test is marked if it, or one of its fixtures, names something that starts a server or a browser, or if a parameter
chooses a server as its store. One that reaches a server in some other way has no marker unless it is given one, so
under `--quick` the function that would start the server skips the test instead.
"""

import inspect
import re

import pytest

MARKERS = {
    "server": "needs PostgreSQL, Redis, Temporal, Jaeger, a dashboard process or a package index",
    "browser": "needs Chromium",
    "environment": "runs in another virtual environment, which `make environments` installs",
}
_STARTERS = {
    "tests.support.browser.chromium": "browser",
    "tests.support.browser.dashboard": "server",
    "tests.support.jaeger._serve": "server",
    "tests.support.postgres": "server",
    "tests.support.postgres.running": "server",
    "tests.support.redis": "server",
    "tests.support.redis.running": "server",
    "tests.support.servers.shared": "server",  # The `shared` of any server, imported by name.
    "tests.support.temporal.workers": "server",
}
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
    if not isinstance(item, pytest.Function):
        return
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    if any(_STORE_SERVER.search(str(parameters[name])) for name in _STORE_PARAMETERS if name in parameters):
        yield "server"
    fixtures = [found[-1].func for name, found in item._fixtureinfo.name2fixturedefs.items() if name not in parameters]
    for function in map(inspect.unwrap, [item.function, *fixtures]):
        for name in function.__code__.co_names:
            if marker := _STARTERS.get(_full_name(function.__globals__.get(name))):
                yield marker


def _full_name(thing):
    if callable(thing):
        return f"{getattr(thing, '__module__', '')}.{getattr(thing, '__name__', '')}"
    return thing.__name__ if inspect.ismodule(thing) else None


def skip_if_quick():
    """Called by whatever starts a server or a browser."""
    if is_quick:
        pytest.skip("It needs a server or a browser, which --quick leaves out.")


def seeds(every_seed, *, quick):
    """The seeds of a property test: all of them, or under `--quick` only the first `quick`."""
    return every_seed[:quick] if is_quick else every_seed
