"""Delete old runs, on request or as `keep_days` says.

Whatever its age, a run stays if it is running or waits to be resumed, or if a fork that can still be resumed descends
from it: resuming a fork reads its parent. A run that cannot be read stays too, since its age is unknown.
"""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Final, NamedTuple

from wavetrail import settings
from wavetrail.errors import RecordError
from wavetrail.stores import Store, Unreadable, open_absolute, stored_snapshot

if TYPE_CHECKING:
    from wavetrail.record.models import Summary

_OVER: Final = ("completed", "stopped")
_SECONDS_BETWEEN: Final = 3600

_due: dict[str, float] = {}


class Pruned(NamedTuple):
    deleted: list[Summary]
    spared: list[Summary]
    """The runs that were old enough to delete, but are still needed."""


def prune(
    store: Store, before: float, *, chosen: Callable[[Summary], bool] = lambda run: True, dry_run: bool = False
) -> Pruned:
    """Delete the chosen runs in which nothing has happened since `before`, in seconds since the epoch."""
    runs = {run.id: run for run in store.summaries() if not isinstance(run, Unreadable)}
    old = {run.id: run for run in runs.values() if chosen(run) and _last_active_ns(store, run) < before * 1e9}
    needed: set[str] = set()

    def spare_ancestors(run: Summary) -> None:
        while run.parent_id in runs and run.parent_id not in needed:
            run = runs[run.parent_id]
            needed.add(run.id)

    for run in runs.values():
        if _in_use(run) or (run.can_resume and run.id not in old):
            spare_ancestors(run)
    pruned = Pruned([], [])
    for run in old.values():  # Newest first, so a fork's fate is known before its parent's.
        if not _in_use(run) and run.id not in needed and (dry_run or _delete(store, run)):
            pruned.deleted.append(run)
        elif store.revision(run.id) is not None:
            pruned.spared.append(run)
            if run.can_resume:
                spare_ancestors(run)
    return pruned


def _in_use(run: Summary) -> bool:
    """Whether a run is running or awaits an answer. One that was imported or only watched never gets its answer."""
    return run.status == "running" or (run.status == "paused" and run.can_resume)


def _last_active_ns(store: Store, run: Summary) -> float:
    """When a run ended. A crashed run has no end, so the time of its last step counts."""
    if run.status != "crashed":
        return run.end_ns or run.start_ns
    try:
        steps, latest = list(stored_snapshot(store, run.id).steps), run.start_ns
    except RecordError:
        return float("inf")
    for step in steps:
        latest = max(latest, step.end_ns or step.start_ns)
        steps += step.steps
    return latest


def _delete(store: Store, run: Summary) -> bool:
    """Delete a run. False if it has been resumed, or deleted, since it was listed."""
    try:
        if run.status not in _OVER:
            now = store.summary(run.id)
            if isinstance(now, Unreadable) or (now.status, now.end_ns) != (run.status, run.end_ns):
                return False
        store.delete(run.id)
    except RecordError:
        return False
    except OSError as error:
        raise RecordError(
            f"Run {run.id} in {store.location} cannot be deleted: {error.strerror or error}. Mend it, and prune again."
        ) from None
    return True


def apply_keep_days(store: str) -> None:
    """Prune the store of this name if that is due, on a thread, so that no run waits. Called as each run ends."""
    days, now = settings.current().keep_days, time.monotonic()
    if days is not None and now >= _due.get(store, now):
        _due[store] = now + _SECONDS_BETWEEN
        # Not a daemon, or short programs would never get as far as deleting. None can start as Python exits.
        with suppress(RuntimeError):
            threading.Thread(target=_prune_or_warn, args=[store, days], name="wavetrail-prune", daemon=False).start()


def _prune_or_warn(store: str, days: float) -> None:
    try:
        prune(open_absolute(store), time.time() - days * 86400)
    except RecordError as error:
        logging.getLogger("wavetrail").warning("keep_days could not be applied. %s", error)
