"""A session's transcript, and finding runs by their session, their user and their message."""

import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.chats import PRICES, chat, talk
from tests.dashboard.inspected import serve_modules
from tests.dashboard.workflows import MARKUP
from tests.support.browser import dashboard
from tests.support.calls import tool_request, user
from wavetrail import Graph, RunFailed, ask, configure, session
from wavetrail.insight.replay import replay
from wavetrail.insight.replay.transcript import transcript_json
from wavetrail.insight.run_view import RunView
from wavetrail.insight.session_turns import next_turn
from wavetrail.stores import open_store
from wavetrail.viewer.export import to_html
from wavetrail_dashboard import transcripts

pytestmark = pytest.mark.usefixtures("spans")

HASTY = "import wavetrail_dashboard.transcripts as t; t._READING_SECONDS = -1"
"""Makes the server read one run for each request, as it would in a very long session."""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    store = tmp_path_factory.mktemp("chats")
    with dashboard(store, prelude=HASTY) as served:
        yield store, served.url


@pytest.fixture(autouse=True)
def url(site):
    configure(store=site[0], prices=PRICES)
    return site[1]


def test_a_session_reads_as_one_transcript_whose_turns_lead_to_their_runs(page, url):
    with session("harbour", user="al"):
        runs = talk(chat(), ["Hello", "When is the tide?", "Hello"])
        with pytest.raises(RunFailed):
            chat().run({"messages": [*runs[-1].state["messages"], user("Fail")]})
    page.goto(f"{url}?run={runs[0].id}")
    page.get_by_role("button", name="harbour").click()
    texts = [text for said in ("Hello", "When is the tide?", "Hello") for text in (said, "Noted.")] + ["Fail"]
    expect(page.locator(".session-turn .message-text:visible")).to_have_text(texts)
    expect(page.locator(".session-turn .tool-call")).to_contain_text(["High water in Brest is at 6."])
    expect(page.locator(".session-head .pill")).to_have_text([*["completed"] * 3, "failed"])
    expect(page.locator(".session-head .usage-cost")).to_have_text(["$0.01", "$0.02", "$0.01", "$0.01"])
    expect(page.locator(".session-error")).to_contain_text("<b>No</b> way")
    expect(page.locator(".session .usage-total strong")).to_have_text("$0.05")
    page.get_by_text("System prompt of answer").click()
    expect(page.get_by_text("Be brief.")).to_be_visible()
    page.get_by_role("button", name="Turn 2").click()
    expect(page.locator(".head-id")).to_have_text(runs[1].id)
    expect(page.locator(".session")).to_have_count(0)


def test_a_session_has_a_url_opens_at_the_runs_turn_and_takes_in_new_turns(page, url):
    with session("long one"):
        runs = talk(chat(), [f"Message {number}" for number in range(12)])
        page.goto(f"{url}?session=long+one")
        expect(page.locator(".session-turn[aria-current] .session-head")).to_contain_text("Turn 12")
        expect(page.locator(".session-turn[aria-current]")).to_be_in_viewport()
        page.wait_for_url(lambda address: f"run={runs[-1].id}" in address and "session=long+one" in address)
        page.locator(".session-row").first.click()
        page.get_by_text("System prompt of answer").click()
        talk(chat(), ["One more"])
    expect(page.locator(".session-turn")).to_have_count(13)
    expect(page.get_by_text("Be brief.")).to_be_in_viewport()
    page.goto(f"{url}?session=nobody")
    expect(page.locator(".notice")).to_contain_text("No stored run belongs to the session nobody.")


def test_a_transcript_that_has_not_changed_is_not_drawn_again(page):
    with session("still"):
        [run] = talk(chat(), ["Hello"])
    transcript = transcript_json([next_turn([], RunView(run.snapshot))]) | {"session": "still", "unreadable": []}
    serve_modules(page)
    is_kept = page.evaluate(
        """async ([replay, transcript]) => {
            const viewer = (await import("/index.js")).mountViewer(document.body, {request() {}});
            viewer.set({library: {location: "", runs: [], pending: 0}});
            viewer.show({replay, source: {run: replay.run.id}, stage: "Session"});
            viewer.set({transcript});
            const row = document.querySelector(".session-row");
            viewer.set({transcript: structuredClone(transcript)});
            return row.isConnected;
        }""",
        [replay(run.snapshot), transcript],
    )
    assert is_kept


def test_the_list_shows_each_message_and_is_narrowed_by_session_user_and_text(page, url):
    for name, who, text in [("s-1", "carol", "Refund it"), ("s-2", "carol", "Track it"), ("s-3", "dave", "Ship it")]:
        with session(name, user=who):
            [run] = talk(chat(), [text])
    page.goto(f"{url}?run={run.id}")
    previews = page.locator(".run-preview")
    page.get_by_role("button", name="dave", exact=True).click()
    expect(previews).to_have_text(["Ship it"])
    page.locator(".filter-chip").click()
    for words, found in [("CAROL", ["Track it", "Refund it"]), ("s-2", ["Track it"]), ("carol refund", ["Refund it"])]:
        page.get_by_label("Filter the runs").fill(words)
        expect(previews).to_have_text(found)
    page.get_by_label("More filters").click()
    for label, value, found in [("Session", "s-1", ["Refund it"]), ("User", "dave", ["Ship it"])]:
        page.get_by_role("button", name="Clear").click()
        page.get_by_role("combobox", name=label).select_option(value)
        expect(previews).to_have_text(found)


def test_text_that_looks_like_html_stays_text(page, url):
    with session(f"{MARKUP}\n&", user=MARKUP):
        [run] = talk(chat(MARKUP), [MARKUP])
    page.goto(f"{url}?run={run.id}")
    page.get_by_role("tab", name="Session").click()
    for place in (
        ".session-turn .message-text:visible",
        ".session-row",
        ".session-name",
        ".run-preview",
        ".session .usage-table",
    ):
        expect(page.locator(place).first).to_contain_text(MARKUP)
    expect(page.locator(".session .usage-total strong")).to_have_text("cost unknown")
    expect(page.locator(".viewer img")).to_have_count(0)
    page.goto("about:blank")
    page.set_content(to_html(run.snapshot))
    expect(page.locator(".head-owner")).to_contain_text([MARKUP, MARKUP])
    expect(page.get_by_role("tab", name="Session")).to_have_count(0)


def test_runs_are_read_again_only_from_the_first_that_changed_and_a_damaged_one_is_named(tmp_path, monkeypatch):
    runs, read = talk(chat(), ["a", "b", "c"], store=tmp_path), []
    parse = transcripts.stored_snapshot
    monkeypatch.setattr(transcripts, "stored_snapshot", lambda store, run: read.append(run) or parse(store, run))
    monkeypatch.setattr(transcripts, "_READING_SECONDS", float("inf"))
    sessions, ids = transcripts.Transcripts(open_store(tmp_path)), [run.id for run in runs]
    sessions.of("s", ids[:2])
    sessions.of("s", ids)
    (tmp_path / f"runs/{ids[1]}.json").write_bytes(runs[1].to_json()[:-40])
    transcript = sessions.of("s", ids)
    assert read == [*ids, *ids[1:]]
    assert "cut short" in transcript["unreadable"][0]
    assert [message["parts"][0]["text"] for message in transcript["turns"][1]["messages"]] == [
        "b",
        "Noted.",
        "c",
        "Noted.",
    ]


def test_a_paused_turn_shows_its_question_and_the_next_names_the_tool_that_went_on(page, url):
    said = [user("Book it"), tool_request("book", "c")]
    result = {"role": "tool", "tool_call_id": "c", "content": "Booked."}
    with session("booking"):
        Graph("booking").add_node("book", lambda _: {"ok": ask("Book the Fram?")}).run({"messages": said})
        Graph("booking").add_node("book", lambda _: {"messages": [*said, result]}).run({"messages": said})
    page.goto(f"{url}?session=booking")
    expect(page.get_by_label("Turn 1").locator(".session-question")).to_contain_text("Book the Fram?")
    expect(page.get_by_label("Turn 2").locator(".messages")).to_contain_text(re.compile(r"tool\s*book\s*Booked"))
