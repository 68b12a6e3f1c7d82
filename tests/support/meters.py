"""The metrics that an application's own meter provider would get."""

from contextlib import contextmanager
from unittest.mock import patch

from opentelemetry import metrics
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader


class Measured:
    def __init__(self, reader):
        self._reader = reader

    def points(self, name):
        data = self._reader.get_metrics_data()
        scopes = [scope for group in data.resource_metrics for scope in group.scope_metrics] if data else []
        found = [metric for scope in scopes for metric in scope.metrics if metric.name == f"wavetrail.{name}"]
        return [point for metric in found for point in metric.data.data_points]

    def by(self, name, *attributes, part="value"):
        """One part of each series, by its values for these attributes."""
        return {tuple(map(point.attributes.get, attributes)): getattr(point, part) for point in self.points(name)}

    def steps(self):
        return self.by("node.duration", "wavetrail.node", "wavetrail.status", part="count")

    def loops(self):
        return self.by("loop.outcomes", "wavetrail.loop.head", "wavetrail.loop.reason")

    def tokens(self):
        return self.by("node.tokens", "wavetrail.node", "gen_ai.token.type")


@contextmanager
def measured():
    """OpenTelemetry lets a process set its global provider only once, so this stands in for the look-up."""
    reader = InMemoryMetricReader()
    with patch.object(metrics, "get_meter_provider", return_value=MeterProvider([reader], shutdown_on_exit=False)):
        yield Measured(reader)
