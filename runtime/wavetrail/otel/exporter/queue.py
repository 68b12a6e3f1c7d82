"""The spans that wait for one destination, and the thread that sends them.

Every span put here is either taken by the backend or counted as unsent, and the memory that they hold is bounded.
A run that outpaces a prompt backend is held back. One that outpaces a slow or dead backend is not: its oldest spans
are dropped. The SDK's batch processor can neither hold a run back, nor count what it drops, nor stop waiting.
"""

from __future__ import annotations

import logging
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from time import monotonic, thread_time
from typing import Final

from wavetrail.otel.exporter.sender import Sender
from wavetrail.otel.exporter.truncation import Fitted

EXIT_SECONDS: Final = 2.3  # Leaves room for the interpreter's own exit within three seconds.

_OBJECT_BYTES = 2_000  # What a span takes in memory beyond its values.
_SEND_BYTES = 2_000_000
_HOLD_BYTES = 8_000_000
_DROP_BYTES = 64_000_000

_GATHER_SECONDS = 0.5  # Also the pause after a failure.
_PROMPT_SECONDS = 0.4  # A backend that answers within this is worth waiting for...
_OVERDUE_SECONDS = 1.0  # ...until a request has been out for this long.
_TRIAL_SECONDS, _TRIAL_EVERY = 0.5, 15.0
_REPORT_SECONDS = 600.0  # A server may never exit.
_NAMED_RUNS = 10

_log = logging.getLogger("wavetrail")


class Unsent:
    """A count of spans, and the first few runs that they belong to."""

    def __init__(self) -> None:
        self.count = 0
        self.since = 0.0
        self._runs: dict[str, None] = {}

    def add(self, spans: Iterable[Fitted]) -> None:
        for span, _ in spans:
            self.since = self.since or monotonic()
            self.count += 1
            if len(self._runs) <= _NAMED_RUNS and (run := (span.attributes or {}).get("wavetrail.run.id")):
                self._runs[str(run)] = None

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
    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self._changed = threading.Condition()
        """Guards all that follows."""
        self._waiting: deque[Fitted] = deque()
        self._request: list[Fitted] = []
        self._bytes = 0
        self._unsent = Unsent()
        self._reported: Fitted | None = None
        self._failures = 0
        """Requests in a row that found the backend down."""
        self._answered = self._refused = self._closed = False
        self.prompt = False
        self._sent_at = 0.0
        self._next_trial = self._trial_ends = 0.0
        self._flushing = self._pauses = 0
        with suppress(RuntimeError):  # An interpreter that is exiting starts no threads. The spans count as unsent.
            threading.Thread(target=self._work, name="wavetrail-export", daemon=True).start()

    def put(self, fitted: Fitted) -> None:
        with self._changed:
            self._waiting.append(fitted)
            before = self._bytes
            self._bytes += fitted.size + _OBJECT_BYTES
            if not before or before < _SEND_BYTES <= self._bytes:
                self._changed.notify_all()
            if self._bytes > _HOLD_BYTES:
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
            unsent, self._unsent = self._unsent, Unsent()
            unsent.add(chain(self._request, self._waiting))
        unsent.report(self._cause() + remark)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _cause(self) -> str:
        if self._failures:
            return "the OTLP backend is down or does not take them"
        if self._refused:
            return "the OTLP backend refused them"
        return "the OTLP backend did not keep up" if self._answered else "the OTLP backend did not answer"

    def _patience(self) -> float:
        """For how much longer the backend is worth waiting for."""
        if not self.prompt:
            return 0
        return self._sent_at + _OVERDUE_SECONDS - monotonic() if self._request else _OVERDUE_SECONDS

    def _make_room(self) -> None:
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
            taken = self._sender.deliver(request)
            waited = monotonic() - began - (thread_time() - computed)
            refused = not taken and self._sender.refused()
            again = [] if taken else self._sender.shrink(request) if refused else request
            with self._changed:
                self._request = []
                self._waiting.extendleft(reversed(again))
                self._bytes += _weight(again) - _weight(request)
                self._failures = 0 if taken or refused else self._failures + 1
                self._answered |= taken
                self.prompt = taken and waited < _PROMPT_SECONDS
                if self.prompt:
                    self._next_trial = 0
                if refused and not again:
                    self._refused = True
                    self._unsent.add(request)
                self._changed.notify_all()
            self._report_old_losses()
        self._sender.close()

    def _next_request(self) -> list[Fitted]:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._waiting)
            self._changed.wait_for(
                lambda: self._closed or (not self._failures and (self._flushing or self._bytes >= _SEND_BYTES)),
                _GATHER_SECONDS,
            )
            self._changed.wait_for(lambda: self._closed or not self._pauses)
            if not self._closed:
                self._request, self._sent_at = self._sender.take(self._waiting), monotonic()
            return self._request

    def _report_old_losses(self) -> None:
        with self._changed:
            if not self._unsent.count or monotonic() - self._unsent.since < _REPORT_SECONDS:
                return
            unsent, self._unsent = self._unsent, Unsent()
        unsent.report(self._cause())


def _weight(spans: list[Fitted]) -> int:
    return sum(fitted.size for fitted in spans) + len(spans) * _OBJECT_BYTES
