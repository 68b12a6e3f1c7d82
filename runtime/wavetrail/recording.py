"""Start recording a run: make its `Recorder`, with the store and the sinks that the settings ask for."""

from __future__ import annotations

import os
import time
from pathlib import Path

from wrapt import register_post_import_hook

from wavetrail import settings
from wavetrail.otel import logs, metrics
from wavetrail.otel.spans import SpanSink
from wavetrail.record.active import masker_below_step
from wavetrail.record.calls import CallOptions
from wavetrail.record.events import RunStarted
from wavetrail.record.recorder import Recorder
from wavetrail.record.scalars import clean
from wavetrail.sessions import Session, current_session
from wavetrail.stores import Journal
from wavetrail.stores.writer import writer_for

# Any step may call a LangChain model. The adapter is loaded only once the program itself has imported LangChain.
register_post_import_hook("wavetrail.adapters.langchain.callbacks:register", "langchain_core.tracers.context")


def start_recording(run: RunStarted, store: str | Path | None = None, owned: Journal | None = None) -> Recorder:
    """Begin a run's record. `owned` is its journal, if the caller has claimed that in the store already."""
    options, run_id, start_ns = settings.current(), run.id or os.urandom(6).hex(), time.time_ns()
    store, name, with_values = store or options.store, clean(run.name), options.capture != "keys"
    masker = masker_below_step(options.mask)  # A node may hand its secrets to a run that it starts, under any name.
    # Only the record can tell a repeated request from a new one, so a run with an id of its own relies on it too.
    is_watched = run.source != "wavetrail"
    is_relied_on = not is_watched and (store is not None or run.id is not None)
    writer = writer_for(run_id, store, owned, is_watched=is_watched, is_relied_on=is_relied_on)
    log = logs.event_log(options.log)
    spans = SpanSink(name, run_id, start_ns, masker, run.earlier, with_values=with_values)
    sinks = [
        spans if spans.are_sent else None,
        metrics.sink_for(name, run.source, start_ns, spans.span, run.earlier),
        None if log is None else logs.LogSink(log, options.log, run_id, spans.trace_id, with_values=with_values),
    ]
    keeps_session = bool(run.session or (run.earlier and run.earlier.record.get("session")))
    if session := current_session.get():
        keeps_session |= session.is_named
        run = _in_session(run, session)
        session.add_run(run_id)
    calls = CallOptions.of(options, keeps_session=keeps_session)
    return Recorder(
        run, run_id, start_ns, masker, spans, writer, [*filter(None, sinks)], logs_values=with_values, calls=calls
    )


def _in_session(run: RunStarted, session: Session) -> RunStarted:
    """A run with the id, the user and the tags of the `session` block around it. Its own tags win."""
    session_id = session.id if session.is_named else run.session or session.id
    return run._replace(session=session_id, user=session.user or run.user, tags={**session.tags, **(run.tags or {})})
