"""What a step did, who wrote a field, and what moved in each lap, in Chromium."""

import numpy as np
from playwright.sync_api import expect

from tests.dashboard.inspected import essay, mount, retried_item
from tests.dashboard.workflows import MARKUP, long_chat
from wavetrail import Graph


def once(fn, state):
    return Graph().add_node("only", fn).run(state, store="off").snapshot


def test_a_revised_text_is_marked_by_word_and_chinese_by_character(page):
    mount(page, essay(), 4)
    expect(page.locator(".revised del")).to_have_text(["sea", "上涨"])
    expect(page.locator(".revised ins")).to_have_text(["ocean", "涨落"])


def test_the_unchanged_part_of_a_long_text_is_folded(page):
    old = " ".join(f"word{n}" for n in range(12_000))
    mount(page, once(lambda s: {"text": old.replace("word6000", "needle")}, {"text": old}), 0)
    expect(page.locator(".revised ins")).to_be_in_viewport()
    expect(page.locator(".revised")).not_to_contain_text("word17 ")
    page.locator(".revised .gap").first.click()
    expect(page.locator(".revised")).to_contain_text("word17 ")


def test_conditions_show_which_held_and_on_what_values(page):
    mount(page, essay(), 5)
    expect(page.locator('.next[data-taken="true"]')).to_contain_text("write")
    expect(page.locator('.next[data-taken="false"]')).to_contain_text("publish")
    expect(page.locator(".tested")).to_contain_text("ok = False")


def test_attempts_waits_and_model_calls(page):
    mount(page, retried_item(), 1)
    for part in ("fetch[1]", "queued 40 ms", "degraded", "Attempt 1 of 2 failed", "small-1 · tokens 1,200 in · 85 out"):
        expect(page.locator(".step")).to_contain_text(part)
    page.get_by_text("Traceback").first.click()
    expect(page.get_by_text("File fetch.py, line 2")).to_be_visible()
    page.locator("summary.span").click()
    expect(page.get_by_text("Rate this page")).to_be_visible()


def test_a_subgraph_leads_to_its_steps_and_their_states(page):
    mount(page, retried_item(), 2)
    page.locator(".inner-step").get_by_text("sign").click()
    expect(page.locator(".step-facts")).to_contain_text("step 2.1")
    page.get_by_role("tab", name="State").click()
    expect(page.locator(".field[data-changed]")).to_have_text('text"signed"')
    page.get_by_role("button", name="Before").click()
    expect(page.locator(".field[data-changed]")).to_have_text('text"short"')


def test_the_state_is_rebuilt_through_every_kind_of_edit(page):
    before = {"d": {"2": 1, "1": [1, 2, 3], "gone": 0}, "t": (1, 2)}
    mount(page, once(lambda s: {"d": {"2": 1.0, "1": [1, 9, 2, 3]}, "t": (2, 3)}, before), 0, inspector="State")
    expect(page.locator(".field-line code")).to_have_text(["{2: 1.0, 1: [1, 9, 2, 3]}", "tuple(2, 3)"])
    page.get_by_role("button", name="Before").click()
    expect(page.locator(".field-line code")).to_have_text(["{2: 1, 1: [1, 2, 3], gone: 0}", "tuple(1, 2)"])


def test_a_text_that_is_recorded_in_pieces_reads_as_one_text(page):
    start = "The tide comes in. " * 300
    graph = Graph().add_node("write", lambda s: {"text": f"{s['text']}lap {s['n']}\nend ", "n": s["n"] + 1})
    run = graph.add_edge("write", "write", lambda s: s["n"] < 3).run({"text": start, "n": 0}, store="off")
    mount(page, run.snapshot, 2, inspector="State")
    page.get_by_text("Show all").click()
    expect(page.locator(".field-value").first).to_contain_text(run["text"])
    expect(page.locator(".field-line")).to_have_count(0)
    page.get_by_role("tab", name="Laps").click()
    expect(page.get_by_text("lap 2\\nend")).to_be_visible()


def test_an_edited_row_of_an_array_is_shown_before_and_after(page):
    edited = np.zeros((200, 100))
    edited[7] = 1.5
    mount(page, once(lambda s: {"grid": edited}, {"grid": np.zeros((200, 100))}), 0)
    for part in ("grid[7]", "[0.0, 0.0, 0.0, …, 0.0, 0.0, 0.0]", "[1.5, 1.5, 1.5, …, 1.5, 1.5, 1.5]"):
        expect(page.locator(".step")).to_contain_text(part)


def test_a_fields_name_leads_to_its_history_and_to_who_overwrote_it(page):
    mount(page, essay(), 0)
    expect(page.locator(".step-note")).to_have_text("summary was overwritten by polish before any step read it.")
    page.locator(".change-path").click()
    expect(page.locator(".entry-node")).to_have_text(["summarise", "polish"])
    page.locator(".entry[data-lost] .step-link").click()
    expect(page.locator(".step h2")).to_have_text("polish")


def test_search_finds_the_input_values_and_errors(page):
    mount(page, retried_item(), 0, stage="Fields")
    search = page.get_by_label("Search the run")
    search.press_sequentially("RATE limit 2")
    page.locator(".entry").click()
    expect(page.locator(".step h2")).to_have_text("fetch[1]")
    for query, nodes in [("long", ["input"]), ("signed", ["sign"]), (".*(", [])]:
        search.fill(query)
        expect(page.locator(".entry-node")).to_have_text(nodes)


def test_the_grid_shows_what_moved_and_a_cell_leads_to_its_step(page):
    mount(page, essay(), 0, stage="Laps")
    last = page.locator(".laps-row", has_text="lap 5").locator(".laps-cell")
    expect(last).to_have_text(["same", "same", "same", "5", "5 items"])
    last.nth(3).click()
    expect(page.locator(".step-facts")).to_contain_text("lap 5 · step 10")


def test_long_histories_and_loops_draw_only_what_is_in_view(page):
    mount(page, long_chat(600).run({"messages": []}, store="off").snapshot, 400, stage="Laps")
    expect(page.locator(".laps-row[aria-current]")).to_be_in_viewport()
    assert page.locator(".laps-row").count() < 50
    page.locator(".laps-head .field-link").click()
    expect(page.locator(".entry[aria-current]")).to_contain_text("message 400")
    assert page.locator(".entry").count() < 50


def test_markup_stays_text_in_histories_results_and_states(page):
    mount(page, once(lambda s: {MARKUP: [MARKUP]}, {}), 0, stage="Fields", inspector="State")
    expect(page.locator(".fields-title")).to_contain_text(MARKUP)
    page.get_by_label("Search the run").fill("<img")
    expect(page.locator(".entry mark")).to_have_text("<img")
    expect(page.locator(".viewer img")).to_have_count(0)
