"""The Call tab, which shows what a model saw, and the chart of what filled its context."""

import json
import random

import pytest
from playwright.sync_api import expect

from tests.dashboard.conversations import assistant, long_chat, one_step, summarised, tide_agent
from tests.dashboard.inspected import mount
from tests.support.calls import model_call, tool_request, user
from wavetrail import configure, load, workflow

pytestmark = pytest.mark.usefixtures("spans")


def tab(page, name):
    page.get_by_role("tab", name=name, exact=True).click()


def shown_call(page):
    return page.locator(".call .step-facts").first


def copied(page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy as JSON").click()
    page.get_by_role("button", name="Copied").wait_for()
    return json.loads(page.evaluate("navigator.clipboard.readText()"))


def test_what_changed_since_the_call_before_is_marked(opened):
    page = opened(summarised())
    tab(page, "Call")
    expect(page.locator(".prompt-row")).to_have_count(4)
    expect(page.get_by_role("button", name="Previous call")).to_be_disabled()
    page.get_by_role("button", name="Next call").click()

    def changed(change):
        return page.locator(f".prompt-row[data-change={change}]")

    expect(page.locator(".prompt-tally .change-mark")).to_have_text(["2 added", "2 dropped", "1 rewritten"])
    expect(changed("rewritten").locator("del, ins")).to_contain_text(["Monday", "Tuesday"])
    expect(changed("dropped").locator(".message-text")).to_have_text(["I sail from Brest.", "Noted."])
    expect(changed("added")).to_contain_text(["Summary:", "At 6."])
    expect(page.locator(".offered > summary")).to_contain_text(["moonadded", "tidedropped"])
    expect(changed("kept")).to_have_count(0)
    page.get_by_role("button", name="Whole").click()
    expect(changed("kept")).to_contain_text("When do I leave?")


def test_a_result_that_was_cleared_shows_what_it_was(opened):
    def twice(_):
        for content in ("High tide is at 6:40 in Brest.", "[cleared]"):
            model_call(
                [user("When?"), tool_request("tide", "c"), {"role": "tool", "tool_call_id": "c", "content": content}]
            )

    page = opened(one_step(twice))
    tab(page, "Call")
    page.get_by_role("button", name="Next call").click()
    results = page.locator(".prompt-row[data-change=rewritten] .tool-result")
    expect(results).to_have_text(["[cleared]", "High tide is at 6:40 in Brest."])


def shuffled():
    """Prompts that differ at random: messages are put in, taken out, repeated and reworded."""
    rng, prompt = random.Random(7), [user(f"Message number {n} of the chat") for n in range(8)]

    def edit(_):
        for n in range(12):
            for _ in range(3):
                at = rng.randrange(len(prompt))
                reworded, new = user(prompt[at]["content"] + " too"), assistant(f"{n}/{at}")
                prompt[at : at + 1] = rng.choice([[], [reworded], [prompt[at], new], [rng.choice(prompt), prompt[at]]])
            model_call(prompt)

    return one_step(edit)


@pytest.mark.parametrize("make", [summarised, tide_agent, shuffled, lambda: long_chat(6, window=4, judged=True)])
def test_each_prompt_is_copied_as_it_was_recorded(page, make):
    run = make()
    mount(page, run.snapshot, inspector="Call")
    for at, call in enumerate(call for call in run.calls if call.kind == "model"):
        if at:
            page.get_by_role("button", name="Next call").click()
        assert copied(page) == {"model": "gpt-4o", "messages": call.to_json()["messages"], "tools": call.tools}


def test_a_copy_keeps_large_numbers_and_control_codes(page):
    prompt = [user("a\tb\x1b\u202e"), tool_request("pay", "c1", account=2**53 + 1, amount=1.0)]
    mount(page, one_step(lambda _: model_call(prompt) and None).snapshot, inspector="Call")
    said, asked = copied(page)["messages"]
    assert said["parts"][0]["content"] == "a\tb\x1b\u202e"
    assert repr(asked["parts"][0]["arguments"]) == "{'account': 9007199254740993, 'amount': 1.0}"


def test_a_missing_prompt_is_explained(opened):
    configure(prompts=False)
    page = opened(tide_agent())
    tab(page, "Call")
    expect(page.locator(".no-prompt")).to_contain_text("No prompt was recorded")
    expect(page.locator(".no-prompt")).to_contain_text("configure(prompts=False)")
    expect(page.get_by_role("button", name="Copy as JSON")).to_have_count(0)
    tab(page, "Context")
    expect(page.locator(".context-share").first).to_have_text("Not recorded1,200 · 100%")


def test_a_steps_spans_lead_to_their_calls_and_show_what_tools_were_given_and_gave(opened):
    page = opened(tide_agent(), "#step=3")
    expect(page.locator(".step .span-content .argument")).to_have_text('port"Brest"')
    expect(page.locator(".step .span-content .tool-result")).to_contain_text("Brest, day 1")
    page.locator(".step .span").get_by_role("button", name="Open").click()
    expect(shown_call(page)).to_contain_text("tool call 3 in tools, asked for by call 2")
    expect(page.locator(".call .tool-result")).to_contain_text("Brest, day 40")
    shown_call(page).get_by_role("button", name="call 2").click()
    tab(page, "Step")
    page.locator(".step .span").get_by_role("button", name="Prompt").click()
    expect(shown_call(page)).to_contain_text("model call 2")


def test_the_chart_splits_each_call_and_a_bar_leads_to_it(opened):
    page = opened(tide_agent())
    tab(page, "Context")
    expect(page.locator(".context-head")).to_contain_text("estimate")
    expect(page.locator(".breakdown")).to_contain_text("Call 4 · 1,200 input tokens")
    shares = ["System prompt", "Tools", "History", "Tool results", "Cached400 · 33%"]
    expect(page.locator(".context-share")).to_contain_text(shares)
    page.locator(".context-chart text", has_text="call 2").click()
    expect(shown_call(page)).to_contain_text("model call 2")
    expect(page.locator(".position")).to_contain_text("Wave 3")


def test_the_largest_message_leads_to_its_place_in_the_prompt(opened):
    page = opened(tide_agent())
    tab(page, "Context")
    page.locator(".largest").first.click()
    expect(page.locator(".prompt-row[aria-current]")).to_contain_text("Brest, day 1")


def test_a_chart_of_500_calls_fits_and_can_show_one_node(opened):
    page = opened(long_chat(250, judged=True))
    tab(page, "Context")
    chart = page.get_by_role("img", name="Input tokens of 500 model calls")
    expect(chart).to_be_in_viewport(ratio=1)
    chart.click(position={"x": 10, "y": 50})
    expect(shown_call(page)).to_contain_text("model call 0 ")
    page.get_by_label("Calls of").select_option("judge")
    page.get_by_role("img", name="Input tokens of 250 model calls").click(position={"x": 10, "y": 50})
    expect(shown_call(page)).to_contain_text("model call 1 ")


def test_a_workflow_with_calls_and_no_node_opens_on_its_first_call(opened):
    @workflow
    def bare():
        model_call([user("When?")], "At 6.")

    bare()
    expect(opened(load("last")).locator(".inspector .prompt-row")).to_contain_text(["When?"])


def test_a_turns_first_call_shows_the_history_that_was_summarised_away(opened):
    history = [user("Yes."), assistant("Noted."), user("Yes.")]
    page = opened(one_step(lambda s: model_call([user("Summary: agreed."), s["messages"][-1]]) and None, history))
    tab(page, "Call")
    page.locator(".left-out > summary", has_text="2 dropped").click()
    expect(page.locator(".prompt-row[data-change=dropped] .message-text")).to_have_text(["Yes.", "Noted."])
    assert len(copied(page)["messages"]) == 2


def test_replies_with_no_recorded_call_say_how_to_record_one(opened):
    page = opened(one_step(lambda _: {"messages": [assistant("At 6.")]}, [user("When?")]))
    expect(page.locator(".no-calls")).to_contain_text("instrumentation")
    page = opened(one_step(lambda s: {"messages": [model_call(s["messages"], "At 7.")]}, [user("When?")]))
    expect(page.locator(".conversation")).to_contain_text("At 7.")
    expect(page.locator(".no-calls")).to_have_count(0)
