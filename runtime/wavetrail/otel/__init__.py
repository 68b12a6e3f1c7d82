"""Runs as OpenTelemetry, in both directions.

| Way | Modules |
|---|---|
| Events to spans | `attributes` says what a span holds, for a live run (`spans`) and a stored one (`stored_spans`) |
| Spans to a run | `importer` reads a trace. `inner` adds the spans that a node opens to the node's step |
| Where spans go | `provider` chooses the application's provider or `own_provider`, whose `exporter` sends OTLP |

`logs` and `metrics` are the Recorder's other sinks.
"""
