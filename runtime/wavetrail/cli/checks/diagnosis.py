"""Why an endpoint did not take a span.

The response's status gives the cause. If there was no answer, the same host and port are asked what they
speak, with no header and no span.
"""

from __future__ import annotations

import os
import re
import socket
import ssl
from contextlib import suppress
from urllib.parse import urlsplit

from wavetrail.cli.checks import Check
from wavetrail.cli.checks.variables import otlp_variable
from wavetrail.otel.destination import Destination
from wavetrail.otel.exporter.transport import Response

_SECONDS = 2.0
_UNANSWERED = ("UNAVAILABLE", "DEADLINE_EXCEEDED", "UNKNOWN", "INTERNAL", "CANCELLED")
_SETTINGS_FRAME = b"\x04"  # The fourth byte of what an HTTP/2 server sends first.
_NOT_OTLP = {
    16686: "Jaeger's web page",
    16685: "Jaeger's query API",
    14268: "Jaeger's Thrift receiver",
    14250: "Jaeger's own gRPC receiver",
    6831: "the Jaeger agent",
    9411: "Zipkin",
}

_GRPC_WITH_HTTP = Check(
    "problem",
    "grpc_port_with_http",
    "This is a gRPC port, but spans go over HTTP. Use the HTTP port, usually 4318, or set "
    "OTEL_EXPORTER_OTLP_PROTOCOL=grpc.",
)
_HTTP_WITH_GRPC = Check(
    "problem",
    "http_port_with_grpc",
    "This is an HTTP port, but spans go over gRPC. Use the gRPC port, usually 4317, or set "
    "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf.",
)


def port_mistake(destination: Destination) -> Check | None:
    """The mistake that the endpoint's port number suggests, if any, found without connecting."""
    port = urlsplit(destination.url).port
    if port in _NOT_OTLP:
        message = f"Port {port} usually belongs to {_NOT_OTLP[port]}. OTLP is on 4318 (HTTP) and 4317 (gRPC)."
        return Check("warning", "not_an_otlp_port", message)
    return {(4317, False): _GRPC_WITH_HTTP, (4318, True): _HTTP_WITH_GRPC}.get((port or 0, destination.grpc))


def diagnose(destination: Destination, response: Response) -> Check:
    status = response.status
    if response.rejected_spans:
        return Check("problem", "rejected", "The endpoint took the request, but dropped the span. See its log.")
    if status in ("401", "403", "UNAUTHENTICATED", "PERMISSION_DENIED"):
        name = otlp_variable("HEADERS")
        fix = f"Check the key in {name}." if name else "Give its key in OTEL_EXPORTER_OTLP_HEADERS."
        return Check("problem", "unauthorized", f"The endpoint refused the credentials ({status}). {fix}")
    if status in ("404", "405"):
        message = (
            f"The endpoint has no OTLP receiver at this path ({status}). It is usually /v1/traces, which is added "
            "to OTEL_EXPORTER_OTLP_ENDPOINT, but not to OTEL_EXPORTER_OTLP_TRACES_ENDPOINT."
        )
        return Check("problem", "wrong_path", message)
    if mismatch := _probe(destination):
        return mismatch
    if re.search("CERTIFICATE_VERIFY_FAILED|Hostname Verification|not in peer certificate", response.detail):
        # Over HTTP, `requests` puts these before the exporter's own setting.
        bundles = [name for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE") if os.environ.get(name)]
        fix = "Name its authority's file in OTEL_EXPORTER_OTLP_CERTIFICATE."
        if bundles and not destination.grpc:
            fix = f"Add its authority to the file in {bundles[0]}, which overrides OTEL_EXPORTER_OTLP_CERTIFICATE."
        message = f"The endpoint's certificate is not trusted for this host. {fix}"
        return Check("problem", "certificate_untrusted", message)
    if status and status not in _UNANSWERED:
        message = f"The endpoint answered {status}. Check that it receives OTLP traces, and see its log."
        return Check("problem", "rejected", message)
    message = "The endpoint takes connections, but did not take the span in time. See its log, and any proxy's."
    return Check("problem", "no_answer", message)


def _probe(destination: Destination) -> Check | None:
    url = urlsplit(destination.url)
    secure = url.scheme == "https"
    address = url.hostname or "", url.port or (443 if secure or destination.grpc else 80)
    try:
        answer = _first_bytes(address)
        has_tls = _has_tls(address)
    except (socket.gaierror, UnicodeError):
        message = "The host's name is not known here. A container's name is known only inside its network."
        return Check("problem", "unknown_host", message)
    except ConnectionRefusedError:
        message = (
            f"Nothing listens on port {address[1]}. Start Jaeger or the Collector, and publish that port. "
            "Inside a container, localhost is the container itself."
        )
        return Check("problem", "refused", message)
    except OSError:
        return Check("problem", "unreachable", "The host cannot be reached. Check its address, and any firewall.")
    if has_tls:
        return None if secure else Check("problem", "tls_required", "The endpoint needs TLS. Begin it with https://.")
    speaks_http, speaks_grpc = answer.startswith(b"HTTP/"), answer[3:4] == _SETTINGS_FRAME
    if secure and (speaks_http or speaks_grpc):
        return Check("problem", "tls_not_offered", "The endpoint has no TLS. Begin it with http://.")
    if destination.grpc:
        return _HTTP_WITH_GRPC if speaks_http else None
    return _GRPC_WITH_HTTP if speaks_grpc else None


def _first_bytes(address: tuple[str, int]) -> bytes:
    with socket.create_connection(address, _SECONDS) as connection, suppress(OSError):
        connection.sendall(b"OPTIONS / HTTP/1.0\r\nUser-Agent: wavetrail-doctor\r\n\r\n")
        return connection.recv(16)
    return b""


def _has_tls(address: tuple[str, int]) -> bool:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # Nothing is sent after the handshake.
    context.set_alpn_protocols(["h2", "http/1.1"])
    with socket.create_connection(address, _SECONDS) as connection, suppress(OSError):
        context.wrap_socket(connection, server_hostname=address[0]).close()
        return True
    return False
