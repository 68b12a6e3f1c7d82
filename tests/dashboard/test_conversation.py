"""The Conversation view, in the HTML export and in the dashboard."""

import base64

import pytest
from playwright.sync_api import expect

from tests.dashboard.conversations import (
    assistant,
    delegating,
    long_chat,
    one_step,
    retried,
    tide_agent,
    unasked_failure,
)
from tests.dashboard.inspected import essay, mount, serve_modules
from tests.support.browser import dashboard
from tests.support.calls import model_call, tool_request, user
from wavetrail import configure
from wavetrail.insight.replay import replay

pytestmark = pytest.mark.usefixtures("spans")

MARKUP = '<img src="https://example.invalid/a.png"><b>bold</b> ![m](https://example.invalid/b.png)</script>'
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def image(url):
    return {"type": "image_url", "image_url": {"url": url}}


def open_tab(page):
    return page.locator(".stage > .tabs [aria-selected=true]")


def test_a_run_opens_on_its_conversation_only_if_it_has_one(opened, page):
    expect(open_tab(opened(tide_agent()))).to_have_text("Conversation")
    mount(page, essay())
    expect(open_tab(page)).to_have_text("Path")
    expect(page.get_by_role("tab", name="Call")).to_have_count(0)


def test_each_tool_call_is_beside_its_result(opened):
    page = opened(tide_agent())
    view = page.locator(".conversation")
    expect(view.locator(".message-role")).to_have_text(["system", "user", "assistant", "assistant", "assistant"])
    failed, answered = view.locator(".tool-call").all()
    expect(failed.locator(".argument")).to_have_text('port"Bern"')
    expect(failed.locator(".tool-result[data-tone=error]")).to_have_text("Error: Bern has no tides")
    expect(answered.locator(".tool-result")).not_to_contain_text("day 40")
    answered.get_by_role("button", name="Show all 40 lines").click()
    expect(answered.locator(".tool-result")).to_contain_text("day 40")
    assert view.locator(".message-text").last.inner_text() == "At 6.\nEvery day."


def test_a_reply_has_its_facts_and_leads_to_its_call(opened):
    page = opened(tide_agent())
    reply = page.locator(".turn", has_text="Brest, then.")
    for fact in ("gpt-4o", "800 in (200 cached) · 10 out", "$0.00185"):
        expect(reply.locator(".turn-facts")).to_contain_text(fact)
    reply.get_by_role("button", name="Prompt").click()
    expect(page.locator(".call .step-facts").first).to_contain_text("model call 2")


def test_it_follows_the_scrubber_and_a_message_leads_to_its_step(opened):
    page = opened(tide_agent())
    now = page.locator(".turn[data-when=now]")
    expect(now).to_contain_text("Every day.")
    page.get_by_role("slider", name="Wave").fill("2")
    expect(now).to_contain_text("Brest, then.")
    page.locator(".conversation").get_by_text("Error: Bern has no tides").click()
    expect(page.locator(".step .step-facts").first).to_contain_text("step 1")
    page.locator(".conversation").get_by_text("Every day.").click()
    expect(page.locator(".step .step-facts").first).to_contain_text("step 4")


def test_a_failed_call_and_a_reply_that_was_cut_off_are_shown_in_order(opened):
    page = opened(retried())
    expect(page.locator(".turn")).to_have_count(3)
    asked, failed, cut = page.locator(".turn").all()
    expect(asked).to_contain_text("When?")
    expect(failed.locator(".call-note[data-tone=error]")).to_contain_text("the model is overloaded")
    expect(failed).not_to_contain_text("$0")
    expect(cut).to_contain_text("The tide is atCut off at the token limit")
    expect(page.locator(".next-error")).to_have_text("2 problems")


def test_a_failed_call_that_no_model_asked_for_is_a_problem_too(opened):
    page = opened(unasked_failure())
    expect(page.locator(".turn")).to_contain_text(["When?", "the index is down", "I do not know."])
    expect(page.locator(".turn .message-name")).to_have_text("lookup")
    expect(page.locator(".next-error")).to_have_text("1 problem")


def test_the_count_of_problems_leads_to_them(opened):
    page = opened(tide_agent())
    page.locator(".next-error").click()
    expect(page.locator(".step .step-facts").first).to_contain_text("step 1")
    expect(page.locator(".conversation .tool-result[data-tone=error]")).to_be_in_viewport()


def test_sub_agents_are_nested_where_they_ran(opened):
    page = opened(delegating())
    expect(page.locator(".conversation .tool-call > .agent")).to_have_count(1)
    tool, subgraph = page.locator(".conversation .agent").all()
    expect(tool.locator(".message-text")).to_have_text(["You research.", "Tides at Brest", "It is at 6:40."])
    expect(tool.locator(".tool-result")).to_have_text("Brest: 6:40")
    expect(subgraph.locator("summary")).to_contain_text("editor")
    expect(subgraph.locator(".message-text")).to_have_text("Polished.")


@pytest.mark.parametrize("held", ["in the state", "only in the prompt"])
def test_the_history_that_a_run_began_with_is_folded(opened, held):
    history = [user("Hello"), assistant("Ahoy")] * 20
    if held == "in the state":
        page = opened(tide_agent(history))
    else:
        page = opened(one_step(lambda _: model_call([*history, user("When is high tide?")]) and None))
    view = page.locator(".conversation")
    expect(view.get_by_text("When is high tide?")).to_be_visible()
    expect(view.get_by_text("Ahoy")).to_have_count(0)
    view.get_by_text("40 earlier messages").click()
    expect(view.get_by_text("Ahoy")).to_have_count(20)


def test_a_reply_keeps_its_facts_when_prompts_are_not_recorded(opened):
    configure(prompts=False)
    page = opened(tide_agent())
    expect(page.locator(".turn")).to_have_count(4)
    expect(page.locator(".turn").last.locator(".turn-facts")).to_contain_text("1,200 in")


def test_model_output_stays_text_and_only_embedded_rasters_are_images(opened):
    drawing = base64.b64encode(b'<svg xmlns="http://www.w3.org/2000/svg"></svg>').decode()
    urls = ["https://example.invalid/c.png", f"data:image/png;base64,{drawing}", f"data:image/png;base64,{PNG}"]
    asked = user([{"type": "text", "text": MARKUP}, *map(image, urls), {"type": "hologram", "depth": 3}])
    reply = tool_request(MARKUP, "c1", MARKUP, **{MARKUP: MARKUP}) | {"reasoning_content": f"Hm. {MARKUP}"}
    page = opened(one_step(lambda _: model_call([asked], reply, tools=[{"name": MARKUP}]) and None))
    view = page.locator(".conversation")
    expect(view.locator(".message > .message-text")).to_have_text([MARKUP, MARKUP])
    expect(view.locator(".tool-name")).to_have_text(MARKUP)
    expect(view.locator(".message-file")).to_contain_text([urls[0], "image/png · 46 bytes"])
    expect(view.locator("pre")).to_have_text('{"type": "hologram", "depth": 3}')
    expect(view.locator(".reasoning .message-text")).to_be_hidden()
    expect(view.locator("img")).to_have_js_property("naturalWidth", 1)
    for tab in ("Call", "Context"):
        page.get_by_role("tab", name=tab).click()
        assert {*page.locator("img").evaluate_all("all => all.map(one => one.src)")} == {urls[2]}
        assert page.locator("b", has_text="bold").count() == 0


def test_a_long_chat_is_drawn_around_the_selected_step(opened):
    page = opened(long_chat(250))
    view = page.locator(".conversation")
    expect(view.get_by_text("Answer 249:")).to_be_in_viewport()
    expect(view.locator(".turn")).to_have_count(200)
    page.keyboard.press("Home")
    expect(view.get_by_text("Question 0:")).to_be_in_viewport()
    view.get_by_role("button", name="301 messages below").click()
    expect(view.locator(".turn")).to_have_count(400)


def test_a_live_chat_is_followed_until_the_reader_scrolls_up(page):
    def update(turns):
        live = replay(long_chat(turns).snapshot)
        live["run"] |= {"id": "live", "status": "running"}
        page.evaluate("live => viewer.state.replay ? viewer.update(live) : viewer.show({replay: live})", live)
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

    serve_modules(page)
    page.evaluate("async () => void (window.viewer = (await import('/index.js')).mountViewer(document.body))")
    view = page.locator(".conversation")
    update(10)
    update(20)
    expect(view.get_by_text("Answer 19:")).to_be_in_viewport()
    view.hover()
    page.mouse.wheel(0, -100_000)
    expect(view.get_by_text("Question 0:")).to_be_in_viewport()
    page.wait_for_function("!viewer.state.following && !document.querySelector('.follows').scrollTop")
    update(30)
    expect(view.get_by_text("Answer 29:")).to_be_attached()
    expect(view.get_by_text("Question 0:")).to_be_in_viewport()


def test_the_dashboard_shows_it_too(page, tmp_path):
    tide_agent([user([image(f"data:image/png;base64,{PNG}")])], store=tmp_path)
    with dashboard(tmp_path) as served:
        page.goto(served.url)
        expect(page.locator(".turn[data-when=now]")).to_contain_text("Every day.", timeout=60_000)
        expect(page.locator(".conversation img")).to_have_js_property("naturalWidth", 1)
        page.get_by_role("button", name="Prompt").last.click()
        expect(page.locator(".prompt-tally")).to_contain_text("2 added")
