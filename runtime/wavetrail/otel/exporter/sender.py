"""Send encoded spans in requests that the backend takes: retry when it is busy, and split what it finds too large."""

from __future__ import annotations

import logging
import random
import time
from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from opentelemetry import context
from opentelemetry.sdk.trace import ReadableSpan

from wavetrail.errors import WavetrailError
from wavetrail.otel.destination import Destination, otlp_option
from wavetrail.otel.exporter.encoding import EncodedSpan, SpanEncoder, encode_request
from wavetrail.otel.exporter.transport import Outcome, Response, connect

REQUEST_SPANS = 1024
REQUEST_BYTES = 2_000_000  # Well below the 4 MiB at which gRPC refuses a request.

_REGROW_AFTER = 100  # Requests accepted in a row, before larger ones are tried again.

_jitter = random.SystemRandom()  # Drawing from `random` itself would shift the application's seeded sequence.


def send(spans: Iterable[ReadableSpan], destination: Destination) -> int:
    """Send spans now, and return how many were not sent. It stops at the first sign that the backend is down."""
    sender = Sender(destination, timeout=5)
    try:
        return sender.send_all(spans)
    finally:
        sender.close()


class Delivery(NamedTuple):
    """What became of one request's spans."""

    response: Response
    again: Sequence[EncodedSpan] = ()
    """The spans to send again."""
    lost: int = 0
    """How many spans the backend will never have."""


class Sender:
    """One connection to a backend, for one thread at a time. It learns how large a request may be."""

    def __init__(self, destination: Destination, timeout: float = 10) -> None:
        """`timeout` is the time for one request and its retries, unless the standard variable gives another."""
        try:
            self._transport = connect(destination)
        except Exception as error:
            raise WavetrailError(f"An OTEL_EXPORTER_OTLP_* variable is wrong: {error}") from error
        self._timeout = _timeout(default=timeout)
        self.last_response = Response(Outcome.ACCEPTED)
        self._limit = REQUEST_BYTES
        self._streak = 0

    def send_all(self, spans: Iterable[ReadableSpan]) -> int:
        """Encode and send spans, and return how many were not sent."""
        waiting: deque[EncodedSpan] = deque()
        encoder, unsent = None, 0
        for span in spans:
            if encoder is None or encoder.resource is not span.resource:
                encoder = SpanEncoder(span.resource)
            waiting.append(encoder.encode(span))
        while waiting:
            response, again, lost = self.deliver(self.take(waiting))
            waiting.extendleft(reversed(again))
            unsent += lost
            if response.outcome is Outcome.UNAVAILABLE:
                break
        return unsent + len(waiting)

    def take(self, waiting: deque[EncodedSpan]) -> list[EncodedSpan]:
        """Remove one request's worth of spans, and at least one, from the front of `waiting`."""
        request = [waiting.popleft()]
        room = self._limit - len(request[0].data)
        for _ in range(min(len(waiting), REQUEST_SPANS - 1)):
            if (room := room - len(waiting[0].data)) < 0:
                break
            request.append(waiting.popleft())
        return request

    def deliver(self, request: list[EncodedSpan]) -> Delivery:
        """Send one request. It raises nothing, whatever the backend does."""
        response = self.last_response = self._post(encode_request(request))
        self._streak = self._streak + 1 if response.outcome is Outcome.ACCEPTED else 0
        if self._streak == _REGROW_AFTER:
            self._limit, self._streak = min(2 * self._limit, REQUEST_BYTES), 0
        if response.outcome is Outcome.ACCEPTED:
            return Delivery(response, lost=min(response.rejected_spans, len(request)))
        if response.outcome is Outcome.BAD_CONTENT:
            # Splitting helps only if the spans were the cause, which an empty request shows.
            if (probe := self._post(b"")).outcome is Outcome.ACCEPTED:
                smaller = self._shrink(request)
                return Delivery(response, smaller, len(request) - len(smaller))
            response = probe
        if response.outcome is Outcome.UNAVAILABLE:
            return Delivery(response, again=request)
        return Delivery(response, lost=len(request))

    def close(self) -> None:
        self._transport.close()

    def _shrink(self, request: list[EncodedSpan]) -> list[EncodedSpan]:
        """What to send again in smaller requests. That is nothing for a lone span that cannot be cut further."""
        size = sum(len(span.data) for span in request)
        if len(request) > 1:
            self._limit = size // 2
            return request
        smaller = request[0].truncated(size // 2)
        return [smaller] if len(smaller.data) < size else []

    def _post(self, body: bytes) -> Response:
        """Post a body. While the backend is unavailable and there is time, try again after 1, 2, 4… seconds."""
        deadline, backoff = time.monotonic() + self._timeout, 1
        while True:
            response = self._post_once(body, max(deadline - time.monotonic(), 0.001))
            if response.outcome is not Outcome.UNAVAILABLE:
                return response
            delay = response.retry_after or backoff * _jitter.uniform(0.8, 1.2)
            if time.monotonic() + delay >= deadline:
                return response
            time.sleep(delay)
            backoff = min(2 * backoff, 32)

    def _post_once(self, body: bytes, timeout: float) -> Response:
        # An instrumented HTTP or gRPC client would otherwise make a span of each request, without end.
        suppressed = context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        try:
            return self._transport.post(body, timeout)
        except Exception as error:  # Such as a header that the client refuses. The export thread must live on.
            return Response(Outcome.UNAVAILABLE, detail=str(error))
        finally:
            context.detach(suppressed)


def _timeout(default: float) -> float:
    text = otlp_option("TIMEOUT")
    try:
        seconds = float(text or default)
    except ValueError:
        seconds = 0
    if seconds > 0:
        return seconds
    logging.getLogger("wavetrail").warning("OTEL_EXPORTER_OTLP_TIMEOUT is %r, and is ignored. Give seconds.", text)
    return default
