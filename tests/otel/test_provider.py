"""Whose provider gets the spans, and where Wavetrail's own sends them."""

import os

import pytest

from tests.support.servers import free_ports, python
from wavetrail import settings
from wavetrail.errors import WavetrailError
from wavetrail.otel.destination import Destination, destination

APPLICATION = """
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    theirs, seen = TracerProvider(), InMemorySpanExporter()
    theirs.add_span_processor(SimpleSpanProcessor(seen))
    trace.set_tracer_provider(theirs)
"""
IMPORT = """
    import wavetrail
    graph = wavetrail.Graph("g").add_node("only", lambda s: {"x": 1})
"""
RUN = """
    run = graph.run({})
"""
CONFIGURE = """
    wavetrail.configure(service="other")
"""


@pytest.fixture
def nobody():
    """An endpoint on which nothing listens."""
    return f"http://127.0.0.1:{free_ports(1)[0]}"


@pytest.mark.parametrize(
    "start",
    [
        APPLICATION + IMPORT,
        IMPORT + APPLICATION,
        IMPORT + RUN + APPLICATION,
        APPLICATION + IMPORT + CONFIGURE,
    ],
    ids=["before the import", "after the import", "after a run", "before configure"],
)
def test_the_applications_provider_is_used(start, nobody):
    report = """
    assert {f"{span.context.trace_id:032x}" for span in seen.get_finished_spans()} == {run.trace_id}
    print([span.name for span in seen.get_finished_spans()])
    """
    result = python(start + RUN + report, OTEL_EXPORTER_OTLP_ENDPOINT=nobody, OTEL_EXPORTER_OTLP_TIMEOUT=0.1)

    assert result.stdout.strip() == "['only', 'invoke_workflow g']"


def test_with_nothing_set_up_a_run_has_ids_but_loads_no_sdk():
    report = """
    import sys
    assert int(run.trace_id, 16)
    print([name for name in sys.modules if name.startswith(("opentelemetry.sdk", "opentelemetry.exporter"))])
    """
    assert python(IMPORT + RUN + report).stdout.strip() == "[]"


def test_after_configure_a_nodes_own_spans_nest_below_it():
    program = """
    import wavetrail
    from opentelemetry import trace

    def node(state):
        with trace.get_tracer("theirs").start_as_current_span("call") as span:
            return {"parent": f"{span.parent.span_id:016x}"}

    wavetrail.configure()
    run = wavetrail.Graph().add_node("only", node).run({})
    print(run["parent"], run.snapshot.steps[0].span_id)
    """
    parent, node = python(program).stdout.split()

    assert parent == node


def test_seeding_random_neither_repeats_ids_nor_is_disturbed():
    program = f"""{IMPORT}
    import random
    wavetrail.configure()
    for _ in range(2):
        random.seed(1)
        before = random.getstate()
        print(graph.run({{}}).trace_id)
        assert random.getstate() == before
    """
    first, second = python(program).stdout.split()

    assert first != second


def test_a_wrong_variable_is_reported_once_and_fails_no_run():
    result = python(IMPORT + RUN + RUN, OTEL_EXPORTER_OTLP_ENDPOINT="http://localhost:port")

    [line] = result.stderr.splitlines()
    assert "OTEL_EXPORTER_OTLP_ENDPOINT" in line


@pytest.fixture
def choose(monkeypatch):
    """The destination for given settings and OTEL_EXPORTER_OTLP_* variables. Nothing is sent."""

    def chosen(otlp=None, **variables):
        environ = {f"OTEL_EXPORTER_OTLP_{name.upper()}": value for name, value in variables.items()}
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", environ)
            patch.setattr(settings, "current", lambda: settings.Settings(otlp=otlp))
            return destination()

    return chosen


@pytest.mark.parametrize(
    ("given", "url", "grpc"),
    [
        ({"endpoint": "http://host:4317"}, "http://host:4317", True),
        ({"endpoint": "http://host:4318/"}, "http://host:4318/v1/traces", False),
        ({"endpoint": "https://host/otlp"}, "https://host/otlp/v1/traces", False),
        ({"endpoint": "http://host/v1/traces"}, "http://host/v1/traces", False),
        ({"endpoint": "localhost:4317"}, "http://localhost:4317", True),
        ({"endpoint": "localhost:4318"}, "http://localhost:4318/v1/traces", False),
        ({"endpoint": "host:443"}, "https://host:443", True),
        ({"endpoint": "host:4317", "insecure": "true"}, "http://host:4317", True),
        ({"endpoint": "http://host:4318", "protocol": "grpc"}, "http://host:4318", True),
        ({"otlp": "http://h", "protocol": "http/protobuf", "traces_protocol": "grpc"}, "http://h", True),
        ({"endpoint": "http://other", "traces_endpoint": "http://host/in"}, "http://host/in", False),
        ({"otlp": "http://host:4317", "traces_endpoint": "http://other"}, "http://host:4317", True),
        ({"otlp": True}, "http://localhost:4318/v1/traces", False),
        ({"otlp": True, "protocol": "grpc"}, "http://localhost:4317", True),
        ({"otlp": True, "endpoint": "http://host:4317"}, "http://host:4317", True),
    ],
)
def test_the_address_and_protocol_follow_what_was_given(choose, given, url, grpc):
    assert choose(**given) == Destination(url, grpc)


@pytest.mark.parametrize("given", [{}, {"protocol": "grpc"}, {"otlp": False, "endpoint": "http://host"}])
def test_nothing_is_exported_unless_asked_for(choose, given):
    assert choose(**given) is None


@pytest.mark.parametrize(
    ("given", "fix"),
    [
        ({"otlp": "ftp://host"}, "http://localhost:4318"),
        ({"otlp": "http://me:hunter2@host:port"}, "http://localhost:4318"),
        ({"otlp": True, "protocol": "thrift"}, "'grpc' or 'http/protobuf'"),
    ],
)
def test_a_wrong_setting_is_refused_with_the_fix(choose, given, fix):
    with pytest.raises(WavetrailError, match=fix) as refusal:
        choose(**given)
    assert "hunter2" not in str(refusal.value)


def test_a_header_that_cannot_be_read_is_reported_without_its_value():
    [port] = free_ports(1)
    result = python(
        "from wavetrail.otel.provider import tracer_provider; tracer_provider()",
        OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{port}",
        OTEL_EXPORTER_OTLP_HEADERS="Authorization: Bearer plum-4711",
    )

    assert "Header format invalid" in result.stderr
    assert "plum" not in result.stderr
