"""A run on many workers is one trace in Jaeger, and one replay in the dashboard."""

from playwright.sync_api import expect

from tests.support.browser import chromium, dashboard
from tests.support.jaeger import jaeger  # noqa: F401
from tests.support.servers import ROOT, python
from tests.support.temporal import workers
from tests.temporal.graphs import article
from wavetrail import load

# ruff: noqa: F811


def test_jaeger_has_one_trace_with_each_nodes_span_once(jaeger, database):
    exporting = jaeger.variables("http/protobuf") | {"OTEL_BSP_SCHEDULE_DELAY": 50}
    with workers("tests.temporal.graphs:article", store=database, **exporting) as pool:
        program = f"""
            from tests.temporal.graphs import article
            from wavetrail.temporal import Temporal

            executor = Temporal({pool.address!r}, task_queue={pool.task_queue!r})
            print(article.run(dict(draft="", log=[]), executor=executor, store={database!r}).id)
        """
        run = load(python(program, PYTHONPATH=ROOT, **exporting).stdout.strip(), store=database)
        spans = jaeger.spans(run.trace_id, expect=7)

    [root] = [span for span in spans if span.parent is None]
    assert (root.name, root.attributes["wavetrail.status"]) == ("invoke_workflow article", "completed")
    assert sorted(
        (span.id, span.name, span.attributes["wavetrail.wave"], span.parent) for span in spans if span is not root
    ) == sorted((step.span_id, step.node, step.wave, root.id) for step in run.steps)
    [plan] = [span for span in spans if span.name == "plan"]
    assert "海浪" in plan.attributes["wavetrail.state.diff"]


def test_the_dashboard_replays_the_run(remote):
    run = article.run({"draft": "", "log": []}, **remote)
    with chromium() as browser, dashboard(remote["store"]) as served:
        page = browser.new_page()
        page.goto(f"{served.url}?run={run.id}&step=0")
        page.locator(".viewer").wait_for()
        expect(page.locator("h1")).to_have_text("article")
        expect(page.locator(".loop-label")).to_have_text("2 laps · exited")
        expect(page.locator(".change")).to_contain_text("海浪")
        page.keyboard.press("End")
        expect(page.locator(".step h2")).to_have_text("publish")
        expect(page.locator(".change")).to_contain_text("xx")
