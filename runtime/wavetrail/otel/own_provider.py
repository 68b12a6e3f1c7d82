"""Wavetrail's own tracer provider: the SDK's, with Wavetrail's ids, sampler and exporter."""

from __future__ import annotations

import os
from typing import Any, cast

from opentelemetry.context import Context
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import (
    Decision,
    ParentBased,
    Sampler,
    SamplingResult,
    StaticSampler,
    TraceIdRatioBased,
)

from wavetrail.otel.exporter.processor import ExportProcessor
from wavetrail.otel.ids import Ids
from wavetrail.record.active import active_step

_DEFAULT_ATTRIBUTE_COUNT = 128
_COUNT_VARIABLES = ("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "OTEL_ATTRIBUTE_COUNT_LIMIT")
_MOST_ATTRIBUTES = 100_000
"""OpenInference spends several attributes on each message of a prompt, so the SDK's default would cut most chats."""


def resource(service: str | None) -> Resource:
    """The resource that the standard variables describe. `service` overrides its name."""
    named = service or OTELResourceDetector().detect().attributes.get("service.name") or "wavetrail"
    return Resource.create({"service.name": named})


class OwnProvider(TracerProvider):
    def __init__(self, service: str | None) -> None:
        is_limited = not os.environ.keys().isdisjoint(_COUNT_VARIABLES)
        limits = SpanLimits(max_span_attributes=None if is_limited else _MOST_ATTRIBUTES)
        super().__init__(resource=resource(service), id_generator=cast("Any", Ids()), span_limits=limits)
        self.exporter = ExportProcessor(self.resource)
        super().add_span_processor(self.exporter)
        self.steps_can_bypass_sdk = (
            isinstance(self.sampler, (StaticSampler, TraceIdRatioBased, ParentBased))
            and limits.max_span_attribute_length is None
            and (limits.max_span_attributes or 0) >= _DEFAULT_ATTRIBUTE_COUNT
        )
        """Whether the SDK would do nothing with a step's span but hand it to `exporter` if its run is sampled.

        A custom sampler, a limit on attributes, or a span processor of the application's has to see each span.
        """
        self.sampler = RecordInsideSteps(self.sampler)

    def add_span_processor(self, span_processor: SpanProcessor) -> None:
        self.steps_can_bypass_sdk = False
        super().add_span_processor(span_processor)


class RecordInsideSteps(Sampler):
    """Exports what `chosen` samples. A span that it drops inside a step is still recorded, for the run's record."""

    def __init__(self, chosen: Sampler) -> None:
        self._chosen = chosen

    def should_sample(
        self,
        parent_context: Context | None,
        trace_id: int,
        name: str,
        kind: Any = None,
        attributes: Any = None,
        links: Any = None,
        trace_state: Any = None,
    ) -> SamplingResult:
        result = self._chosen.should_sample(parent_context, trace_id, name, kind, attributes, links, trace_state)
        if result.decision is Decision.DROP and active_step(parent_context) is not None:
            return SamplingResult(Decision.RECORD_ONLY, attributes, result.trace_state)
        return result

    def get_description(self) -> str:
        return self._chosen.get_description()
