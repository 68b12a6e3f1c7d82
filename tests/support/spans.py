"""The spans that an application's own tracer provider would get, kept in memory."""

import json
from contextlib import contextmanager
from unittest.mock import patch

from google.protobuf.json_format import MessageToDict
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from wavetrail.otel.importer import runs_in
from wavetrail.run import from_json


class Spans:
    def __init__(self, provider):
        self._exporter = InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.tracer = provider.get_tracer("application")

    def __iter__(self):
        return iter(self._exporter.get_finished_spans())

    def __getitem__(self, name):
        (span,) = self.named(name)
        return span

    def named(self, name):
        return [span for span in self if span.name == name]

    def parents(self):
        """The name of each span's parent, by the span's name."""
        names = {span.context.span_id: span.name for span in self}
        return {span.name: span.parent and names[span.parent.span_id] for span in self}

    def text(self):
        return "\n".join(span.to_json() for span in self)


def imported(spans):
    """The runs that `wavetrail import` would find in these spans."""
    data = json.dumps(MessageToDict(encode_spans([*spans]))).encode()
    return [from_json(run.json, "trace") for run in runs_in(data, "trace.json")]


@contextmanager
def collected(**options):
    """OpenTelemetry lets a process set its global provider only once, so this stands in for the look-up."""
    provider = TracerProvider(shutdown_on_exit=False, **options)
    with patch.object(trace, "get_tracer_provider", return_value=provider):
        yield Spans(provider)
