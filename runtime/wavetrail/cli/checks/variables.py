"""Mistakes that show in the environment alone. Only variables' names are repeated, never their text."""

from __future__ import annotations

import difflib
import math
import os
import re
from collections.abc import Iterator

from opentelemetry import environment_variables as api_variables
from opentelemetry.sdk import environment_variables as sdk_variables

from wavetrail import settings
from wavetrail.cli.checks import Check, Section
from wavetrail.errors import WavetrailError
from wavetrail.otel.attributes import MAX_DIFF_BYTES

_OWN = ("WAVETRAIL_STORE", "WAVETRAIL_LOG", "WAVETRAIL_CAPTURE")
_SAMPLERS = [f"{base}{rule}" for base in ("", "parentbased_") for rule in ("always_on", "always_off", "traceidratio")]
_HEADER = re.compile(r"\s*[\w!#$%&'*+.^`|~-]+\s*=[ !#-:<-\[\]-~]*", re.ASCII)


def otlp_variable(option: str) -> str | None:
    """The name of the variable that decides an exporter's option, if one is set."""
    names = f"OTEL_EXPORTER_OTLP_TRACES_{option}", f"OTEL_EXPORTER_OTLP_{option}"
    return next((name for name in names if os.environ.get(name)), None)


def examine() -> Section:
    names = sorted(name for name, text in os.environ.items() if text and name.startswith(("OTEL_", "WAVETRAIL_")))
    checks = [*_own(), *_misnamed(names), *_headers(), *_certificates(), *_sampler(), *_limits()]
    return Section({"variables": names}, checks)


def _own() -> Iterator[Check]:
    try:
        settings.current()
    except WavetrailError as error:
        yield Check("problem", "setting_invalid", str(error))


def _misnamed(names: list[str]) -> Iterator[Check]:
    known = [*_OWN, *(name for name in (*vars(api_variables), *vars(sdk_variables)) if name.startswith("OTEL_"))]
    for name in names:
        if name.startswith("OTEL_EXPORTER_JAEGER_"):
            message = f"{name} is not read. Jaeger takes OTLP: set OTEL_EXPORTER_OTLP_ENDPOINT."
            yield Check("warning", "variable_unread", message)
        elif name not in known and (meant := difflib.get_close_matches(name, known, n=1, cutoff=0.85)):
            yield Check("warning", "variable_misspelt", f"{name} is not read. Did you mean {meant[0]}?")


def _headers() -> Iterator[Check]:
    if name := otlp_variable("HEADERS"):
        for position, header in enumerate(os.environ[name].split(","), 1):
            if header.strip() and not _HEADER.fullmatch(header.strip()):
                message = (
                    f"Header {position} in {name} is not name=value, so it is not sent. "
                    "Write `authorization=Bearer%20KEY,x-team=shop`, with no colon or quotes."
                )
                yield Check("problem", "header_malformed", message)


def _certificates() -> Iterator[Check]:
    for option in ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"):
        if (name := otlp_variable(option)) and not os.access(os.environ[name], os.R_OK):
            yield Check("problem", "certificate_missing", f"{name} must be the path of a file that can be read.")


def _sampler() -> Iterator[Check]:
    sampler = os.environ.get("OTEL_TRACES_SAMPLER", "").lower()
    share = 0.0 if sampler.endswith("always_off") else 1.0
    if sampler and sampler not in _SAMPLERS:
        message = f"OTEL_TRACES_SAMPLER is unknown, so every run is sent. Use one of {', '.join(_SAMPLERS)}."
        yield Check("warning", "sampler_invalid", message)
    elif sampler.endswith("ratio") and not 0 <= (share := _number("OTEL_TRACES_SAMPLER_ARG")) <= 1:
        message = "OTEL_TRACES_SAMPLER_ARG is not a number from 0 to 1, so every run is sent. For 10%, write 0.1."
        yield Check("warning", "sampler_invalid", message)
    elif share < 1:
        message = f"OTEL_TRACES_SAMPLER sends the spans of {share * 100:g}% of runs. Every run is still recorded."
        yield Check("warning", "sampled", message)
    elif os.environ.get("OTEL_TRACES_SAMPLER_ARG") and not sampler.endswith("ratio"):
        message = "OTEL_TRACES_SAMPLER_ARG has no effect without OTEL_TRACES_SAMPLER=parentbased_traceidratio."
        yield Check("warning", "sampler_invalid", message)


def _limits() -> Iterator[Check]:
    if (name := otlp_variable("TIMEOUT")) and not 0 < _number(name) < 1000:
        yield Check("warning", "timeout_unit", f"Python reads {name} as a number of seconds, not milliseconds.")
    for name in ("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"):
        if _number(name) < MAX_DIFF_BYTES:
            message = f"{name} cuts diffs and graphs in the middle of their JSON, so a trace may not replay. Unset it."
            yield Check("warning", "attributes_cut", message)


def _number(name: str) -> float:
    try:
        return float(os.environ.get(name, ""))
    except ValueError:
        return math.nan
