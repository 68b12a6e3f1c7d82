"""What each answer of an OTLP backend leads to, and the variables that shape a request."""

import gzip
import subprocess
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import grpc
import pytest
from click.testing import CliRunner
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as messages
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service

from tests.support.receivers import over_grpc
from tests.support.servers import python
from wavetrail.cli import main

TWO_RUNS = """
    import wavetrail
    from opentelemetry import trace

    wavetrail.configure()
    for _ in range(2):
        print(wavetrail.Graph().add_node("only", lambda s: None).run({}).id)
        trace.get_tracer_provider().force_flush(1500)
"""


@contextmanager
def answering(*answers):
    """A backend that gives these answers, each a status, headers and a body, and then 200. It keeps the requests."""
    requests, left = [], iter(answers)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            status, headers, body = next(left, (200, {}, b""))
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


def count(body):
    request = messages.ExportTraceServiceRequest.FromString(body)
    return sum(len(scope.spans) for group in request.resource_spans for scope in group.scope_spans)


@pytest.mark.parametrize("status", [308, 403, 422, 500])
def test_a_refused_request_is_dropped_and_counted_and_later_ones_arrive(status):
    with answering((status, {"Location": "/elsewhere"}, b"")) as (url, requests):
        result = python(TWO_RUNS, OTEL_EXPORTER_OTLP_ENDPOINT=url)

    assert [count(body) for _, body in requests] == [2, 2]
    assert result.stderr.startswith(f"2 spans were not sent: the OTLP backend refused them ({status}).")
    assert f"`wavetrail export {result.stdout.split()[0]} --otlp`" in result.stderr


def test_a_grpc_refusal_is_named_by_its_code_and_never_quoted():
    with over_grpc() as receiver:
        receiver.refusal = grpc.StatusCode.PERMISSION_DENIED
        variables = {"OTEL_EXPORTER_OTLP_PROTOCOL": "GRPC", "OTEL_EXPORTER_OTLP_HEADERS": "x-key=plum"}
        result = python(TWO_RUNS, OTEL_EXPORTER_OTLP_ENDPOINT=receiver.url, **variables)

    assert result.stderr.startswith("4 spans were not sent: the OTLP backend refused them (PERMISSION_DENIED).")
    assert "plum" not in result.stderr


def test_spans_that_a_partial_success_rejects_are_counted():
    partial = messages.ExportTraceServiceResponse(partial_success={"rejected_spans": 1}).SerializeToString()
    with answering((200, {}, partial)) as (url, requests):
        result = python(TWO_RUNS, OTEL_EXPORTER_OTLP_ENDPOINT=url)

    assert len(requests) == 2
    assert result.stderr.startswith("1 span was not sent")


def test_doctor_names_a_partial_success_as_a_problem():
    partial = messages.ExportTraceServiceResponse(partial_success={"rejected_spans": 1}).SerializeToString()
    with answering((200, {}, partial)) as (url, _):
        result = CliRunner().invoke(main, ["doctor", "--otlp", url])

    assert (result.exit_code, "dropped the span" in result.stdout) == (1, True)


def test_nothing_is_sent_before_the_time_that_the_backend_asks_for():
    with answering((429, {"Retry-After": "600"}, b"")) as (url, requests):
        result = python(TWO_RUNS, OTEL_EXPORTER_OTLP_ENDPOINT=url)

    assert len(requests) == 1
    assert result.stderr.startswith("4 spans were not sent")


def test_a_busy_answer_is_tried_again():
    with answering((503, {}, b"")) as (url, requests):
        result = python(TWO_RUNS, OTEL_EXPORTER_OTLP_ENDPOINT=url)

    assert (sum(count(body) for _, body in requests[1:]), result.stderr) == (4, "")


@pytest.mark.parametrize(("name", "decompress"), [("gzip", gzip.decompress), ("Deflate", zlib.decompress)])
def test_compression(name, decompress):
    with answering() as (url, requests):
        python(TWO_RUNS, OTEL_EXPORTER_OTLP_ENDPOINT=url, OTEL_EXPORTER_OTLP_COMPRESSION=name)

    sent = [(headers["Content-Encoding"], count(decompress(body))) for headers, body in requests]
    assert sent == [(name.lower(), 2)] * 2


def test_grpc_with_compression_and_certificates_on_both_sides():
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", "key.pem", "-out", "ca.pem"], check=True, capture_output=True)
    key, certificate, counts = Path("key.pem").resolve(), Path("ca.pem").resolve(), []

    class Traces(service.TraceServiceServicer):
        def Export(self, request, context):
            counts.append(count(request.SerializeToString()))
            return messages.ExportTraceServiceResponse()

    server = grpc.server(ThreadPoolExecutor(1))
    service.add_TraceServiceServicer_to_server(Traces(), server)
    pair = key.read_bytes(), certificate.read_bytes()
    port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair], pair[1], require_client_auth=True))
    options = {
        "ENDPOINT": f"https://127.0.0.1:{port}",
        "PROTOCOL": "grpc",
        "COMPRESSION": "gzip",
        "CERTIFICATE": certificate,
        "CLIENT_CERTIFICATE": certificate,
        "CLIENT_KEY": key,
    }
    server.start()
    try:
        result = python(TWO_RUNS, **{f"OTEL_EXPORTER_OTLP_{name}": value for name, value in options.items()})
    finally:
        server.stop(0).wait()

    assert (sum(counts), result.stderr) == (4, "")
