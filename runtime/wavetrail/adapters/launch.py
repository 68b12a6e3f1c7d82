"""What `wavetrail run` sets up in the program's process, and in each Python process that the program starts.

Every part waits for the program to import what it concerns, so a process that runs no workflow loads no framework, no
OpenTelemetry and hardly any of Wavetrail. Each process notes the runs that it begins in one file, for the first
process to list when it ends.
"""

from __future__ import annotations

import atexit
import os
import sys
from contextlib import suppress
from functools import partial
from types import ModuleType

from wrapt import register_post_import_hook

from wavetrail.adapters.frameworks import FRAMEWORKS, Framework

_NOTES, _FIRST_PROCESS = "WAVETRAIL_RUN_NOTES", "WAVETRAIL_RUN_PID"
_environment = dict(os.environ)  # The program may change its own.


def variables(notes: str) -> dict[str, str]:
    """What the program that replaces this process needs in its environment. `notes` is an empty file."""
    return {_NOTES: notes, _FIRST_PROCESS: str(os.getpid())}


def start() -> None:
    """Arrange to watch each framework once the program imports it, and to list the runs at exit."""
    for framework in FRAMEWORKS:
        register_post_import_hook(partial(_instrument, framework), framework.module)
    register_post_import_hook("wavetrail.otel.proxy_tracer:install", "opentelemetry.trace")
    register_post_import_hook(lambda provider: provider.stand_in(), "wavetrail.otel.provider")
    register_post_import_hook(lambda writer: writer.listeners.append(_note), "wavetrail.stores.writer")
    atexit.register(_report)  # The first to be registered runs last, after the program's own exit handlers.


def take_notes() -> list[tuple[str, str]]:
    """Read the id and the store of each run that was noted, oldest first, and delete the file of notes."""
    with open(_environment[_NOTES], "rb") as file:
        words = os.fsdecode(file.read()).split("\0")
    os.unlink(_environment[_NOTES])
    return list(zip(words[0::2], words[1::2], strict=False))


def _report() -> None:
    """List the runs from a new process. Imports here could find the program's modules, and reset Ctrl-C's status."""
    if _environment.get(_FIRST_PROCESS) != str(os.getpid()):
        return
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):  # The program may have closed it, or put anything there.
            stream.flush()
    with suppress(OSError, KeyboardInterrupt):  # The program has ended, and nothing may now look like its failure.
        command = [sys.executable, "-P", "-m", "wavetrail", "report"]
        os.waitpid(os.posix_spawn(sys.executable, command, _environment), 0)


def _note(run_id: str, store: str) -> None:
    with suppress(OSError):  # A process may outlive the first one, and so the file.
        file = os.open(_environment.get(_NOTES, ""), os.O_WRONLY | os.O_APPEND)
        try:
            os.write(file, os.fsencode(f"{run_id}\0{store}\0"))
        finally:
            os.close(file)


def _instrument(framework: Framework, _: ModuleType) -> None:
    if framework.submodule not in sys.modules:  # `workflows` may well be the program's own module.
        return
    try:
        from wavetrail.adapters.registry import instrument_all

        instrument_all(framework)
    except Exception as error:  # This runs inside the program's own import statement.
        from wavetrail.otel.logs import logger

        logger.warning(
            "The %s adapter cannot start, so its workflows run unrecorded. %s: %s",
            framework.name,
            type(error).__name__,
            error,
        )
