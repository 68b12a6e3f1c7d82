"""Run a program with secrets planted in it, and gather every byte that left it by any way."""

import logging
import re
import shutil
import tempfile
from pathlib import Path

from click.testing import CliRunner
from opentelemetry import trace

import wavetrail
from tests.support.receivers import over_http
from tests.support.servers import SOURCES, python
from wavetrail.cli import main

MARK = "hush"
"""Every planted secret has this in it, and nothing else does."""
RULES = ["badge", re.compile(r"EMP-\w+"), lambda text: re.findall(r"case/\w+", text)]
SHOWN, WITHHELD = "seaweed", "driftwood"
"""An ordinary value for the runs that send their values, and one for those under `capture="keys"`."""


def secret(name):
    return f"{MARK}-{name}-4711"


def state():
    """One secret for each way in which a secret is known."""
    return {
        "api_key": secret("named"),
        "deep": [{"auth": {"password": f"{MARK}Word"}, "headers": {"Authorization": f"Bearer {secret('bearer')}"}}],
        "dsn": f"postgresql://ada:{secret('url')}@db/app",
        "body": f'{{"client_secret": "{secret("json")}"}}',
        "pasted": f"use sk-{MARK}{'aB3' * 8}, ask EMP-{MARK} about case/{MARK}",
        "staff_badge": f"{MARK}badge",
    }


def quoted(word):
    """Ordinary text that gives no hint of the secrets in it, but for the last three."""
    known = [*map(secret, ["named", "bearer", "url", "json"]), f"{MARK}Word", f"{MARK}badge"]
    return f"{word} {' '.join(known)} {state()['pasted']}"


def call_model(word):
    """Opens a span as an instrumented client does, fails in it, and copies the store as it is in mid-run."""
    attributes = {"gen_ai.request.model": "tiny", "prompt": quoted(word), "header.x-api-key": [secret("header")]}
    with trace.get_tracer("client").start_as_current_span(f"chat {secret('named')}", attributes=attributes) as span:
        span.add_event("reply", {"text": quoted(word)})
        span.record_exception(ValueError(quoted(word)))
        span.set_status(trace.StatusCode.ERROR, quoted(word))
    copy_store()


def copy_store():
    wavetrail.runs()  # Reading waits for what a watched run has buffered.
    shutil.copytree(".wavetrail", tempfile.mkdtemp(dir="copies"), ignore=lambda *_: ["secrets"], dirs_exist_ok=True)


def play(program):
    """The child's side."""
    logging.getLogger("wavetrail").addHandler(logging.FileHandler("warnings.log", encoding="utf-8"))
    for capture, word in (("values", SHOWN), ("keys", WITHHELD)):
        wavetrail.configure(mask=RULES, capture=capture)
        with trace.get_tracer("server").start_as_current_span("request") as request:
            try:
                program(word)
            except Exception as error:
                request.record_exception(error)


def ways_out(file, program):
    """Run the function `program(word)` of a test file twice. Gives the bytes that left, by the way that they took."""
    Path("copies").mkdir()
    code = (
        f"import runpy, tests.support.planted_secrets as p; p.play(runpy.run_path({str(file)!r})[{program.__name__!r}])"
    )
    with over_http() as received:
        python(code, PYTHONPATH=SOURCES, OTEL_EXPORTER_OTLP_ENDPOINT=received.url, WAVETRAIL_LOG="events.log")
    return {
        "sent": b"".join(span.SerializeToString() for span in received.spans),
        "logged": _read(Path().glob("*.log")),
        "stored": _read(path for path in Path(".wavetrail").rglob("*") if path.parent.name != "secrets"),
        "stored in mid-run": _read(Path("copies").rglob("*")),
        "printed": b"".join(map(_printed, _commands())),
    }


def check(ways):
    for way, content in ways.items():
        leaks = re.findall(rb"(?s).{0,60}%b.{0,20}" % MARK.encode(), content) if MARK.encode() in content else []
        assert not leaks, f"{way}: {leaks[:5]}"
        assert SHOWN.encode() in content, way
        assert b"[masked" in content, way
        assert (WITHHELD.encode() in content) == (way not in ("sent", "logged")), way


def _commands():
    runs = wavetrail.runs()
    yield from (["list"], ["list", "--json"])
    for run in runs:
        yield from (["show", run.id, *how] for how in ([], ["--full"], ["--json"], ["--brief"], ["--conversation"]))
        yield from (["show", run.id, "--call", str(call.number)] for call in run.calls)
        yield from (["show", run.id, "--step", str(step)] for step in range(len(run.steps)))
        yield from (["export", run.id, "--format", kind] for kind in ("json", "mermaid"))
        yield ["diff", run.id, runs[0].id]


def _printed(command):
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.exit_code == 0 or command[0] == "diff", result.output
    return result.output.encode()


def _read(paths):
    return b"".join(path.read_bytes() for path in paths if path.is_file())
