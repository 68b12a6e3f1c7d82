"""A real Jaeger, and a real Collector in front of it on the shipped otel-collector.yaml.

Jaeger 2 is built on the Collector, so one binary plays both parts. To use the fixtures, import them.
"""

import json
from dataclasses import dataclass
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.support.servers import ROOT, environment, eventually, free_ports, require, serving

BINARY = ROOT / ".tools" / "jaeger"


@dataclass(frozen=True)
class Span:
    id: str
    parent: str | None
    name: str
    service: str
    attributes: dict
    failed: bool


@dataclass(frozen=True)
class Receiver:
    """Where a server takes OTLP."""

    grpc: str
    http: str

    def variables(self, protocol):
        """The standard variables that send a process's spans here."""
        endpoint = self.grpc if protocol == "grpc" else self.http
        return {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL": protocol}


@dataclass(frozen=True)
class Jaeger(Receiver):
    query: str

    def spans(self, trace_id, *, expect):
        """A trace's spans from the query API, once `expect` of them have arrived."""
        found = []

        def arrived():
            found[:] = self._fetch(trace_id)
            return len(found) >= expect

        assert eventually(arrived, 30), f"Jaeger has {len(found)} of {expect} spans"
        return found

    def _fetch(self, trace_id):
        try:
            with build_opener(ProxyHandler({})).open(f"{self.query}/api/v3/traces/{trace_id}") as reply:
                resources = json.load(reply)["result"]["resourceSpans"]
        except HTTPError as error:
            if error.code == 404:
                return []
            raise
        return [
            Span(
                id=span["spanId"],
                parent=span.get("parentSpanId") or None,
                name=span["name"],
                service=_attributes(resource["resource"])["service.name"],
                attributes=_attributes(span),
                failed=span.get("status", {}).get("code") == 2,
            )
            for resource in resources
            for scope in resource["scopeSpans"]
            for span in scope["spans"]
        ]


def _attributes(owner):
    return {attribute["key"]: _value(attribute["value"]) for attribute in owner.get("attributes", [])}


def _value(tagged):
    [(kind, value)] = tagged.items()
    if kind == "arrayValue":
        return [_value(item) for item in value.get("values", [])]
    return int(value) if kind == "intValue" else value


def _serve(config, log, ports, **variables):
    require(BINARY.exists(), "Jaeger is not built. Install Go and run `make jaeger`.")
    env = environment(OTEL_TRACES_SAMPLER="always_off", **ports, **variables)
    return serving([BINARY, "--config", config], ports=ports.values(), log=log, env=env)


def _ports(*names):
    return dict(zip(names, free_ports(len(names)), strict=True))


def _urls(ports):
    return [f"http://127.0.0.1:{port}" for port in ports.values()]


@pytest.fixture(scope="session")
def jaeger(tmp_path_factory):
    ports = _ports("JAEGER_GRPC_PORT", "JAEGER_HTTP_PORT", "JAEGER_QUERY_PORT", "JAEGER_QUERY_GRPC_PORT")
    with _serve(ROOT / "tests/tools/jaeger/jaeger.yaml", tmp_path_factory.mktemp("jaeger") / "log", ports):
        yield Jaeger(*_urls(ports)[:3])


@pytest.fixture(scope="session")
def collector(jaeger, tmp_path_factory):
    ports = _ports("COLLECTOR_GRPC_PORT", "COLLECTOR_HTTP_PORT")
    log = tmp_path_factory.mktemp("collector") / "log"
    onward = jaeger.grpc.removeprefix("http://")
    with _serve(ROOT / "otel-collector.yaml", log, ports, COLLECTOR_HOST="127.0.0.1", JAEGER_ENDPOINT=onward):
        yield Receiver(*_urls(ports))
