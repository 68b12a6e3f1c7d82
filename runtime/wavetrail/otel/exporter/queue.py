"""The spans that wait for one destination, and the thread that sends them.

Every span put here is either taken by the backend or counted as unsent, and the memory that they hold is bounded.
A run that outpaces a prompt backend is held back. One that outpaces a slow or dead backend is not: its oldest spans
are dropped. The SDK's batch processor can neither hold a run back, nor count what it drops, nor stop waiting.
"""

from __future__ import annotations

import logging
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from time import monotonic, thread_time
from typing import Final

from wavetrail.otel.exporter.encoding import EncodedSpan
from wavetrail.otel.exporter.sender import Sender
from wavetrail.otel.exporter.transport import Outcome

EXIT_SECONDS: Final = 2.3  # Leaves room for the interpreter's own exit within three seconds.

_OBJECT_BYTES = 120  # What a span takes in memory beyond its encoded bytes.
_SEND_BYTES = 1_000_000  # With this much queued, a request leaves at once.
_HOLD_BYTES = 8_000_000  # With this much, a run waits for a prompt backend.
_DROP_BYTES = 64_000_000  # With this much, the oldest spans are dropped.

_GATHER_SECONDS = 0.5  # Also the pause after a failure.
_PROMPT_SECONDS = 0.4  # A backend that answers within this is worth waiting for...
_OVERDUE_SECONDS = 1.0  # ...until a request has been out for this long.
_TRIAL_SECONDS, _TRIAL_EVERY = 0.5, 15.0
_REPORT_SECONDS = 600.0  # Losses are reported after this long, since a server may never exit.
_LONGEST_RETRY_AFTER = 3600.0
_NAMED_RUNS = 10

_log = logging.getLogger("wavetrail")


class UnsentSpans:
    """A count of spans, and the first few runs that they belong to."""

    def __init__(self) -> None:
        self.count = 0
        self.since = 0.0
        self._runs: dict[str, None] = {}

    def add(self, spans: Sequence[EncodedSpan], count: int | None = None) -> None:
        """Count lost spans. With `count`, that many of `spans` were lost, and it is not known which."""
        self.since = self.since or monotonic()
        self.count += len(spans) if count is None else count
        for span in spans:
            if span.run_id and len(self._runs) <= _NAMED_RUNS:
                self._runs[span.run_id] = None

    def report(self, cause: str) -> None:
        if not self.count:
            return
        runs, fix = [*self._runs], ""
        if len(runs) == 1:
            fix = f" Send the stored run with `wavetrail export {runs[0]} --otlp`."
        elif runs:
            more = " and later ones in `wavetrail list`" if len(runs) > _NAMED_RUNS else ""
            fix = f" Send each stored run with `wavetrail export RUN --otlp`: {', '.join(runs[:_NAMED_RUNS])}{more}."
        spans = "1 span was" if self.count == 1 else f"{self.count} spans were"
        _log.warning("%s not sent: %s. `wavetrail doctor` checks the endpoint.%s", spans, cause, fix)


class SpanQueue:
    """Takes spans from any thread, and sends them from a thread of its own."""

    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self._lock = threading.RLock()
        """Guards all that follows."""
        self._changed = threading.Condition(self._lock)
        self._waiting: deque[EncodedSpan] = deque()
        self._request: list[EncodedSpan] = []
        self._bytes = 0
        self._unsent = UnsentSpans()
        self._reported: EncodedSpan | None = None
        self._failures = 0
        """Requests in a row that found the backend down."""
        self._answered = self._closed = False
        self._refusal: str | None = None
        """How the backend last refused spans for good."""
        self.is_prompt = False
        """Whether the backend took the last request quickly."""
        self._retry_at = 0.0
        """No request leaves before this time, which the backend asked for."""
        self._sent_at = 0.0
        self._next_trial = self._trial_ends = 0.0
        self._flushing = self._pauses = 0
        with suppress(RuntimeError):  # An interpreter that is exiting starts no threads. The spans count as unsent.
            threading.Thread(target=self._work, name="wavetrail-export", daemon=True).start()

    def put(self, span: EncodedSpan) -> None:
        with self._lock:
            self._waiting.append(span)
            before = self._bytes
            after = self._bytes = before + len(span.data) + _OBJECT_BYTES
            if not before or before < _SEND_BYTES <= after:
                self._changed.notify_all()
            if after > _HOLD_BYTES:
                self._make_room()

    def flush(self, seconds: float) -> bool:
        """Wait until nothing is left to send. Only a backend that stays prompt is waited for beyond `seconds`."""
        deadline = monotonic() + seconds
        with self._changed:
            failures = self._failures
            self._flushing += 1
            self._changed.notify_all()
            try:
                while self._bytes and self._failures <= failures:
                    if (left := max(deadline - monotonic(), self._patience())) <= 0:
                        break
                    self._changed.wait(left)
            finally:
                self._flushing -= 1
            return not self._bytes

    def pause(self) -> None:
        """Start no request until `resume`, and let the one that is out finish unless it is overdue."""
        with self._changed:
            self._pauses += 1
            if not self._failures:
                self._changed.wait_for(lambda: not self._request, self._sent_at + _OVERDUE_SECONDS - monotonic())

    def resume(self) -> None:
        with self._changed:
            self._pauses -= 1
            self._changed.notify_all()

    def report(self, remark: str = "") -> None:
        """Say in one line what has not been sent so far, unless no span has come since that was last said."""
        with self._changed:
            newest = next(reversed(self._waiting or self._request), None)
            if newest is self._reported and not self._unsent.count:
                return
            self._reported = newest
            unsent, self._unsent = self._unsent, UnsentSpans()
            unsent.add([*self._request, *self._waiting])
        unsent.report(self._cause() + remark)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _cause(self) -> str:
        if self._failures:
            return "the OTLP backend is down or does not take them"
        if self._refusal:
            return f"the OTLP backend refused them ({self._refusal})"
        return "the OTLP backend did not keep up" if self._answered else "the OTLP backend did not answer"

    def _patience(self) -> float:
        """How many more seconds the backend is worth waiting for. A backend that is not prompt gets none."""
        if not self.is_prompt:
            return 0
        return self._sent_at + _OVERDUE_SECONDS - monotonic() if self._request else _OVERDUE_SECONDS

    def _make_room(self) -> None:
        """Hold the caller back while a prompt backend catches up, and then drop what exceeds the bound."""
        if self._bytes > _DROP_BYTES and self._answered and not self._failures and monotonic() > self._next_trial:
            # Many busy threads can starve the sender, so that a backend only looks slow. Time it once without them.
            self._trial_ends, self._next_trial = monotonic() + _TRIAL_SECONDS, monotonic() + _TRIAL_EVERY
        while self._bytes > _HOLD_BYTES and not self._closed:
            if (left := max(self._patience(), self._trial_ends - monotonic())) <= 0:
                break
            self._changed.wait(left)
        while self._bytes > _DROP_BYTES and self._waiting:
            self._unsent.add(dropped := [self._waiting.popleft()])
            self._bytes -= _weight(dropped)

    def _work(self) -> None:
        while request := self._next_request():
            began, computed = monotonic(), thread_time()
            response, again, lost = self._sender.deliver(request)
            waited = monotonic() - began - (thread_time() - computed)
            is_accepted = response.outcome is Outcome.ACCEPTED
            with self._changed:
                self._request = []
                self._waiting.extendleft(reversed(again))
                self._bytes += _weight(again) - _weight(request)
                self._failures = self._failures + 1 if response.outcome is Outcome.UNAVAILABLE else 0
                self._retry_at = monotonic() + min(response.retry_after, _LONGEST_RETRY_AFTER)
                self._answered |= is_accepted
                self.is_prompt = is_accepted and waited < _PROMPT_SECONDS
                if self.is_prompt:
                    self._next_trial = 0
                if lost:
                    self._refusal = response.status or "partial success"
                    self._unsent.add(request, lost)
                self._changed.notify_all()
            self._report_old_losses()
        self._sender.close()

    def _next_request(self) -> list[EncodedSpan]:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._waiting)
            self._changed.wait_for(
                lambda: self._closed or (not self._failures and (self._flushing or self._bytes >= _SEND_BYTES)),
                _GATHER_SECONDS,
            )
            self._changed.wait_for(lambda: self._closed, self._retry_at - monotonic())
            self._changed.wait_for(lambda: self._closed or not self._pauses)
            if not self._closed:
                self._request, self._sent_at = self._sender.take(self._waiting), monotonic()
            return self._request

    def _report_old_losses(self) -> None:
        with self._changed:
            if not self._unsent.count or monotonic() - self._unsent.since < _REPORT_SECONDS:
                return
            unsent, self._unsent = self._unsent, UnsentSpans()
        unsent.report(self._cause())


def _weight(spans: Sequence[EncodedSpan]) -> int:
    return sum([len(span.data) for span in spans]) + len(spans) * _OBJECT_BYTES
