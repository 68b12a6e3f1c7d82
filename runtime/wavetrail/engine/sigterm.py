"""SIGTERM: end every live run as cancelled and send its spans, then die of the signal as the process would have.

The handler is in place only while runs are going, and only if the application has none. It raises nothing, so no
node can swallow it or hang on to it, and no write is cut in half. Another thread ends the runs and keeps their
locks. A step is written down before it starts, so from then on none can, at any depth.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps these in enums, at several times their cost.
import os
import threading
from signal import SIG_BLOCK, SIG_SETMASK, SIGTERM, pthread_sigmask
from typing import TYPE_CHECKING, Any, NoReturn

from wavetrail.otel.provider import process_ending, tracer_provider

if TYPE_CHECKING:
    from wavetrail.record.recorder import Recorder

_GRACE_SECONDS = 3.0
"""The most that a dead store or backend delays the end."""

_live: set[Recorder] = set()
_dying = False
_forking = threading.local()


def watch(recorder: Recorder | None = None) -> None:
    """Handle SIGTERM while a run is going. Pass no recorder for a run that is about to begin on another thread."""
    if recorder:
        _live.add(recorder)
    _swap(_signal.SIG_DFL, _on_sigterm)
    _stay_if_dying()


def unwatch(recorder: Recorder | None = None) -> None:
    _live.discard(recorder)
    if not _live:
        _swap(_on_sigterm, _signal.SIG_DFL)
    _stay_if_dying()


def _swap(old: Any, new: Any) -> None:
    """Replace the signal's handler, if this is the main thread. One that stays with no runs just ends the process."""
    if _signal.getsignal(SIGTERM) is old and threading.get_ident() == threading.main_thread().ident:
        _signal.signal(SIGTERM, new)


def _stay_if_dying() -> None:
    """Block this thread once SIGTERM has come, since the signal would have killed the application by now."""
    if _dying:
        threading.Event().wait()


def _on_sigterm(*_: object) -> None:
    global _dying
    if _signal.getsignal(SIGTERM) is not _on_sigterm:  # The application's own, set during a run, is passing it on.
        return
    _dying = True
    _signal.signal(SIGTERM, _signal.SIG_DFL)  # A second signal kills at once.
    if not _live:
        _die()
    timer = threading.Timer(_GRACE_SECONDS, _die)
    try:
        timer.start()  # It is no daemon, so the interpreter cannot exit first.
        threading.Thread(target=_end_runs, name="wavetrail-sigterm", daemon=True).start()
    except RuntimeError:  # No more threads can be had. The runs show as crashed, and resume all the same.
        _die()


def _end_runs() -> None:
    try:
        for recorder in list(_live):
            recorder.halt()
        process_ending()
        if flush := getattr(tracer_provider(), "force_flush", None):
            flush()
    finally:
        _die()


def _die() -> NoReturn:
    os.kill(os.getpid(), SIGTERM)
    os._exit(128 + SIGTERM)  # A container's first process is spared the signals that it has no handler for.


def _before_fork() -> None:
    """Hold SIGTERM back during a fork. Python drops a signal that reaches a child before the child is set up."""
    _forking.mask = pthread_sigmask(SIG_BLOCK, [SIGTERM])


def _after_fork() -> None:
    pthread_sigmask(SIG_SETMASK, _forking.mask)


def _in_child() -> None:
    """Forget the parent's runs and its handler in a forked child."""
    global _dying
    _dying = False
    _live.clear()
    unwatch()
    _after_fork()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
