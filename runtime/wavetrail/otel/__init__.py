"""Runs as OpenTelemetry: the Recorder's sinks for `spans`, `logs` and `metrics`, and the ways in and out.

`provider` chooses the tracer provider, `exporting` takes spans to a backend, and `importing` rebuilds runs from them.
"""
