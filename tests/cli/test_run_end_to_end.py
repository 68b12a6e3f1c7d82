"""From an unedited LangGraph agent that is stuck, to the terminal, a real Jaeger and the dashboard in Chromium."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

from playwright.sync_api import expect

from tests.support.browser import chromium, dashboard
from tests.support.jaeger import jaeger  # noqa: F401
from tests.support.servers import environment
from wavetrail import load

AGENT = '''
from itertools import count

from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


@tool
def find_order(number: str) -> str:
    """Look up an order."""
    return "No such order."


def replies():
    for turn in count():
        call = {"name": "find_order", "args": {"number": "A-17"}, "id": f"call_{turn}"}
        usage = {"input_tokens": 40 + 20 * turn, "output_tokens": 9, "total_tokens": 49 + 20 * turn}
        yield AIMessage("", tool_calls=[call], usage_metadata=usage)


model = GenericFakeChatModel(messages=replies())
builder = StateGraph(MessagesState)
builder.add_node("agent", lambda state: {"messages": [model.invoke(state["messages"])]})
builder.add_node("tools", ToolNode([find_order]))
builder.add_edge(START, "agent")
builder.add_conditional_edges("agent", tools_condition)
builder.add_edge("tools", "agent")
builder.compile(name="support").invoke({"messages": [("user", "Where is order A-17?")]}, {"recursion_limit": 12})
'''


def test_an_agent_that_repeats_a_tool_call_is_shown_and_the_repetition_named(jaeger):  # noqa: F811
    Path("agent.py").write_text(AGENT)
    env = environment(PYTHONUTF8=1, LANGSMITH_TRACING="false", **jaeger.variables("http/protobuf"))

    ended = subprocess.run(
        [sys.executable, "-m", "wavetrail", "run", "agent.py"], env=env, capture_output=True, encoding="utf-8"
    )

    run = load("last")
    traceback, _, summary = ended.stderr.partition("Wavetrail saw 1 run")
    assert ended.returncode == 1
    assert "GraphRecursionError" in traceback
    assert "idle_loop" in summary
    assert "find_order" in summary
    assert f"wavetrail show {run.id}" in summary

    spans = {span.id: span for span in jaeger.spans(run.trace_id, expect=25)}
    parents = Counter((span.name, span.parent and spans[span.parent].name) for span in spans.values())
    assert parents.pop(("invoke_workflow support", None)) == 1
    assert parents.pop(("agent", "invoke_workflow support")) == 6
    assert parents.pop(("tools", "invoke_workflow support")) == 6
    assert parents.pop(("execute_tool find_order", "tools")) == 6
    assert [(parent, times) for (_, parent), times in parents.items()] == [("agent", 6)]
    assert [spans[step.span_id].attributes["wavetrail.wave"] for step in run.steps] == list(range(1, 13))

    with dashboard(Path(".wavetrail").absolute()) as served, chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.goto(served.url)
        expect(page.locator("h1")).to_have_text("support", timeout=20_000)
        page.get_by_role("tab", name="Path").click()
        expect(page.locator(".loop-label")).to_contain_text("6 laps")
        expect(page.locator(".alert", has_text="find_order")).to_be_visible()
        page.screenshot(path="dashboard.png")
