"""Where Wavetrail's own provider sends spans, by `configure(otlp=)` and the standard variables."""

from __future__ import annotations

import os
from dataclasses import dataclass
from urllib.parse import urlsplit

from wavetrail import settings
from wavetrail.errors import WavetrailError

_ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
_TRACES_ENDPOINT = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
_GRPC_PORT, _HTTP_PORT = 4317, 4318


@dataclass(frozen=True, slots=True)
class Destination:
    url: str
    grpc: bool


def destination() -> Destination | None:
    """Where the settings and the standard variables say to export, if anywhere."""
    otlp = settings.current().otlp
    exact, base = endpoint_variables()
    if otlp is False or _is_true(os.environ.get("OTEL_SDK_DISABLED", "")):
        return None
    if not otlp and (not (exact or base) or os.environ.get("OTEL_TRACES_EXPORTER", "").strip().lower() == "none"):
        return None
    protocol = otlp_option("PROTOCOL").lower()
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
        plain = url.hostname in ("localhost", "127.0.0.1", "::1") or _is_true(otlp_option("INSECURE"))
        url = url._replace(scheme="http" if plain else "https")
    path = url.path.rstrip("/")
    # With no protocol named, go by what the address looks like: gRPC has its own port, and no scheme or path.
    grpc = protocol == "grpc" if protocol else port == _GRPC_PORT or (bare and not path and port != _HTTP_PORT)
    if not grpc and add_path and not path.endswith("/v1/traces"):
        url = url._replace(path=f"{path}/v1/traces")
    return Destination(url.geturl(), grpc)


def endpoint_variables() -> tuple[str | None, str | None]:
    """The exact address for traces, and the base address for all signals."""
    return os.environ.get(_TRACES_ENDPOINT), os.environ.get(_ENDPOINT)


def otlp_option(name: str) -> str:
    """The value of `OTEL_EXPORTER_OTLP_TRACES_{name}`, or else of `OTEL_EXPORTER_OTLP_{name}`."""
    variable = os.environ.get
    return (variable(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or variable(f"OTEL_EXPORTER_OTLP_{name}", "")).strip()


def _is_true(text: str) -> bool:
    return text.strip().lower() == "true"
