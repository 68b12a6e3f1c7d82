"""OTLP backends on loopback that misbehave on request: slow, busy for a while, or strict about size."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as messages
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service

from tests.support.jaeger import Receiver


@dataclass
class Backend:
    delay: float = 0
    max_bytes: int = 4 << 20
    busy_for: int = 0
    """How many requests with spans are turned away first."""
    spans: list = field(default_factory=list)
    receiver: Receiver | None = None

    def take(self, request):
        time.sleep(self.delay)
        if request.resource_spans and self.busy_for:
            self.busy_for -= 1
            return False
        self.spans += [span for group in request.resource_spans for scope in group.scope_spans for span in scope.spans]
        return True


@contextmanager
def backend(**behaviour):
    state = Backend(**behaviour)

    class OverHttp(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if len(body) > state.max_bytes:
                status = 413
            else:
                status = 200 if state.take(messages.ExportTraceServiceRequest.FromString(body)) else 503
            with suppress(ConnectionError):
                self.send_response(status)
                self.end_headers()

        def log_message(self, *_):
            pass

    class OverGrpc(service.TraceServiceServicer):
        def Export(self, request, context):
            # As the Collector refuses. With a limit of its own, Python's server at times gives no answer at all.
            if request.ByteSize() > state.max_bytes:
                context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "grpc: received message larger than max")
            if not state.take(request):
                context.abort(grpc.StatusCode.UNAVAILABLE, "busy")
            return messages.ExportTraceServiceResponse()

    rpc = grpc.server(ThreadPoolExecutor(4), options=[("grpc.max_receive_message_length", -1)])
    service.add_TraceServiceServicer_to_server(OverGrpc(), rpc)
    port = rpc.add_insecure_port("127.0.0.1:0")
    rpc.start()
    with ThreadingHTTPServer(("127.0.0.1", 0), OverHttp) as http:
        threading.Thread(target=http.serve_forever, args=[0.02], daemon=True).start()
        state.receiver = Receiver(f"http://127.0.0.1:{port}", f"http://127.0.0.1:{http.server_port}")
        try:
            yield state
        finally:
            http.shutdown()
            rpc.stop(None).wait()
