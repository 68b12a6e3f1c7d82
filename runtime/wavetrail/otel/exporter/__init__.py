"""Wavetrail's own OTLP exporter. These modules import the SDK, so nothing imports them until it is needed.

A span passes through them in this order. `processor` takes it from the provider, and `masking` hides the secrets in
it. `encoding` turns it into protobuf bytes, which `truncation` keeps within a size. `queue` holds the bytes, `sender`
groups them into requests, and `transport` makes the HTTP or gRPC call.

The SDK's exporters are not used, because they encode slowly and do not tell their caller why a request failed.
"""
