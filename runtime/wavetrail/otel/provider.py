"""Which tracer provider gets the spans: the application's, else Wavetrail's own, else none.

Wavetrail makes at most one provider of its own, because the global one can be set only once. A new
destination is swapped in behind it. The SDK and the exporters are imported only when that provider is made.
"""

from __future__ import annotations

import logging
import os
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import urlsplit

from opentelemetry import trace

from wavetrail import settings
from wavetrail.errors import WavetrailError
from wavetrail.otel.ids import Ids

if TYPE_CHECKING:
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace.export import SpanExporter

    from wavetrail.otel.exporter.processor import ExportProcessor

_ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
_TRACES_ENDPOINT = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
_GRPC_PORT, _HTTP_PORT = 4317, 4318

_log = logging.getLogger("wavetrail")


def tracer_provider() -> trace.TracerProvider | None:
    """The provider for a run that starts now, or None if its spans would go nowhere."""
    shared = trace.get_tracer_provider()
    if shared is not _own.provider and not isinstance(shared, trace.ProxyTracerProvider):
        return shared
    if _own.variables != _endpoint_variables():
        try:
            _own.refresh()
        # Neither a wrong variable, nor a first run in an exit handler, where the SDK cannot start, may fail the work.
        except (WavetrailError, RuntimeError) as error:
            _log.warning("Spans are not exported. %s", error)
    return _own.provider if _own.destination or _own.stands_in or shared is _own.provider else None


def stand_in() -> None:
    """From now on, Wavetrail's provider takes spans even with nowhere to export them, so that the record has them."""
    _own.stands_in = True


def run_ended() -> None:
    """A pool's worker is killed without notice, so its spans cannot wait for its exit."""
    if _own.processor:
        _own.processor.rest()


def process_ending() -> None:
    """Send what is left, or say what was not sent, in a process that will run no exit handlers."""
    if _own.processor:
        _own.processor.shutdown()


def install() -> None:
    """Apply the settings, and make Wavetrail's provider the global one unless there is one already."""
    shared = trace.get_tracer_provider()
    if isinstance(shared, trace.ProxyTracerProvider):
        trace.set_tracer_provider(_own.refresh(always=True))
    elif shared is _own.provider:
        _own.refresh()
    elif settings.current().otlp:
        _log.warning("configure(otlp=) has no effect: the application's tracer provider gets the spans.")


@dataclass(frozen=True, slots=True)
class Destination:
    url: str
    grpc: bool

    def exporter(self, seconds: float = 10) -> SpanExporter:
        """`seconds` is the time for one request, unless the standard variable gives another."""
        logging.getLogger("opentelemetry.util.re").addFilter(_without_the_header)
        timeout = None if _option("TIMEOUT") else seconds
        if self.grpc:
            from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

            return over_grpc.OTLPSpanExporter(self.url, timeout=timeout)
        from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

        return over_http.OTLPSpanExporter(self.url, timeout=timeout)


def _without_the_header(record: logging.LogRecord) -> bool:
    """The SDK quotes a header that it cannot read, and that is usually a key."""
    if isinstance(record.args, tuple) and record.args:
        record.args = ("(not shown)",) * len(record.args)
    return True


def destination() -> Destination | None:
    """Where the settings and the standard variables say to export, if anywhere."""
    otlp = settings.current().otlp
    exact, base = _endpoint_variables()
    if otlp is False or _is_true(os.environ.get("OTEL_SDK_DISABLED", "")):
        return None
    if not otlp and (not (exact or base) or os.environ.get("OTEL_TRACES_EXPORTER") == "none"):
        return None
    protocol = _option("PROTOCOL")
    if protocol not in ("", "grpc", "http/protobuf"):
        raise WavetrailError(f"OTEL_EXPORTER_OTLP_PROTOCOL is {protocol!r}. Use 'grpc' or 'http/protobuf'.")
    if otlp and isinstance(otlp, str):
        exact, base = None, otlp
    address = exact or base or f"http://localhost:{_GRPC_PORT if protocol == 'grpc' else _HTTP_PORT}"
    return _locate(address.strip(), protocol, add_path=not exact)


def _locate(address: str, protocol: str, *, add_path: bool) -> Destination:
    bare = "://" not in address
    try:
        url = urlsplit(f"//{address}" if bare else address)
        port = url.port
        if not url.hostname or url.scheme not in ("", "http", "https"):
            raise ValueError(address)
    except ValueError:
        # The address is left out, since it may hold a password.
        raise WavetrailError(
            f"The OTLP endpoint (otlp= or {_ENDPOINT}) is not an address. Write it as 'http://localhost:4318'."
        ) from None
    if bare:
        plain = url.hostname in ("localhost", "127.0.0.1", "::1") or _is_true(_option("INSECURE"))
        url = url._replace(scheme="http" if plain else "https")
    path = url.path.rstrip("/")
    # With no protocol named, go by what the address looks like: gRPC has its own port, and no scheme or path.
    grpc = protocol == "grpc" if protocol else port == _GRPC_PORT or (bare and not path and port != _HTTP_PORT)
    if not grpc and add_path and not path.endswith("/v1/traces"):
        url = url._replace(path=f"{path}/v1/traces")
    return Destination(url.geturl(), grpc)


def _endpoint_variables() -> tuple[str | None, str | None]:
    return os.environ.get(_TRACES_ENDPOINT), os.environ.get(_ENDPOINT)


def _option(name: str) -> str:
    variable = os.environ.get
    return (variable(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or variable(f"OTEL_EXPORTER_OTLP_{name}", "")).strip()


def _is_true(text: str) -> bool:
    return text.strip().lower() == "true"


def resource(service: str | None) -> Resource:
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource

    named = service or OTELResourceDetector().detect().attributes.get("service.name") or "wavetrail"
    return Resource.create({"service.name": named})


class _Own:
    """Wavetrail's own provider, made when first needed and kept in line with the settings."""

    def __init__(self) -> None:
        self.provider: Any = None
        self.destination: Destination | None = None
        self.variables: tuple[str | None, str | None] | None = None
        self.stands_in = False
        self.processor: ExportProcessor | None = None
        self._service: str | None = None
        self._lock = threading.Lock()

    def refresh(self, *, always: bool = False) -> Any:
        with self._lock:
            try:
                wanted, service = destination(), settings.current().service
                if self.provider is None and (wanted or always or self.stands_in):
                    self._start(service)
                if self.processor and wanted != self.destination:
                    self.processor.switch(wanted)
                    self.destination = wanted
                if self.processor and service != self._service:
                    self.processor.renamed, self._service = resource(service), service
            finally:
                # Set last, so that a run on another thread waits here instead of finding no provider.
                self.variables = _endpoint_variables()
            return self.provider

    def _start(self, service: str | None) -> None:
        from opentelemetry.sdk.trace import TracerProvider

        from wavetrail.otel.exporter.processor import ExportProcessor
        from wavetrail.otel.sampler import RecordInsideSteps

        provider = TracerProvider(resource=resource(service), id_generator=cast("Any", Ids()))
        provider.sampler = RecordInsideSteps(provider.sampler)
        provider.add_span_processor(processor := ExportProcessor())
        self.provider, self.processor, self._service = provider, processor, service


_own = _Own()
