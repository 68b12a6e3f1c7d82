"""Under `wavetrail run`, give the program's own spans to Wavetrail's provider for as long as it has set none.

The global provider can be set only once, and libraries look at it to decide whether to set theirs. So it is left
unset, and the tracers that OpenTelemetry hands out meanwhile choose their provider afresh for each span.
"""

from __future__ import annotations

from collections.abc import Callable
from operator import methodcaller
from types import ModuleType
from typing import Any

from opentelemetry import trace


def install(_: ModuleType) -> None:
    """Have the API's placeholder provider hand out these tracers. It is a hook on importing `opentelemetry.trace`."""

    def get_tracer(self: trace.ProxyTracerProvider, *args: Any, **options: Any) -> trace.Tracer:
        return _Tracer(methodcaller("get_tracer", *args, **options))

    trace.ProxyTracerProvider.get_tracer = get_tracer  # type: ignore[method-assign]


class _Tracer(trace.ProxyTracer):
    def __init__(self, tracer_from: Callable[[trace.TracerProvider], trace.Tracer]) -> None:
        self._tracer_from = tracer_from
        self._chosen: tuple[trace.TracerProvider | None, trace.Tracer] = None, trace.NoOpTracer()

    @property
    def _tracer(self) -> trace.Tracer:
        """The tracer of the provider that is in use now. `ProxyTracer` reads this as each span opens."""
        from wavetrail.otel.provider import tracer_provider

        provider = tracer_provider()
        if provider is not None and provider is not self._chosen[0]:
            self._chosen = provider, self._tracer_from(provider)
        return self._chosen[1]
