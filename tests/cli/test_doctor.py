"""`wavetrail doctor`, against receivers and stores of the test's own."""

import json
import socket
import subprocess
from pathlib import Path

import certifi
import grpc
import pytest

from tests.support import postgres, redis
from tests.support.jaeger import jaeger  # noqa: F401
from tests.support.receivers import RECEIVERS, over_grpc, over_http
from tests.support.servers import free_ports
from wavetrail import Graph, runs
from wavetrail.cli.checks.diagnosis import port_mistake
from wavetrail.cli.checks.endpoint import exposure
from wavetrail.otel.destination import Destination

SECRET = "hunter2"


@pytest.fixture
def doctor(wavetrail, monkeypatch, caplog):
    """The report, with what is not ok as `found`. Lower-case keywords are OTEL_EXPORTER_OTLP_* variables."""

    def report(*words, code=0, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name if name.isupper() else f"OTEL_EXPORTER_OTLP_{name.upper()}", str(value))
        result = wavetrail("doctor", "--json", *words, code=code)
        assert SECRET not in result.stdout + result.stderr + caplog.text
        report = json.loads(result.stdout)
        assert report["ok"] == (code == 0)
        return report | {"found": [check["kind"] for check in report["checks"] if check["level"] != "ok"]}

    return report


def test_with_nothing_set_up_it_makes_no_connection_and_no_folder(doctor, monkeypatch, tmp_path):
    monkeypatch.setattr("wavetrail.otel.exporter.sender.connect", lambda *_: pytest.fail("An exporter was made."))
    report = doctor()

    assert report["store"] == {"location": str(tmp_path / ".wavetrail"), "set_by": "default", "runs": {}}
    assert (report["spans"]["endpoint"], report["found"]) == (None, [])
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize("protocol", RECEIVERS)
def test_a_test_span_arrives_whatever_the_sampler(doctor, protocol):
    with RECEIVERS[protocol]() as receiver:
        report = doctor(
            endpoint=receiver.url,
            protocol=protocol,
            headers=f"x-key={SECRET}",
            OTEL_SERVICE_NAME="shop",
            OTEL_TRACES_SAMPLER="always_off",
        )

    spans = report["spans"]
    assert [(span.name, span.trace_id.hex()) for span in receiver.spans] == [("wavetrail doctor", spans["trace_id"])]
    assert (spans["protocol"], spans["service"], spans["set_by"]) == (protocol, "shop", "OTEL_EXPORTER_OTLP_ENDPOINT")
    assert (receiver.headers["x-key"], report["found"]) == (SECRET, ["sampled"])


def test_the_text_names_the_store_and_the_endpoint_without_credentials(wavetrail, monkeypatch, tmp_path):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", f"Authorization: Bearer {SECRET}")
    with over_http() as receiver:
        address = receiver.url.replace("//", f"//{SECRET}:{SECRET}@") + f"?key={SECRET}"
        result = wavetrail("doctor", "--otlp", address, code=1)

    assert f"Store  {tmp_path}/.wavetrail · default\n" in result.stdout
    assert f"Spans  {receiver.url}/v1/traces · http/protobuf · service wavetrail · --otlp\n" in result.stdout
    assert "✗ Header 1 in OTEL_EXPORTER_OTLP_HEADERS is not name=value" in result.stdout
    assert result.stdout.endswith("Found 1 problem.\n")
    assert SECRET not in result.stdout + result.stderr


@pytest.mark.parametrize("off", [{"OTEL_SDK_DISABLED": "true"}, {"OTEL_TRACES_EXPORTER": "none"}], ids=str)
def test_nothing_is_sent_when_export_is_off(doctor, off):
    with over_http() as receiver:
        report = doctor(endpoint=receiver.url, **off)

    assert (report["found"], receiver.paths) == (["disabled"], [])
    assert f"{next(iter(off))} turns export off" in str(report["checks"])


@pytest.mark.parametrize(
    ("serve", "scheme", "protocol", "refusal", "kind"),
    [
        (over_grpc, "http", "http/protobuf", None, "grpc_port_with_http"),
        (over_http, "http", "grpc", None, "http_port_with_grpc"),
        (over_http, "https", "http/protobuf", None, "tls_not_offered"),
        (over_grpc, "https", "grpc", None, "tls_not_offered"),
        (over_http, "http", "http/protobuf", 401, "unauthorized"),
        (over_grpc, "http", "grpc", grpc.StatusCode.UNAUTHENTICATED, "unauthorized"),
        (over_http, "http", "http/protobuf", 404, "wrong_path"),
        (over_http, "http", "http/protobuf", 500, "rejected"),
        (over_grpc, "http", "grpc", grpc.StatusCode.UNIMPLEMENTED, "rejected"),
    ],
)
def test_a_failure_is_named_by_how_the_endpoint_answers(doctor, serve, scheme, protocol, refusal, kind):
    with serve() as receiver:
        receiver.refusal = refusal
        endpoint = receiver.url.replace("http", scheme)
        report = doctor(code=1, endpoint=endpoint, protocol=protocol, headers=f"x-key={SECRET}", timeout=0.7)

    assert (report["found"], report["spans"]["trace_id"]) == ([kind], None)


def test_real_jaeger_takes_the_span_and_its_ports_are_told_apart(doctor, jaeger):  # noqa: F811
    trace_id = doctor(**jaeger.variables("grpc"))["spans"]["trace_id"]
    assert [span.name for span in jaeger.spans(trace_id, expect=1)] == ["wavetrail doctor"]

    assert doctor(code=1, endpoint=jaeger.http, protocol="grpc", timeout=0.7)["found"] == ["http_port_with_grpc"]
    assert doctor(code=1, endpoint=jaeger.grpc, protocol="http/protobuf")["found"] == ["grpc_port_with_http"]
    assert doctor(code=1, traces_endpoint=jaeger.http)["found"] == ["wrong_path"]


def test_tls_that_is_needed_untrusted_and_trusted(doctor, monkeypatch):
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", "key.pem", "-out", "ca.pem"], check=True, capture_output=True)
    Path("both.pem").write_text(Path("key.pem").read_text() + Path("ca.pem").read_text())

    with over_http("both.pem") as receiver:
        assert doctor(code=1, endpoint=receiver.url.replace("https", "http"), timeout=0.7)["found"] == ["tls_required"]
        assert doctor(code=1, endpoint=receiver.url, timeout=1.6)["found"] == ["certificate_untrusted"]
        assert doctor(certificate="ca.pem")["found"] == []
        overridden = doctor(code=1, REQUESTS_CA_BUNDLE=certifi.where())
        assert "REQUESTS_CA_BUNDLE, which overrides" in str(overridden["checks"])


def test_an_endpoint_that_is_down_or_silent(doctor, monkeypatch):
    monkeypatch.setattr("wavetrail.cli.checks.diagnosis._SECONDS", 0.1)
    assert doctor(code=1, endpoint=f"http://127.0.0.1:{free_ports(1)[0]}", timeout=0.2)["found"] == ["refused"]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert doctor(code=1, endpoint=f"http://127.0.0.1:{silent.getsockname()[1]}")["found"] == ["no_answer"]


def test_what_an_address_suggests_without_connecting(monkeypatch):
    assert port_mistake(Destination("http://host:4317/v1/traces", False)).kind == "grpc_port_with_http"
    assert port_mistake(Destination("http://host:4318", True)).kind == "http_port_with_grpc"
    assert "Jaeger's web page" in port_mistake(Destination("http://host:16686/v1/traces", False)).message
    assert port_mistake(Destination("http://host:4317", True)) is None
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=1")
    urls = "http://host", "https://host", "http://localhost"
    assert [len(exposure(Destination(url, False))) for url in urls] == [1, 0, 0]


@pytest.mark.parametrize(
    ("variables", "code", "kind"),
    [
        ({"endpoint": f"http://me:{SECRET}@host:port"}, 1, "setting_invalid"),
        ({"WAVETRAIL_CAPTURE": "all"}, 1, "setting_invalid"),
        ({"certificate": "missing.pem"}, 1, "certificate_missing"),
        ({"headers": f"x-key={SECRET}"}, 0, "no_endpoint"),
        ({"timeout": 10_000}, 0, "timeout_unit"),
        ({"OTEL_EXPORTER_OLTP_ENDPOINT": SECRET}, 0, "variable_misspelt"),
        ({"WAVETRAIL_STORES": SECRET}, 0, "variable_misspelt"),
        ({"OTEL_EXPORTER_JAEGER_ENDPOINT": SECRET}, 0, "variable_unread"),
        ({"OTEL_TRACES_SAMPLER": "ratio"}, 0, "sampler_invalid"),
        ({"OTEL_TRACES_SAMPLER": "traceidratio", "OTEL_TRACES_SAMPLER_ARG": 10}, 0, "sampler_invalid"),
        ({"OTEL_TRACES_SAMPLER_ARG": 0.1}, 0, "sampler_invalid"),
        ({"OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": 255}, 0, "attributes_cut"),
        ({"WAVETRAIL_STORE": "off"}, 0, "store_unkept"),
        ({"WAVETRAIL_STORE": f"me:{SECRET}@db/runs"}, 1, "store_address"),
        ({"WAVETRAIL_STORE": f"mysql://me:{SECRET}@db/runs"}, 1, "store_unusable"),
    ],
    ids=str,
)
def test_a_mistake_in_the_variables_is_named_once(doctor, variables, code, kind):
    assert doctor(code=code, **variables)["found"] == [kind]


@pytest.mark.parametrize("server", [None, postgres, redis], ids=["folder", "postgres", "redis"])
def test_a_store_is_tried_and_left_with_the_runs_that_it_had(doctor, server):
    store = server.shared().database() if server else "kept"
    run = Graph().add_node("a", lambda state: None).run(store=store)
    report = doctor(WAVETRAIL_STORE=store)

    assert (report["store"]["runs"], report["found"]) == ({"completed": 1}, [])
    assert "written, read and deleted" in str(report["checks"])
    assert [kept.id for kept in runs()] == [run.id]


@pytest.mark.parametrize("scheme", ["postgresql", "redis"])
def test_a_store_that_is_down_is_named_without_its_password(doctor, scheme):
    place = f"127.0.0.1:{free_ports(1)[0]}/0"
    report = doctor("--store", f"{scheme}://me:{SECRET}@{place}", code=1)

    assert (report["store"]["location"], report["found"]) == (f"{scheme}://me@{place}", ["store_unusable"])


def test_a_folder_that_is_damaged_exposed_or_unwritable(doctor):
    Graph().add_node("a", lambda state: None).run()
    Path(".wavetrail/runs/torn.json").write_text("{")
    for folder in (".wavetrail", ".wavetrail/runs"):
        Path(folder).chmod(0o755)
    assert doctor()["found"] == ["runs_unreadable", "store_exposed"]

    Path("broken/runs").mkdir(mode=0o700, parents=True)
    Path("broken/live").symlink_to("nowhere")
    assert doctor("--store", "broken", code=1)["found"] == ["store_unwritable"]
