"""The span processor of Wavetrail's own provider. It sees that a process's spans leave before the process does.

Each process has a backlog and a connection of its own. An ordinary process sends what is left as it exits. A pool's
worker is killed without notice, so it sends whenever its work comes to a rest, as does code in a late exit handler.
"""

from __future__ import annotations

import logging
import os
import sys
import threading
from time import monotonic
from typing import TYPE_CHECKING, NoReturn

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from wavetrail.errors import WavetrailError
from wavetrail.otel.exporter import masking
from wavetrail.otel.exporter.queue import EXIT_SECONDS, SpanQueue
from wavetrail.otel.exporter.sender import Sender
from wavetrail.otel.exporter.truncation import copy, fit
from wavetrail.otel.scope import is_own

if TYPE_CHECKING:
    from opentelemetry.sdk.resources import Resource

    from wavetrail.otel.provider import Destination


class ExportProcessor(SpanProcessor):
    def __init__(self) -> None:
        self.renamed: Resource | None = None
        """Takes the place of the provider's resource, which is fixed when that is made."""
        self._destination: Destination | None = None
        self._inherited: list[SpanQueue | None] = []
        self._exit = os._exit
        self._begin()
        os.register_at_fork(before=self._before_fork, after_in_parent=self._after_fork, after_in_child=self._forked)

    def _begin(self) -> None:
        """Set up what each process has of its own."""
        self._lock = threading.Lock()
        self._queue: SpanQueue | None = None
        self._mortal: bool | None = None
        """Whether the process may end with no call to `shutdown`. It is known from the first span on."""
        self._open: set[int] = set()
        self._paused: list[SpanQueue] = []
        self._allowance, self._warned = EXIT_SECONDS, False

    def switch(self, destination: Destination | None) -> None:
        """Spans that have ended belong to the earlier destination."""
        queue = SpanQueue(Sender(destination)) if destination else None
        with self._lock:
            earlier, self._queue, self._destination = self._queue, queue, destination
        _finish(earlier, EXIT_SECONDS)

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if not is_own(span):
            masking.expect(span)
        if self._mortal is None:
            self._mortal = self._watch_for_the_end()
        if self._mortal:
            self._open.add(span.get_span_context().span_id)

    def on_end(self, span: ReadableSpan) -> None:
        if span.context.trace_flags.sampled and self._destination and (queue := self._queue or self._connect()):
            span = span if is_own(span) else masking.masked(span)
            queue.put(fit(copy(span, resource=self.renamed) if self.renamed else span))
        if self._mortal:
            self._open.discard(span.context.span_id)
            if not self._open:
                self.rest()

    def rest(self) -> None:
        """A piece of work has ended. If the process may now end unannounced, send its spans."""
        if not self._mortal or (queue := self._queue) is None:
            return
        began = monotonic()
        sent = queue.flush(self._allowance)
        if sent and queue.prompt:
            self._allowance, self._warned = EXIT_SECONDS, False
            return
        # A slow backend gets one exit's worth of waiting in all, and not that much for each task.
        self._allowance = self._allowance - (monotonic() - began) if sent else 0
        if not sent and not self._warned:
            self._warned = True
            queue.report(", and this process may end before they or its later spans are")

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._queue is None or self._queue.flush(timeout_millis / 1000)

    def shutdown(self) -> None:
        with self._lock:
            queue, self._queue, self._mortal = self._queue, None, True
        if not _finish(queue, self._allowance):
            self._allowance = 0

    def _connect(self) -> SpanQueue | None:
        with self._lock:
            if self._queue is None and self._destination:
                try:
                    self._queue = SpanQueue(Sender(self._destination))
                except WavetrailError as error:  # Ending a span must not raise.
                    self._destination = None
                    logging.getLogger("wavetrail").warning("Spans are not exported. %s", error)
            return self._queue

    def _watch_for_the_end(self) -> bool | None:
        if (processes := sys.modules.get("multiprocessing")) is None:
            return False
        process = processes.current_process()
        if getattr(process, "_inheriting", False):  # A spawned child that is still importing the main module.
            return None
        if processes.parent_process():  # It may run no exit handlers.
            from multiprocessing.util import Finalize

            Finalize(None, self.shutdown, exitpriority=0)
        return bool(process.daemon)

    def _before_fork(self) -> None:
        """gRPC cannot be used in a child that was forked in the middle of a call."""
        if (queue := self._queue) and self._destination and self._destination.grpc:
            self._paused.append(queue)
            queue.pause()

    def _after_fork(self) -> None:
        if self._paused:
            self._paused.pop().resume()

    def _forked(self) -> None:
        # The parent sends its own spans. Its connection is kept from garbage collection, which would close it.
        self._inherited.append(self._queue)
        self._begin()
        if self._destination:  # A forked child customarily leaves by `os._exit`, which has no hook.
            os._exit = self._send_and_exit

    def _send_and_exit(self, status: int) -> NoReturn:
        try:
            self.shutdown()
        finally:
            self._exit(status)


def _finish(queue: SpanQueue | None, seconds: float) -> bool:
    if queue is None:
        return True
    try:
        return queue.flush(seconds)
    finally:  # Also after Ctrl-C.
        queue.close()
        queue.report()
