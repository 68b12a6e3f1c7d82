"""OTLP receivers on loopback that keep what they are sent, headers included."""

import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as messages
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service


@dataclass
class Received:
    url: str = ""
    refusal: object = None
    """An HTTP status, or a `grpc.StatusCode`, to answer with. The answer then quotes the request's headers."""
    paths: list = field(default_factory=list)
    headers: dict = field(default_factory=dict)
    resource: dict = field(default_factory=dict)
    spans: list = field(default_factory=list)

    def take(self, request):
        for group in request.resource_spans:
            self.resource |= {each.key: each.value.string_value for each in group.resource.attributes}
            self.spans += [span for scope in group.scope_spans for span in scope.spans]

    @property
    def names(self):
        return [span.name for span in self.spans]


@contextmanager
def over_http(certificate=None):
    """`certificate` is a PEM file with its key, for TLS."""
    received = Received()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received.paths.append(self.path)
            received.headers |= {name.lower(): value for name, value in self.headers.items()}
            if received.refusal:
                self.send_response(received.refusal, str(received.headers))
            else:
                received.take(messages.ExportTraceServiceRequest.FromString(body))
                self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *parts):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # Some tests speak another protocol to it.
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        received.url = f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}"
        try:
            yield received
        finally:
            server.shutdown()


@contextmanager
def over_grpc():
    received = Received()

    class Traces(service.TraceServiceServicer):
        def Export(self, request, context):
            received.headers |= dict(context.invocation_metadata())
            if received.refusal:
                context.abort(received.refusal, str(received.headers))
            received.take(request)
            return messages.ExportTraceServiceResponse()

    with ThreadPoolExecutor(1) as threads:
        server = grpc.server(threads)
        service.add_TraceServiceServicer_to_server(Traces(), server)
        received.url = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        try:
            yield received
        finally:
            server.stop(0).wait()


RECEIVERS = {"http/protobuf": over_http, "grpc": over_grpc}
