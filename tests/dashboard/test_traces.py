"""The dashboard replays a trace, from Jaeger or from a file."""

from playwright.sync_api import expect

from tests.otel.test_importer import otlp
from tests.support.browser import dashboard
from tests.support.graphs import sketch
from tests.support.jaeger import jaeger  # noqa: F401
from tests.support.spans import collected
from wavetrail.otel.destination import Destination
from wavetrail.otel.exporter.sender import send


def test_a_trace_opens_by_id_or_as_a_file_with_its_gaps_and_its_other_runs(page, jaeger, tmp_path):  # noqa: F811
    with collected() as spans, spans.tracer.start_as_current_span("request"):
        first = sketch("a>b>c", a=lambda s: {"x": "tide " * 4000}, b=lambda s: {"n": 2}).run({"n": 1})
        second = sketch("d").run()
    arrived = [span for span in spans if span.name != "b"]
    assert send(arrived, Destination(jaeger.grpc, grpc=True)) == 0
    jaeger.spans(first.trace_id, expect=len(arrived))
    (lines := tmp_path / "trace.jsonl").write_bytes(b"\n".join(otlp([span]) for span in spans))

    with dashboard(tmp_path, options=["--jaeger", jaeger.query]) as served:
        page.goto(served.url)
        for typed, gap in [(first.trace_id, "1 step is missing"), (str(lines), "Values were cut")]:
            page.get_by_label("or a trace id").fill(typed)
            page.keyboard.press("Enter")
            expect(page.locator(".findings")).to_contain_text(gap)
            page.get_by_label("Run in this trace").select_option(second.id)
            expect(page.locator(".findings")).to_be_empty()
