"""The span processor of Wavetrail's own provider. It sees that a process's spans leave before the process does.

Each process has a queue and a connection of its own. An ordinary process sends what is left as it exits. Others may
end without notice: a pool kills its workers, and a forked child customarily leaves by `os._exit`. These send whenever
a run or an outermost span ends, and so does code in a late exit handler.
"""

from __future__ import annotations

import asyncio
import logging
import os
import sys
import threading
from time import monotonic
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor
from opentelemetry.trace import SpanContext

from wavetrail.errors import WavetrailError
from wavetrail.otel.destination import Destination
from wavetrail.otel.exporter import masking
from wavetrail.otel.exporter.encoding import SpanEncoder
from wavetrail.otel.exporter.queue import EXIT_SECONDS, SpanQueue
from wavetrail.otel.exporter.sender import Sender
from wavetrail.otel.scope import is_own
from wavetrail.process import is_forked


class ExportProcessor(SpanProcessor):
    def __init__(self, resource: Resource) -> None:
        self.destination: Destination | None = None
        self._parents_queues: list[SpanQueue | None] = []
        self._start_process(resource)
        os.register_at_fork(before=self._before_fork, after_in_parent=self._after_fork, after_in_child=self._forked)

    def _start_process(self, resource: Resource) -> None:
        """Set up what each process has of its own."""
        self._lock = threading.Lock()
        self._encoder = SpanEncoder(resource)
        self._queue: SpanQueue | None = None
        self._may_vanish: bool | None = None
        """Whether the process may end with no call to `shutdown`. It is known from the first span on."""
        self._is_pool_worker = False
        self._open_spans: set[int] = set()
        self._paused: list[SpanQueue] = []
        self._seconds_left, self._has_warned = EXIT_SECONDS, False
        self._background_lock, self._flush_is_scheduled = threading.Lock(), False

    def set_resource(self, resource: Resource) -> None:
        """Export later spans under another resource than the provider's, which is fixed when that is made."""
        self._encoder = SpanEncoder(resource)

    def switch(self, destination: Destination | None) -> None:
        """Change the destination. Spans that have ended already still go to the earlier one."""
        queue = SpanQueue(Sender(destination)) if destination else None
        with self._lock:
            earlier, self._queue, self.destination = self._queue, queue, destination
        _finish(earlier, EXIT_SECONDS)

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if not is_own(span):
            masking.hold_secrets(span)
        if self._may_vanish is None:
            self._may_vanish = self._prepare_for_exit()
        if self._may_vanish:
            self._open_spans.add(span.get_span_context().span_id)

    def on_end(self, span: ReadableSpan) -> None:
        if span.context.trace_flags.sampled and self.destination and (queue := self._queue or self._connect()):
            queue.put(self._encoder.encode(masking.masked(span)))
        if self._may_vanish:
            self._open_spans.discard(span.context.span_id)
            if not self._open_spans:
                self.work_ended()

    def export_step(
        self, name: str, span_id: str, parent: SpanContext, start_ns: int, end_ns: int, attributes: dict[str, Any]
    ) -> None:
        """Export a sampled step that never became an SDK span."""
        if queue := self._queue or self._connect():
            queue.put(self._encoder.encode_step(name, span_id, parent, start_ns, end_ns, attributes))

    def work_ended(self) -> None:
        """A run or an outermost span has ended. If the process may now end without notice, send its spans."""
        if not self._may_vanish or self._queue is None:
            return
        if self._is_pool_worker or (loop := _running_loop()) is None:
            self._flush_before_vanishing()
        elif not self._flush_is_scheduled:
            # A forked server's event loop must not wait for the backend. `asyncio.run` waits for its executor.
            self._flush_is_scheduled = True
            try:
                loop.run_in_executor(None, self._flush_in_background)
            except RuntimeError:  # The loop is closing, and has no executor any more.
                self._flush_in_background()

    def _flush_in_background(self) -> None:
        with self._background_lock:  # One flush runs and one waits, however many runs end meanwhile.
            self._flush_is_scheduled = False
            self._flush_before_vanishing()

    def _flush_before_vanishing(self) -> None:
        if (queue := self._queue) is None:
            return
        began = monotonic()
        sent = queue.flush(self._seconds_left)
        if sent and queue.is_prompt:
            self._seconds_left, self._has_warned = EXIT_SECONDS, False
            return
        # A slow backend gets one exit's worth of waiting in all, and not that much for each task.
        self._seconds_left = self._seconds_left - (monotonic() - began) if sent else 0
        if not sent and not self._has_warned:
            self._has_warned = True
            queue.report(", and this process may end before they or its later spans are")

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._queue is None or self._queue.flush(timeout_millis / 1000)

    def shutdown(self) -> None:
        with self._lock:
            queue, self._queue, self._may_vanish = self._queue, None, True
        if not _finish(queue, self._seconds_left):
            self._seconds_left = 0

    def _connect(self) -> SpanQueue | None:
        """Make a queue for a forked child, or for spans that end after `shutdown`."""
        with self._lock:
            if self._queue is None and self.destination:
                try:
                    self._queue = SpanQueue(Sender(self.destination))
                except WavetrailError as error:  # Ending a span must not raise.
                    self.destination = None
                    logging.getLogger("wavetrail").warning("Spans are not exported. %s", error)
            return self._queue

    def _prepare_for_exit(self) -> bool | None:
        """Hook into a `multiprocessing` child's exit. Gives `_may_vanish`, or None if that is not known yet."""
        if (processes := sys.modules.get("multiprocessing")) is None:
            return is_forked()
        process = processes.current_process()
        if getattr(process, "_inheriting", False):  # A spawned child that is still importing the main module.
            return None
        if processes.parent_process():  # It may run no `atexit` handlers.
            from multiprocessing.util import Finalize

            Finalize(None, self.shutdown, exitpriority=0)
        self._is_pool_worker = bool(process.daemon)
        return self._is_pool_worker or is_forked()

    def _before_fork(self) -> None:
        """Pause the export thread, because gRPC cannot be used in a child that was forked in the middle of a call."""
        if (queue := self._queue) and self.destination and self.destination.grpc:
            self._paused.append(queue)
            queue.pause()

    def _after_fork(self) -> None:
        if self._paused:
            self._paused.pop().resume()

    def _forked(self) -> None:
        # The parent sends its own spans. Its connection is kept from garbage collection, which would close it.
        self._parents_queues.append(self._queue)
        self._start_process(self._encoder.resource)


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def _finish(queue: SpanQueue | None, seconds: float) -> bool:
    """Flush a queue, close it, and report what it could not send."""
    if queue is None:
        return True
    try:
        return queue.flush(seconds)
    finally:  # Also after Ctrl-C.
        queue.close()
        queue.report()
