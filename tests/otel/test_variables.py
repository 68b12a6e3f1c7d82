"""The standard OTEL_* variables, each in a process of its own, judged by what a receiver gets."""

import json

import pytest

from tests.support.receivers import RECEIVERS, over_http
from tests.support.servers import python
from wavetrail import load, runs

GRAPH = """
    import wavetrail
    from opentelemetry import trace

    def write(state):
        with trace.get_tracer("app").start_as_current_span("chat", attributes={"gen_ai.usage.input_tokens": 7}):
            return {"draft": "Tides"}

    graph = wavetrail.Graph("g").add_node("write", write)
"""
RUN = GRAPH + "    graph.run({})\n"
SPANS = ["write", "invoke_workflow g"]


@pytest.fixture
def receiver():
    with over_http() as received:
        yield received


@pytest.mark.parametrize("protocol", RECEIVERS)
def test_endpoint_protocol_headers_service_and_resource(protocol):
    with RECEIVERS[protocol]() as receiver:
        python(
            RUN,
            OTEL_EXPORTER_OTLP_ENDPOINT=receiver.url,
            OTEL_EXPORTER_OTLP_PROTOCOL=protocol,
            OTEL_EXPORTER_OTLP_HEADERS="authorization=Bearer%20abc,x-team=shop",
            OTEL_SERVICE_NAME="checkout",
            OTEL_RESOURCE_ATTRIBUTES="service.name=loses,region=north",
        )

    assert receiver.names == SPANS
    assert {span.trace_id.hex() for span in receiver.spans} == {load("last").trace_id}
    assert receiver.paths == ([] if protocol == "grpc" else ["/v1/traces"])
    assert (receiver.headers["authorization"], receiver.headers["x-team"]) == ("Bearer abc", "shop")
    assert (receiver.resource["service.name"], receiver.resource["region"]) == ("checkout", "north")


def test_the_variables_for_traces_win_over_the_general_ones(receiver):
    python(
        RUN,
        OTEL_EXPORTER_OTLP_ENDPOINT=f"{receiver.url}/general",
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"{receiver.url}/exact",
        OTEL_EXPORTER_OTLP_PROTOCOL="grpc",
        OTEL_EXPORTER_OTLP_TRACES_PROTOCOL="http/protobuf",
        OTEL_EXPORTER_OTLP_HEADERS="x-for=all",
        OTEL_EXPORTER_OTLP_TRACES_HEADERS="x-for=traces",
    )

    assert (receiver.paths, receiver.headers["x-for"]) == (["/exact"], "traces")
    assert receiver.resource["service.name"] == "wavetrail"


def test_a_sampler_thins_whole_traces_and_never_the_record(receiver):
    program = f"""{GRAPH}
    wavetrail.configure()
    for _ in range(40):
        graph.run({{}})
    """
    sampler = {"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": 0.5}
    python(program, OTEL_EXPORTER_OTLP_ENDPOINT=receiver.url, **sampler)

    sent = {span.trace_id.hex() for span in receiver.spans}
    recorded = [load(run.id) for run in runs()]
    assert 0 < len(sent) < len(recorded) == 40
    assert sent < {run.trace_id for run in recorded}
    assert sorted(receiver.names) == sorted(["chat", *SPANS] * len(sent))
    assert {(run["draft"], run.steps[0].spans[0].input_tokens) for run in recorded} == {("Tides", 7)}


@pytest.mark.parametrize(
    "off",
    [{"OTEL_SDK_DISABLED": "True"}, {"OTEL_TRACES_EXPORTER": "none"}, {"OTEL_TRACES_SAMPLER": "always_off"}],
    ids=str,
)
def test_switched_off_nothing_is_sent_and_runs_keep_their_ids(receiver, off):
    program = f"""{RUN}
    wavetrail.configure()
    graph.run({{}})
    """
    assert not python(program, OTEL_EXPORTER_OTLP_ENDPOINT=receiver.url, **off).stderr

    recorded = [load(run.id) for run in runs()]
    assert not receiver.paths
    assert [run["draft"] for run in recorded] == ["Tides", "Tides"]
    assert len({int(each, 16) for run in recorded for each in (run.trace_id, run.steps[0].span_id)} - {0}) == 4


def test_a_run_in_a_web_request_joins_its_trace_and_follows_its_sampling(receiver):
    program = f"""{GRAPH}
    import json, threading, urllib.request
    from wsgiref.simple_server import make_server
    from opentelemetry import propagate

    wavetrail.configure()

    def application(environ, respond):
        caller = propagate.extract({{"traceparent": environ["HTTP_TRACEPARENT"]}})
        with trace.get_tracer("web").start_as_current_span("GET /", caller, trace.SpanKind.SERVER):
            run = graph.run({{}})
        respond("200 OK", [])
        return [run.id.encode()]

    server = make_server("127.0.0.1", 0, application)
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def get(parent):
        request = urllib.request.Request(f"http://127.0.0.1:{{server.server_port}}", headers={{"traceparent": parent}})
        return urllib.request.urlopen(request).read().decode()

    print(json.dumps([get("00-{"a" * 32}-{"c" * 16}-01"), get("00-{"b" * 32}-{"c" * 16}-00")]))
    """
    sampled, unsampled = map(load, json.loads(python(program, OTEL_EXPORTER_OTLP_ENDPOINT=receiver.url).stdout))

    assert (sampled.trace_id, unsampled.trace_id) == ("a" * 32, "b" * 32)
    receiver.spans.sort(key=lambda span: span.end_time_unix_nano)
    assert receiver.names == ["chat", *SPANS, "GET /"]
    assert {span.trace_id.hex() for span in receiver.spans} == {"a" * 32}
    ids = [span.span_id.hex() for span in receiver.spans]
    assert [span.parent_span_id.hex() for span in receiver.spans] == [*ids[1:], "c" * 16]
    assert sampled.snapshot.parent_span_id == ids[-1]
    assert unsampled.steps[0].spans[0].input_tokens == 7


@pytest.mark.parametrize("protocol", RECEIVERS)
def test_exporting_leaves_a_seeded_sequence_alone(protocol):
    program = f"""{GRAPH}
    import random

    wavetrail.configure()
    for _ in range(2):
        random.seed(1)
        seeded = random.getstate()
        graph.run({{}})
        trace.get_tracer_provider().force_flush()
        assert random.getstate() == seeded
    """
    with RECEIVERS[protocol]() as receiver:
        python(program, OTEL_EXPORTER_OTLP_ENDPOINT=receiver.url, OTEL_EXPORTER_OTLP_PROTOCOL=protocol)

    assert len({span.span_id for span in receiver.spans}) == 6
    assert len({span.trace_id for span in receiver.spans}) == 2
