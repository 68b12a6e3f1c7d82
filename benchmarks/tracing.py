"""The three ways in which a measured process is traced: not at all, by the application's provider, or over OTLP.

A process can set its global tracer provider only once, so each way needs a process of its own.
"""

import json
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Protocol
from urllib.parse import urlsplit

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

import wavetrail


class Tracing(Protocol):
    def flush(self) -> None:
        """Return once every span that has ended is exported."""

    def take_spans(self) -> Counter[str] | None:
        """The spans exported since the last call, counted by name. None if spans go nowhere."""


def install_sdk_provider(exporter: SpanExporter) -> TracerProvider:
    """Set the global provider, as an application would."""
    provider = TracerProvider()
    # The default queue drops spans when it fills, which would reward a side for losing them.
    provider.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=1_000_000))
    trace.set_tracer_provider(provider)
    return provider


class NoExporter:
    """No provider and no endpoint, as after a plain install."""

    def flush(self) -> None:
        pass

    def take_spans(self) -> None:
        return None


class ApplicationProvider(SpanExporter):
    """The SDK's provider and batch processor, with an exporter that counts the spans and discards them."""

    def __init__(self) -> None:
        self._names: Counter[str] = Counter()
        self.provider = install_sdk_provider(self)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        self._names.update(span.name for span in spans)
        return SpanExportResult.SUCCESS

    def flush(self) -> None:
        self.provider.force_flush()

    def take_spans(self) -> Counter[str]:
        names, self._names = self._names, Counter()
        return names


@cache
def application_provider() -> ApplicationProvider:
    """This process's provider, which is installed by the first call."""
    return ApplicationProvider()


class OverOtlp:
    """Exports over OTLP/HTTP to a `receiver` at `url`. A subclass installs the provider that does it."""

    def __init__(self, url: str) -> None:
        self._url = url

    def flush(self) -> None:
        trace.get_tracer_provider().force_flush()

    def take_spans(self) -> Counter[str]:
        with closing(HTTPConnection(urlsplit(self._url).netloc)) as connection:
            connection.request("GET", "/")
            return Counter(json.load(connection.getresponse()))


class SdkOverOtlp(OverOtlp):
    """The SDK's provider, batch processor and exporter: what a Burr user sets up."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        install_sdk_provider(OTLPSpanExporter(f"{url}/v1/traces"))


class WavetrailOverOtlp(OverOtlp):
    """Wavetrail's own provider: what a Wavetrail user gets by naming an endpoint."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        wavetrail.configure(otlp=url)


@contextmanager
def receiver() -> Iterator[str]:
    """The address of an OTLP/HTTP receiver in this process. A GET takes its count of spans by name."""
    names: Counter[str] = Counter()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"  # Connections stay open, as with a real backend.

        def do_POST(self) -> None:
            request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            scopes = [scope for resource in request.resource_spans for scope in resource.scope_spans]
            names.update(span.name for scope in scopes for span in scope.spans)
            self.answer(b"")

        def do_GET(self) -> None:
            body = json.dumps(names).encode()
            names.clear()
            self.answer(body)

        def answer(self, body: bytes) -> None:
            self.send_response_only(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
