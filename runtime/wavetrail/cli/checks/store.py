"""Which store is in use, and whether runs can be kept in it. The store is left with the runs that it had."""

from __future__ import annotations

import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from wavetrail.cli.checks import Check, Section
from wavetrail.errors import WavetrailError
from wavetrail.insight.text import count
from wavetrail.record import journal
from wavetrail.stores import DEFAULT_FOLDER, Store, Unreadable, open_store, shown
from wavetrail.stores.folder import FolderBackend

_ADDRESS = re.compile(r"password=|:.*@|^(postgres(ql)?|rediss?):|^[\w.-]+:\d+(/\w*)?$")
_UNKEPT = {
    "off": "Runs are not kept, so none can be shown, paused or resumed.",
    "memory": "Runs are lost when their process ends, and no command can read them.",
}


def examine(option: str | None) -> Section:
    variable = os.environ.get("WAVETRAIL_STORE")
    spec = option or variable or DEFAULT_FOLDER
    set_by = "--store" if option else "WAVETRAIL_STORE" if variable else "default"
    section = Section({"location": None, "set_by": set_by, "runs": None})
    if "://" not in spec and _ADDRESS.search(spec) and not os.path.isdir(spec):
        message = "This looks like an address, but would be taken for a folder. Begin it postgresql:// or redis://."
        section.checks.append(Check("problem", "store_address", message))
    elif spec in _UNKEPT:
        section.facts["location"] = spec
        section.checks.append(Check("warning", "store_unkept", _UNKEPT[spec]))
    else:
        section.facts["location"] = shown(spec)
        try:
            store = open_store(spec)
            section.facts["location"] = store.location
            statuses = Counter("unreadable" if isinstance(run, Unreadable) else run.status for run in store.summaries())
            section.facts["runs"] = dict(statuses)
            section.checks += _contents(statuses)
            section.checks += _folder(store) if isinstance(store.backend, FolderBackend) else [_try_writing(store)]
        except WavetrailError as error:
            section.checks.append(Check("problem", "store_unusable", str(error)))
    return section


def _contents(statuses: Counter[str]) -> Iterator[Check]:
    yield Check("ok", "store_readable", f"It holds {count(statuses.total(), 'run')}.")
    if crashed := statuses["crashed"]:
        message = f"{count(crashed, 'run')} crashed. See `wavetrail list --status crashed`."
        yield Check("warning", "runs_crashed", message)
    if unreadable := statuses["unreadable"]:
        message = f"{count(unreadable, 'run')} cannot be read. `wavetrail list` says why."
        yield Check("warning", "runs_unreadable", message)


def _folder(store: Store) -> Iterator[Check]:
    runs = Path(store.location, "runs")
    nearest = next(folder for folder in (runs, *runs.parents) if os.path.lexists(folder))
    if nearest == runs:
        yield _try_writing(store)
        if runs.stat().st_mode & 0o044 and runs.parent.stat().st_mode & 0o011:
            yield Check("warning", "store_exposed", "Other accounts can list its runs. Give the folder mode 700.")
    # A check must not leave a store in whichever folder it is run.
    elif os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK):
        yield Check("ok", "store_writable", "The first run will make it.")
    else:
        yield _unwritable(f"{nearest} is not a folder that this account can write to")


def _try_writing(store: Store) -> Check:
    run_id, now = f"doctor-{os.urandom(6).hex()}", time.time_ns()
    summary = {"id": run_id, "trace_id": "", "name": "wavetrail doctor", "status": "completed", "start_ns": now}
    snapshot = journal.assemble(summary | {"end_ns": now}, {"graph": {}, "input": {}, "state": {}}, [])
    try:
        owned = store.begin(run_id)
        try:
            owned.finish(snapshot)
        except OSError:
            owned.abandon()
            raise
        try:
            store.read(run_id)
        finally:
            store.delete(run_id)
    except OSError as error:
        return _unwritable(error.strerror or str(error))
    return Check("ok", "store_writable", "A test run was written, read and deleted.")


def _unwritable(why: str) -> Check:
    message = f"It cannot be written: {why}. Mend it, or name another with WAVETRAIL_STORE."
    return Check("problem", "store_unwritable", message)
