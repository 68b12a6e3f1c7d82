"""One OTLP request, over HTTP or gRPC, and what the backend's response means by the OTLP specification.

Headers, compression and certificates come from the standard `OTEL_EXPORTER_OTLP_*` variables, as in the SDK.
"""

from __future__ import annotations

import gzip
import logging
import math
import os
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.util.re import parse_env_headers

from wavetrail.otel.destination import Destination, otlp_option

_USER_AGENT = "wavetrail"
_GRPC_METHOD = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {"gzip": gzip.compress, "deflate": zlib.compress}

_log = logging.getLogger("wavetrail")


class Outcome(Enum):
    ACCEPTED = auto()
    UNAVAILABLE = auto()
    """The backend is down or busy. The same request may be sent again."""
    BAD_CONTENT = auto()
    """The request is too large, or holds a span that the backend cannot take. Its parts may be accepted."""
    REJECTED = auto()
    """Sending the spans again would not help."""


_OUTCOMES = {
    **dict.fromkeys(("429", "502", "503", "504"), Outcome.UNAVAILABLE),
    **dict.fromkeys(
        ("CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS"), Outcome.UNAVAILABLE
    ),
    # The Collector answers 400 to a body that is too large.
    **dict.fromkeys(("400", "413", "INVALID_ARGUMENT", "RESOURCE_EXHAUSTED"), Outcome.BAD_CONTENT),
}


class Response(NamedTuple):
    outcome: Outcome
    status: str | None = None
    """The HTTP status or the name of the gRPC code, if a request failed with one."""
    detail: str = ""
    """The error's own text. It may quote a key, so it is never shown."""
    retry_after: float = 0
    """How many seconds the backend asks to be left alone for."""
    rejected_spans: int = 0
    """How many spans of an accepted request the backend dropped."""


def connect(destination: Destination) -> _Grpc | _Http:
    """A transport for the destination. Its `post` sends one request, once, and connects if need be."""
    return _Grpc(destination.url) if destination.grpc else _Http(destination.url)


class _Http:
    def __init__(self, url: str) -> None:
        import requests

        self._url = url
        self._session: requests.Session = _provided_credentials("HTTP") or requests.Session()
        self._session.verify = otlp_option("CERTIFICATE") or self._session.verify
        if certificate := otlp_option("CLIENT_CERTIFICATE"):
            self._session.cert = (certificate, key) if (key := otlp_option("CLIENT_KEY")) else certificate
        self._headers = {"content-type": "application/x-protobuf", "user-agent": _USER_AGENT, **_headers()}
        self._compression = _compression()
        if self._compression:
            self._headers["content-encoding"] = self._compression

    def post(self, body: bytes, timeout: float) -> Response:
        if self._compression:
            body = _COMPRESSORS[self._compression](body)
        try:
            answer = self._session.post(
                self._url, body, headers=self._headers, timeout=_finite(timeout), allow_redirects=False
            )
        except OSError as error:  # All of requests' errors are of this class.
            return Response(Outcome.UNAVAILABLE, detail=str(error))
        if 200 <= answer.status_code < 300:
            return _accepted(answer.content)
        status, delay = str(answer.status_code), _seconds_until(answer.headers.get("Retry-After", ""))
        return Response(_OUTCOMES.get(status, Outcome.REJECTED), status, retry_after=delay)

    def close(self) -> None:
        self._session.close()


class _Grpc:
    def __init__(self, url: str) -> None:
        import grpc

        address = urlsplit(url)
        compression = {"gzip": grpc.Compression.Gzip, "deflate": grpc.Compression.Deflate}.get(_compression())
        options = [
            ("grpc.primary_user_agent", _USER_AGENT),
            ("grpc.max_reconnect_backoff_ms", 1000),  # By default a channel waits up to two minutes after an outage.
            ("grpc.use_local_subchannel_pool", 1),  # A forked child must not be given its parent's connection.
        ]
        if address.scheme == "http":
            self._channel = grpc.insecure_channel(address.netloc, options, compression)
        else:
            files = map(otlp_option, ("CERTIFICATE", "CLIENT_KEY", "CLIENT_CERTIFICATE"))
            credentials = _provided_credentials("GRPC") or grpc.ssl_channel_credentials(
                *(Path(file).read_bytes() if file else None for file in files)
            )
            self._channel = grpc.secure_channel(address.netloc, credentials, options, compression)
        self._export = self._channel.unary_unary(_GRPC_METHOD)
        self._metadata = tuple(_headers().items())

    def post(self, body: bytes, timeout: float) -> Response:
        import grpc
        from google.rpc.error_details_pb2 import RetryInfo

        try:
            return _accepted(self._export(body, timeout=_finite(timeout), metadata=self._metadata))
        except grpc.RpcError as error:
            status, detail = error.code().name, error.details() or ""
            if (advice := dict(error.trailing_metadata() or ()).get("google.rpc.retryinfo-bin")) is not None:
                delay = RetryInfo.FromString(advice).retry_delay.ToTimedelta().total_seconds()
                return Response(Outcome.UNAVAILABLE, status, detail, delay)
            return Response(_OUTCOMES.get(status, Outcome.REJECTED), status, detail)

    def close(self) -> None:
        self._channel.close()


def _accepted(body: bytes) -> Response:
    try:
        rejected = ExportTraceServiceResponse.FromString(body).partial_success.rejected_spans
    except DecodeError:  # Some backends answer with JSON or plain text.
        rejected = 0
    return Response(Outcome.ACCEPTED, rejected_spans=max(rejected, 0))


def _seconds_until(retry_after: str) -> float:
    """Read a `Retry-After` header, which is a number of seconds or a date."""
    if retry_after.strip().isdecimal():
        return float(retry_after)
    with suppress(ValueError):
        return max(parsedate_to_datetime(retry_after).timestamp() - time.time(), 0)
    return 0


def _finite(timeout: float) -> float | None:
    return None if math.isinf(timeout) else timeout


def _headers() -> dict[str, str]:
    logging.getLogger("opentelemetry.util.re").addFilter(_hide_header)
    return dict(parse_env_headers(otlp_option("HEADERS"), liberal=True))


def _hide_header(record: logging.LogRecord) -> bool:
    """Keep a malformed header out of the parser's warning, since a header is usually a key."""
    if isinstance(record.args, tuple) and record.args:
        record.args = ("(not shown)",) * len(record.args)
    return True


def _compression() -> str:
    name = otlp_option("COMPRESSION").lower()
    if name not in ("", "none", *_COMPRESSORS):
        _log.warning("OTEL_EXPORTER_OTLP_COMPRESSION is %r, and is ignored. Use 'gzip', 'deflate' or 'none'.", name)
    return name if name in _COMPRESSORS else ""


def _provided_credentials(protocol: str) -> Any:
    """The `requests.Session` or gRPC credentials of the plug-in that the SDK's variable names, if it names one."""
    prefix, variable = f"OTEL_PYTHON_EXPORTER_OTLP_{protocol}", os.environ.get
    if not (name := variable(f"{prefix}_TRACES_CREDENTIAL_PROVIDER") or variable(f"{prefix}_CREDENTIAL_PROVIDER")):
        return None
    for plugin in entry_points(group="opentelemetry_otlp_credential_provider", name=name):
        return plugin.load()()
    raise LookupError(f"no credential provider named {name!r} is installed")
