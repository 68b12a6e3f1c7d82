"""Messages in changes, State, Fields and Laps, and the tools in the path diagram."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.calls import tool_request, user
from tests.support.tool_agents import chat_using, harbour_agent, replayed
from wavetrail import Graph
from wavetrail.viewer.export import to_html


@pytest.fixture
def opened(page):
    def open_run(run, step, *tabs):
        html = to_html(run.snapshot)
        page.route("http://127.0.0.1/replay", lambda route: route.fulfill(body=html, content_type="text/html"))
        page.goto(f"http://127.0.0.1/replay#step={step}")
        for name in tabs:
            page.get_by_role("tab", name=name, exact=True).click()
        return page

    return open_run


def through(*states):
    """A run whose steps set each of `states` after the first."""
    graph = Graph()
    for at, state in enumerate(states[1:]):
        graph.add_node(f"step{at}", lambda s, state=state: state)
        if at:
            graph.add_edge(f"step{at - 1}", f"step{at}")
    return graph.run(states[0], store="memory")


def reply(text, **more):
    return {"role": "assistant", "content": text, **more}


def test_a_change_reads_as_messages_and_raw_is_one_click_away(opened):
    page = opened(harbour_agent(), 2)
    card = page.locator(".change")
    expect(card.locator(".tool-call")).to_have_text(re.compile(r'tides.*"Atlantis"'))
    expect(card).not_to_contain_text("AIMessage(")
    card.get_by_role("button", name="Raw").click()
    expect(card.locator(".raw")).to_contain_text("AIMessage(")
    expect(card.locator(".message")).to_be_hidden()
    page.keyboard.press("ArrowDown")
    expect(card.locator(".message-about")).to_have_text('tides(port="Atlantis")')
    expect(card.locator("[data-tone=error]")).to_contain_text("No such port")


@pytest.mark.parametrize(
    "message",
    [
        tool_request("tides", "c1", port="Hull"),
        reply([{"type": "tool_use", "id": "c1", "name": "tides", "input": {"port": "Hull"}}]),
        {
            "role": "assistant",
            "blocks": [{"block_type": "tool_call", "tool_name": "tides", "tool_kwargs": {"port": "Hull"}}],
        },
        {
            "type": "ToolCallRequestEvent",
            "source": "pilot",
            "content": [{"name": "tides", "arguments": '{"port": "Hull"}'}],
        },
    ],
    ids=["OpenAI", "Anthropic", "LlamaIndex", "AutoGen"],
)
def test_a_message_is_found_among_other_values(opened, message):
    page = opened(through({}, {"result": {"score": 3, "said": [message, "a note"]}}), 0)
    expect(page.locator(".change-path")).to_have_text(["result.score", "result.said"])
    expect(page.locator(".change .messages > *")).to_have_text([re.compile(r'tides.*"Hull"'), '"a note"'])


def test_a_replaced_message_is_one_change_and_not_one_for_each_of_its_keys(opened):
    rest = {"model": "a long name " * 20}
    page = opened(through({"last": reply("At 6", id="a", **rest)}, {"last": reply("At 7", id="b", **rest)}), 0)
    expect(page.locator(".change .message-text")).to_have_text(["At 6", "At 7"])
    page.get_by_role("button", name="Raw").click()
    expect(page.locator(".raw .change-path")).to_have_text(["last.content", "last.id"])


def test_state_shows_the_end_of_a_history_and_keeps_a_raw_form_open(opened):
    page = opened(replayed(chat_using("abcde")), 10, "State")
    expect(page.locator("summary.field")).to_contain_text("assistant: Done.")
    page.locator("summary.field").click()
    expect(page.locator(".state .message")).to_have_count(4)
    page.locator(".field-message").nth(2).get_by_role("button", name="Raw").click()
    page.get_by_role("button", name="Before").click()
    expect(page.locator(".state .raw .field-name")).to_have_text(["role", "tool_call_id", "content"])
    page.get_by_role("button", name="7 earlier messages").click()
    expect(page.locator(".state .message")).to_have_count(11)


def test_state_follows_edits_inside_a_message(opened):
    text, rest = "Tides turn. " * 200, {"model": "a long name " * 20}
    drafts = [reply(text, **rest), reply(text + "Ebb. " * 400, **rest), reply(text + "Ebb. " * 400 + "End.", **rest)]
    states = [{"m": [user("Old"), user("Hi"), drafts[0]]}, *({"m": [user("Hi"), draft]} for draft in drafts[1:])]
    page = opened(through(*states, {"m": [user("Hi"), drafts[2] | {"role": "nobody"}]}), 1, "State")
    page.locator("summary.field").click()
    page.locator(".state").get_by_role("button", name="Show all").click()
    expect(page.locator(".state .message-text > span")).to_have_text(drafts[2]["content"])
    page.keyboard.press("ArrowDown")
    expect(page.locator(".state .message")).to_have_count(1)


def test_fields_laps_and_conditions_have_the_short_form(opened):
    page = opened(replayed(chat_using(["search"])), 0, "Fields")
    lines = ["user: Go.", "assistant → search(n=0)", "tool: 0", "assistant: Done."]
    expect(page.locator(".entry-value")).to_have_text(lines)
    page.locator(".fields-title").get_by_role("button", name="Raw").click()
    expect(page.locator(".entry-value")).to_contain_text(['role: "user"', '"tool_calls"', '"tool_call_id"', '"role"'])
    expect(page.locator(".tested")).to_contain_text("messages = 2 messages, last assistant → search(n=0)")
    page.get_by_role("tab", name="Laps").click()
    expect(page.locator("button.laps-cell")).to_have_text(lines[1::2])


def test_a_tool_in_the_diagram_leads_to_its_failure_and_then_to_its_other_calls(opened):
    page = opened(harbour_agent(), 6, "Path")
    expect(page.locator(".node-tool text")).to_have_text(["tides", "×3 · 1 failed", "weather", "×1"])
    for step in (3, 5, 1):
        page.locator(".node-tool[data-failed]").click()
        expect(page.locator(".step-facts").first).to_contain_text(f"step {step}")
    expect(page.locator(".node-tool[aria-current=true]")).to_have_count(2)


def test_a_tools_name_stays_text(opened):
    page = opened(replayed(chat_using(["<img src=x>"])), 1, "Path")
    expect(page.locator(".node-tool-name")).to_have_text("<img src=x>")
    expect(page.locator("img")).to_have_count(0)
