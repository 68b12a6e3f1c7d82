"""Import what the command line names as `app:graph`.

This is the only place where a name becomes code. Give it only what a person typed as an argument, never anything
from a record, a URL or a request.
"""

from __future__ import annotations

import importlib
import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from wavetrail.errors import WavetrailError
from wavetrail.insight.text import listed

if TYPE_CHECKING:
    from wavetrail.engine.graph import Graph

_NAME = re.compile(r"(?P<module>.+\.py|\w+(\.\w+)*):(?P<attribute>\w+(\.\w+)*)(?P<call>\(\))?")


def load_object(name: str) -> Any:
    """What `app:thing`, `package.app:thing` or `folder/app.py:thing` holds, or what `app:make()` returns."""
    parts = _NAME.fullmatch(name)
    if parts is None:
        raise WavetrailError(
            f"{name!r} does not name an object. Write MODULE:NAME, such as app:graph or src/app.py:graph."
        )
    with _users_code(name):
        module = _import(parts["module"])
        try:
            found = attrgetter(parts["attribute"])(module)
        except AttributeError:
            raise WavetrailError(f"{parts['module']} has no `{parts['attribute']}`. {_graphs_in(module)}") from None
        return found() if parts["call"] else found


def load_graph(name: str) -> Graph:
    """The checked graph that `name` means."""
    from wavetrail.engine.graph import Graph

    found = load_object(name)
    if not isinstance(found, Graph):
        fix = f"If it returns one, write '{name}()'." if callable(found) else "Name the variable that holds the graph."
        raise WavetrailError(f"{name} is a {type(found).__name__}, not a wavetrail.Graph. {fix}")
    found.validate()
    return found


def load_graphs(names: Iterable[str]) -> dict[str, Graph]:
    """Loads the graphs, and keys each by `graph.name`, which is the name that its runs record."""
    graphs: dict[str, Graph] = {}
    for name in names:
        graph = load_graph(name)
        if graphs.setdefault(graph.name, graph) is not graph:
            raise WavetrailError(f"{name} and an earlier graph are both called {graph.name!r}. Rename one of them.")
    return graphs


def _import(where: str) -> ModuleType:
    """Imports a module or a file. As under `python`, the current folder and the file's own folder are searched."""
    file = Path(where).expanduser().resolve() if where.endswith(".py") else None
    if file and not file.is_file():
        raise WavetrailError(f"There is no file {where}. Check the path.")
    sys.path.insert(0, str(file.parent if file else Path.cwd()))
    name = file.stem if file else where
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise WavetrailError(
            f"There is no module {name!r} here or installed. Run the command in its folder, or give its file's path."
        ) from None
    if file and Path(getattr(module, "__file__", None) or "").resolve() != file:
        raise WavetrailError(f"{where} cannot be imported, because another module is called {name!r}. Rename the file.")
    return module


def _graphs_in(module: ModuleType) -> str:
    from wavetrail.engine.graph import Graph

    names = [name for name, value in vars(module).items() if isinstance(value, Graph)]
    return f"Its graphs are: {listed(names)}." if names else "Define it at the top level of the module."


@contextmanager
def _users_code(name: str) -> Iterator[None]:
    try:
        yield
    except WavetrailError:
        raise
    except SystemExit as error:
        raise WavetrailError(
            f'Loading {name} ran a program, which exited. Put that part under `if __name__ == "__main__":`.'
        ) from error
    except Exception as error:
        ours = (__file__, importlib.__file__, "<frozen importlib")
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(ours)]
        lines = [*traceback.format_list(frames), *traceback.format_exception_only(error)]
        raise WavetrailError(f"Loading {name} failed:\n{''.join(lines).rstrip()}") from error
