"""Fetch a trace from Jaeger's query API. Only the address that is given is contacted: no proxy, and no redirect."""

from __future__ import annotations

import base64
import os
import re
from typing import Final
from urllib.parse import unquote, urlsplit

from wavetrail.errors import RecordError, WavetrailError
from wavetrail.stores import without_password

DEFAULT_ADDRESS: Final = "http://localhost:16686"

_SECONDS = 60
_TRACE = re.compile(r"(?:(?P<address>https?://[^\s?#]+)/trace/)?(?P<id>[0-9a-fA-F]{16,32})(?(address)/?([?#].*)?)")


def address(given: str | None) -> str:
    """The address of Jaeger's UI: the one given, else the variable's, else the usual one."""
    url = given or os.environ.get("WAVETRAIL_JAEGER") or DEFAULT_ADDRESS
    if not re.fullmatch(r"https?://[^\s/?#][^\s?#]*", url):
        raise WavetrailError(
            f"--jaeger (or WAVETRAIL_JAEGER) is {url.rpartition('@')[2]!r}. "
            f"Give the address of Jaeger's UI, such as {DEFAULT_ADDRESS}."
        )
    return url.rstrip("/")


def named_trace(text: str) -> tuple[str, str | None] | None:
    """The trace id in `text`, with Jaeger's address if `text` is a link to the trace's page. None for other text."""
    found = _TRACE.fullmatch(text.strip())
    return (found["id"].lower().zfill(32), found["address"]) if found else None


def fetch(jaeger: str, trace_id: str, limit: int) -> bytes:
    """The trace as OTLP JSON, of at most `limit` bytes."""
    from http.client import HTTPConnection, HTTPException, HTTPSConnection

    where = f"Jaeger at {without_password(jaeger)}"
    check = "Give --jaeger the address of its UI, whose port is usually 16686."
    try:
        url = urlsplit(jaeger)
        login = f"{unquote(url.username or '')}:{unquote(url.password or '')}".encode()
        headers = {"Authorization": f"Basic {base64.b64encode(login).decode()}"} if url.username else {}
        connect = HTTPSConnection if url.scheme == "https" else HTTPConnection
        connection = connect(url.netloc.rpartition("@")[2], timeout=_SECONDS)
        try:
            connection.request("GET", f"{url.path}/api/v3/traces/{trace_id}", headers=headers)
            reply = connection.getresponse()
            data = reply.read(limit + 1)
        finally:
            connection.close()
    except (OSError, HTTPException, ValueError) as error:
        reason = getattr(error, "strerror", None) or str(error)[:100].strip()
        raise RecordError(f"{where} cannot be reached ({reason}). {check}") from None
    if reply.status == 404 and data.lstrip().startswith(b"{"):
        raise RecordError(
            f"{where} has no trace {trace_id}. It may have expired, not been sampled, or still be on its way."
        )
    if 300 <= reply.status < 404:
        raise RecordError(
            f"{where} answered {reply.status} {reply.reason}. If it needs a login, download the trace's JSON in a "
            "browser and import that file."
        )
    if reply.status != 200 or not data.lstrip().startswith(b"{"):
        raise RecordError(f"{where} answered {reply.status} {reply.reason}, with no trace. {check}")
    if len(data) > limit:
        raise RecordError(f"Trace {trace_id} in {where} has more than the {limit:,} bytes that can be read here.")
    return data
