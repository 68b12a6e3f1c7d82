"""Which endpoint is in use, and whether it takes a span. With none configured, no connection is made."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast
from urllib.parse import urlsplit

from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from wavetrail.cli.checks import Check, Section
from wavetrail.cli.checks.diagnosis import diagnose, port_mistake
from wavetrail.cli.checks.variables import otlp_variable
from wavetrail.errors import WavetrailError
from wavetrail.otel.destination import Destination, destination
from wavetrail.otel.exporter.sender import Sender
from wavetrail.otel.ids import Ids
from wavetrail.otel.own_provider import resource
from wavetrail.otel.scope import SCOPE
from wavetrail.stores import without_password


def examine(*, by_option: bool) -> Section:
    set_by = "--otlp" if by_option else otlp_variable("ENDPOINT")
    section = Section({"endpoint": None, "set_by": set_by, "protocol": None, "service": None, "trace_id": None})
    try:
        found = destination()
    except WavetrailError as error:
        section.checks.append(Check("problem", "setting_invalid", str(error)))
        return section
    if found is None:
        section.checks.append(_why_none(set_by))
        return section
    section.facts |= {"endpoint": _shown(found.url), "protocol": "grpc" if found.grpc else "http/protobuf"}
    with _sdk_silenced():
        try:
            span, sender = _test_span(), Sender(found, timeout=5)
        except Exception:  # The SDK has no error of its own for a variable that it cannot use.
            message = (
                "The exporter cannot start. Check the OTEL_* variables for time-outs, "
                "limits, compression and certificates."
            )
            section.checks.append(Check("problem", "setting_invalid", message))
            return section
        section.facts["service"] = span.resource.attributes["service.name"]
        try:
            sent = not sender.send_all([span])
        finally:
            sender.close()
    suspect = port_mistake(found)
    if sent:
        trace_id = section.facts["trace_id"] = f"{cast('Any', span.context).trace_id:032x}"
        section.checks.append(Check("ok", "span_sent", f"It took a test span, in trace {trace_id}."))
        # A web page may answer 200 to anything. But a receiver that took the span has the right protocol.
        section.checks += [suspect] if suspect and suspect.level == "warning" else []
    else:
        section.checks += dict.fromkeys(filter(None, [diagnose(found, sender.last_response), suspect]))
    section.checks += exposure(found)
    return section


def exposure(found: Destination) -> list[Check]:
    url = urlsplit(found.url)
    is_local = url.hostname in ("localhost", "127.0.0.1", "::1")
    if url.scheme == "http" and not is_local and otlp_variable("HEADERS"):
        return [Check("warning", "headers_in_clear", "Headers go to another host unencrypted. Use https://.")]
    return []


def _why_none(set_by: str | None) -> Check:
    if set_by is None:
        message = "No span is sent. To see runs in Jaeger, set OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4318."
        return Check(
            "warning" if otlp_variable("HEADERS") or otlp_variable("PROTOCOL") else "ok", "no_endpoint", message
        )
    is_disabled = os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
    switch = "OTEL_SDK_DISABLED" if is_disabled else "OTEL_TRACES_EXPORTER"
    return Check("warning", "disabled", f"{set_by} is set, but {switch} turns export off. Runs are still recorded.")


def _shown(url: str) -> str:
    """A URL that is safe to print. The user name is removed too, since some services take a key in its place."""
    scheme, _, place = without_password(url).partition("://")
    return f"{scheme}://{place.rpartition('@')[2].partition('#')[0]}"


def _test_span() -> ReadableSpan:
    provider = TracerProvider(ALWAYS_ON, resource(None), shutdown_on_exit=False, id_generator=cast("Any", Ids()))
    span = provider.get_tracer(SCOPE).start_span("wavetrail doctor")
    span.end()
    return cast("ReadableSpan", span)


@contextmanager
def _sdk_silenced() -> Iterator[None]:
    """Silences the OpenTelemetry SDK's log, which would print a malformed header with its secret."""
    logger = logging.getLogger("opentelemetry")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
