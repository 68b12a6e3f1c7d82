"""Send finished spans through the SDK's OTLP exporters, in requests that the backend takes.

An exporter returns only success or failure, and logs the reason. What it logs during one of our requests is kept
here as the `problem` and not printed, so that an outage ends in one line. The application's exporters log as ever.
"""

from __future__ import annotations

import logging
import random
import re
import sys
from collections import deque
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING

from opentelemetry import context
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult

from wavetrail.errors import WavetrailError
from wavetrail.otel.exporter.truncation import Fitted, fit

if TYPE_CHECKING:
    from wavetrail.otel.provider import Destination

REQUEST_SPANS = 1024
REQUEST_BYTES = 2_000_000  # Well below the 4 MiB at which gRPC refuses a request.

_REGROW_AFTER = 100  # Requests taken in a row, before larger ones are tried again.
_EXPORTER_MODULES = [
    f"opentelemetry.exporter.otlp.{name}"
    for name in ("proto.grpc.exporter", "proto.http.trace_exporter", "common.http")
]
_TOO_LARGE = "larger than max"
_REFUSAL = re.compile(rf"{_TOO_LARGE}|code: (400|413)|INVALID_ARGUMENT|Failed to encode")

_complaints: ContextVar[list[str] | None] = ContextVar("wavetrail_export_complaints", default=None)


def send(spans: Iterable[ReadableSpan], destination: Destination) -> int:
    """Send spans now, and return how many were not sent. It stops at the first sign that the backend is down."""
    sender = Sender(destination, timeout=5)
    try:
        return sender.send_all(spans)
    finally:
        sender.close()


class Sender:
    """One connection to a backend, for one thread at a time. It learns how large a request may be."""

    def __init__(self, destination: Destination, timeout: float = 10) -> None:
        try:
            self._exporter = destination.exporter(timeout)
        except Exception as error:
            raise WavetrailError(f"An OTEL_EXPORTER_OTLP_* variable is wrong: {error}") from error
        self.problem = ""
        """What the exporter said of the last request, if that failed."""
        self._limit = REQUEST_BYTES
        self._streak = 0
        for name in _EXPORTER_MODULES:
            if _overhear not in (filters := logging.getLogger(name).filters):
                filters.insert(0, _overhear)  # Ahead of the SDK's filter, which hides a repeated message.
            # They draw their back-off from `random`, even for a request that succeeds, which shifts a seeded sequence.
            if getattr(sys.modules.get(name), "random", None) is random:
                vars(sys.modules[name])["random"] = random.SystemRandom()

    def send_all(self, spans: Iterable[ReadableSpan]) -> int:
        waiting = deque(map(fit, spans))
        unsent = 0
        while waiting:
            request = self.take(waiting)
            if self.deliver(request):
                continue
            if not self.refused():
                return unsent + len(request) + len(waiting)
            if smaller := self.shrink(request):
                waiting.extendleft(reversed(smaller))
            else:
                unsent += 1
        return unsent

    def take(self, waiting: deque[Fitted]) -> list[Fitted]:
        """Remove one request's worth of spans, and at least one, from the front."""
        request = [waiting.popleft()]
        room = self._limit - request[0].size
        while waiting and len(request) < REQUEST_SPANS and (room := room - waiting[0].size) >= 0:
            request.append(waiting.popleft())
        return request

    def deliver(self, request: Sequence[Fitted]) -> bool:
        taken, self.problem = self._export([fitted.span for fitted in request])
        self._streak = self._streak + 1 if taken else 0
        if self._streak == _REGROW_AFTER:
            self._limit, self._streak = min(2 * self._limit, REQUEST_BYTES), 0
        return taken

    def refused(self) -> bool:
        """Whether the last request failed for what it held, and not because the backend is down or busy."""
        # With logging switched off there is no reason to read, and the empty request alone decides.
        return (not self.problem or bool(_REFUSAL.search(self.problem))) and self._export([])[0]

    def shrink(self, request: list[Fitted]) -> list[Fitted]:
        """What to queue again after a refusal. That is nothing for a lone span that cannot be cut further."""
        size = sum(fitted.size for fitted in request)
        if len(request) > 1:
            self._limit = size // 2
            return request
        smaller = fit(request[0].span, size // 2)
        return [smaller] if smaller.size < size else []

    def close(self) -> None:
        self._exporter.shutdown()

    def _export(self, spans: Sequence[ReadableSpan]) -> tuple[bool, str]:
        heard: list[str] = []
        listening = _complaints.set(heard)
        # An instrumented HTTP or gRPC client would otherwise make a span of each request, without end.
        suppressed = context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        try:
            if self._exporter.export(spans) is SpanExportResult.SUCCESS:
                return True, ""
        except (UnicodeError, TypeError) as error:
            heard.append(f"Failed to encode: {error}")
        except Exception as error:
            heard.append(str(error))
        finally:
            context.detach(suppressed)
            _complaints.reset(listening)
        return False, " ".join(dict.fromkeys(heard[:1] + heard[-1:]))


def _overhear(record: logging.LogRecord) -> bool:
    if (heard := _complaints.get()) is None:
        return True
    message = record.getMessage()
    if _TOO_LARGE in message:  # The gRPC exporter would go on offering the same request until its time was up.
        raise OverflowError(message)
    heard.append(message)
    return False
