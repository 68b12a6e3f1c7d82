"""Which tracer provider gets the spans: the application's, else Wavetrail's own, else none.

Wavetrail makes at most one provider of its own, because the global one can be set only once. A new destination is
swapped in behind it. The SDK and the exporter are imported only when that provider is made.
"""

from __future__ import annotations

import logging
import threading
from typing import TYPE_CHECKING

from opentelemetry import trace

from wavetrail import settings
from wavetrail.errors import WavetrailError
from wavetrail.otel.destination import destination, endpoint_variables

if TYPE_CHECKING:
    from wavetrail.otel.exporter.processor import ExportProcessor
    from wavetrail.otel.own_provider import OwnProvider

_log = logging.getLogger("wavetrail")


def tracer_provider() -> trace.TracerProvider | None:
    """The provider for a run that starts now, or None if its spans would go nowhere."""
    shared = trace.get_tracer_provider()
    if shared is not _own.provider and not isinstance(shared, trace.ProxyTracerProvider):
        return shared
    if _own.variables != endpoint_variables():
        try:
            _own.refresh()
        # Neither a wrong variable, nor a first run in an exit handler, where the SDK cannot start, may fail the work.
        except (WavetrailError, ValueError, RuntimeError) as error:
            _log.warning("Spans are not exported. %s", error)
    own = _own.provider
    return own if own and (own.exporter.destination or _own.stands_in or shared is own) else None


def step_exporter(provider: trace.TracerProvider | None) -> ExportProcessor | None:
    """Wavetrail's exporter, if steps under `provider` can go straight to it without becoming SDK spans."""
    own = _own.provider
    return own.exporter if own and provider is own and own.steps_can_bypass_sdk else None


def stand_in() -> None:
    """From now on, Wavetrail's provider takes spans even with nowhere to export them, so that the record has them."""
    _own.stands_in = True


def run_ended() -> None:
    """Send a run's spans now if this process may end without notice, as a pool's worker or a forked child does."""
    if _own.provider:
        _own.provider.exporter.work_ended()


def process_ending() -> None:
    """Send what is left, or say what was not sent, in a process that will run no exit handlers."""
    if _own.provider:
        _own.provider.exporter.shutdown()


def install() -> None:
    """Apply the settings, and make Wavetrail's provider the global one unless there is one already."""
    shared = trace.get_tracer_provider()
    if isinstance(shared, trace.ProxyTracerProvider):
        _own.refresh(always=True)
        assert _own.provider is not None
        trace.set_tracer_provider(_own.provider)
    elif shared is _own.provider:
        _own.refresh()
    elif settings.current().otlp:
        _log.warning("configure(otlp=) has no effect: the application's tracer provider gets the spans.")


class _Own:
    """Holds Wavetrail's own provider, which is made when first needed and kept in line with the settings."""

    def __init__(self) -> None:
        self.provider: OwnProvider | None = None
        self.variables: tuple[str | None, str | None] | None = None
        """The endpoint variables, as they were at the last refresh."""
        self.stands_in = False
        self._service: str | None = None
        self._lock = threading.Lock()

    def refresh(self, *, always: bool = False) -> None:
        """Apply the settings. With `always`, make the provider even if its spans would go nowhere."""
        with self._lock:
            try:
                wanted, service = destination(), settings.current().service
                if not (self.provider or wanted or always or self.stands_in):
                    return
                from wavetrail.otel.own_provider import OwnProvider, resource

                if self.provider is None:
                    self.provider = OwnProvider(service)
                elif service != self._service:
                    self.provider.exporter.set_resource(resource(service))
                self._service = service
                if wanted != self.provider.exporter.destination:
                    self.provider.exporter.switch(wanted)
            finally:
                # Set last, so that a run on another thread waits here instead of finding no provider.
                self.variables = endpoint_variables()


_own = _Own()
