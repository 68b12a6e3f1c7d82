"""Runs beside Logfire's and Phoenix's real clients, each of which sets a global tracer provider of its own kind."""

import pytest

from tests.support.receivers import over_http
from tests.support.servers import python

SET_UP = {
    "logfire": """
import logfire
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

sending = SimpleSpanProcessor(OTLPSpanExporter(URL))
logfire.configure(send_to_logfire=False, console=False, additional_span_processors=[sending])
""",
    "phoenix": """
from phoenix.otel import register

register(endpoint=URL, protocol="http/protobuf", verbose=False)
""",
}
IMPORT = "from wavetrail import Graph, ask, load, node, workflow\n"
RUNS = """
import asyncio
from opentelemetry import trace

tracer = trace.get_tracer("application")

def think(state):
    with tracer.start_as_current_span("chat", attributes={"gen_ai.request.model": "small"}):
        return {"thought": 1}

graph = Graph("g").add_node("think", think).add_node("approve", lambda s: {"ok": ask("Go?")})
graph.add_edge("think", "approve")

@node
def polish(state):
    return state

@workflow
def plain(state):
    return polish(state)

tracer.start_span("before").end()
paused = graph.run()
run = asyncio.run(graph.aresume(paused, answers={paused.questions[0].id: True}))
plain({})
tracer.start_span("after").end()
print(run.status, [span.model for span in load(run.id).steps[0].spans])
"""


@pytest.mark.parametrize("client_first", [True, False], ids=["before import", "after import"])
@pytest.mark.parametrize(("client", "recorded_calls"), [("logfire", []), ("phoenix", ["small"])])
def test_the_client_gets_the_steps_and_still_gets_the_applications_spans(client, recorded_calls, client_first):
    with over_http() as received:
        set_up = f"URL = '{received.url}/v1/traces'" + SET_UP[client]
        printed = python((set_up + IMPORT if client_first else IMPORT + set_up) + RUNS).stdout

    assert printed.splitlines()[-1] == f"completed {recorded_calls}"
    assert received.names == [
        *("before", "chat", "think", "approve", "invoke_workflow g", "approve", "invoke_workflow g"),
        *("polish", "invoke_workflow plain", "after"),
    ]
    chat, think = received.spans[1:3]
    assert chat.parent_span_id == think.span_id
