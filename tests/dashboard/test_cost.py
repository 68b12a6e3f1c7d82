"""What a run cost: in its header, its path, its steps, its timeline and its export, in the list, and across runs."""

import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.dashboard.chats import PRICES, chat, talk
from tests.dashboard.workflows import MARKUP
from tests.support.browser import dashboard
from tests.support.calls import model_call, user
from tests.support.faulty_runs import span
from tests.support.snapshots import document, keep, shape, step
from wavetrail import Graph, RunFailed, configure, load, node, session, workflow
from wavetrail.insight import across as adding_up
from wavetrail.viewer.export import to_html

pytestmark = pytest.mark.usefixtures("spans")

LIVE = """
import sys
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from tests.dashboard.chats import PRICES
from tests.support.calls import model_call, user
from wavetrail import Graph, configure

def work(state):
    model_call([user("Go")], model="cent", **{"gen_ai.conversation.id": "from-a-span"})
    return {"said": None}

trace.set_tracer_provider(TracerProvider())
configure(prices=PRICES)
graph = Graph("live").add_node("work", work).add_node("wait", lambda state: {"said": input()})
graph.add_edge("work", "wait").add_edge("wait", "work", cond=lambda state: state["said"]).run({}, store=sys.argv[1])
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    store = tmp_path_factory.mktemp("priced")
    with dashboard(store) as served:
        yield store, served.url


@pytest.fixture(autouse=True)
def _priced(site):
    configure(store=site[0], prices=PRICES)


@pytest.fixture
def show(page, site):
    def go(run, tab="Path"):
        page.goto(f"{site[1]}?run={run.id}")
        page.get_by_role("tab", name=tab).click()

    return go


def calling(*models):
    return lambda state: {"n": len([model_call([user("Hi")], model=model) for model in models])}


def report(last="cent"):
    inner = Graph().add_node("draft", calling("dime", "cent")).add_node("check", calling("cent"))
    graph = Graph("report").add_node("write", inner.add_edge("draft", "check")).add_node("sign", calling(last))
    return graph.add_edge("write", "sign").run({})


def table(page, title):
    """Each row's name, count and cost."""
    rows = page.get_by_role("group", name=title).locator(".usage-row:not(.usage-head)")
    return rows.locator("> :is(:nth-child(1), :nth-child(2), .usage-cost)")


def test_the_header_has_the_cost_by_model_and_by_node_also_in_an_export(page):
    page.set_content(to_html(report().snapshot))
    page.get_by_role("button", name="$0.13", exact=True).click()
    expect(page.locator(".cost-menu .usage-total")).to_contain_text("400 tokens in · 40 out")
    expect(table(page, "By model")).to_have_text(["dime", "1", "$0.10", "cent", "3", "$0.03"])
    nodes = ["write / draft", "2", "$0.11", "write / check", "1", "$0.01", "sign", "1", "$0.01"]
    expect(table(page, "By node")).to_have_text(nodes)


def test_a_subgraph_costs_what_its_nodes_do_and_the_timeline_counts_each_call_once(page, show):
    show(report())
    expect(page.locator('.node[aria-label="sign"] .node-note')).to_have_text("$0.01")
    subgraph = page.locator('.node[aria-label="write"]')
    expect(subgraph.locator(".node-note")).to_contain_text("$0.12")
    subgraph.locator(".node-name").click()
    expect(page.locator(".step-head")).to_contain_text("3 model calls · tokens 300 in · 30 out · $0.12")
    page.get_by_role("tab", name="Timeline").click()
    expect(page.locator("button .time-cost")).to_have_text(["", "$0.11", "$0.01", "$0.01"])
    page.locator("button.time-row", has_text="draft").click()
    expect(page.locator(".span-facts")).to_contain_text(["$0.10", "$0.01"])
    page.get_by_role("button", name="By step").click()
    expect(page.locator(".time-inner .time-cost")).to_have_text(["$0.10", "$0.01", "$0.01", "$0.01"])


def test_a_model_with_no_price_is_never_free_and_its_name_stays_text(page, show):
    show(report(MARKUP))
    expect(page.locator(".run[aria-current] .run-cost")).to_have_text("≥ $0.12")
    expect(page.locator('.node[aria-label="sign"] .node-note')).to_have_text("cost unknown")
    page.get_by_role("button", name="at least $0.12").click()
    expect(page.locator(".usage-unpriced")).to_contain_text("1 of 4 model calls")
    expect(table(page, "By model")).to_have_text(["dime", "1", "$0.10", "cent", "2", "$0.02", MARKUP, "1", "unknown"])


def test_a_run_that_called_no_model_shows_no_cost(page, show):
    show(Graph("plain").add_node("only", calling()).run({}), "Timeline")
    expect(page.locator(".time-head")).to_be_visible()
    expect(page.locator(".head-cost, .time-cost:visible, .run[aria-current] .run-cost")).to_have_count(0)


def test_a_step_that_was_run_again_costs_what_both_tries_did(page, show):
    models = ["cent", "dime"]

    def flaky(state):
        model_call([user("Hi")], model=models.pop())
        assert not models

    graph = Graph("flaky").add_node("only", flaky)
    with pytest.raises(RunFailed) as failure:
        graph.run({})
    show(graph.resume(failure.value.run.id), "Timeline")
    expect(page.locator("button .time-cost, .head-cost, .run[aria-current] .run-cost")).to_have_text(["$0.11"] * 3)
    earlier = page.locator(".section", has_text="Calls before it was run again")
    expect(earlier.locator(".span-facts")).to_contain_text(["$0.10"])


def test_the_calls_of_a_workflows_own_body_have_a_row_in_the_timeline(page, show):
    @node
    def polish():
        model_call([user("Hi")], model="cent")

    @workflow
    def write():
        model_call([user("Hi")], model="dime")
        polish()

    with session() as begun:
        write()
    show(load(begun.run_ids[0]), "Timeline")
    cells = page.locator(".timeline .windowed :is(.time-name, .time-cost)")
    expect(cells).to_have_text(["polish", "$0.01", "(outside any step)", "$0.10"])
    expect(page.locator(".time-summary")).to_contain_text("$0.11")


def test_a_run_in_format_1_is_priced_in_the_list(page, site):
    call = span("chat", (0, 1), (1_000_000, 0)) | {"kind": "model", "model": "gpt-4o"}
    keep(site[0], document(shape("a"), [step("a", 1, spans=[call])], id="old", name="old", format=1))
    page.goto(f"{site[1]}?run=old")
    expect(page.locator(".run[aria-current] .run-cost, .head-cost")).to_have_text(["$2.50"] * 2)


def test_a_live_run_has_its_cost_so_far_at_the_users_prices_and_keeps_it_when_it_crashes(page, site):
    page.goto(site[1])
    row, command = page.locator(".run", has_text="live"), [sys.executable, "-c", LIVE, site[0]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, cwd=Path(__file__).parents[2]) as process:
        try:
            expect(row.locator(".run-cost")).to_have_text("$0.01", timeout=60_000)
            row.click()
            # An update of the live run may redraw the header between a real click's press and its release.
            page.get_by_role("button", name="from-a-span").dispatch_event("click")
            expect(page.locator(".session-head .usage-cost")).to_have_text("$0.01")
            process.stdin.write(b"more\n")
            expect(page.locator(".session-head .usage-cost")).to_have_text("$0.02")
        finally:
            process.kill()
    expect(row.locator(".run-status, .run-cost")).to_have_text(["$0.02", "crashed"])
    expect(page.locator(".session-head .pill")).to_have_text("crashed")
    expect(page.locator(".head-cost")).to_have_text("$0.02")


def test_runs_add_up_by_model_user_session_and_run_with_their_forks(page, show):
    graph = chat(name="shop")
    with session("cheap", user=MARKUP):
        talk(graph, ["a", "b"])
    with session("dear", user="bo"):
        [dear] = talk(chat("dime", "shop"), ["c"])
    graph.fork(talk(graph, ["d"])[0].id, step=0)
    show(dear, "Across runs")
    page.get_by_role("button", name="Cost: $0.14").click()
    expect(page.locator(".across-cost .usage-total")).to_contain_text("5 runs, with 1 fork · median $0.01 a run")
    expect(table(page, "By model")).to_have_text(["dime", "1", "$0.10", "cent", "4", "$0.04"])
    expect(table(page, "By user")).to_have_text(["bo", "1", "$0.10", MARKUP, "2", "$0.02", "no user", "2", "$0.02"])
    expect(table(page, "By session").first).to_have_text("dear c")
    page.locator("button.usage-row", has_text=MARKUP).click()
    expect(table(page, "By run")).to_have_text(["b", "1", "$0.01", "a", "1", "$0.01"])
    page.locator("button.usage-row", has_text="cheap").click()
    expect(page.locator(".session-turn")).to_have_count(2)


def test_the_cheaper_of_many_users_are_added_up_in_one_row(monkeypatch):
    monkeypatch.setattr(adding_up, "_MOST_GROUPS", 1)
    runs = []
    for name, model in [("al", "cent"), ("bo", "dime"), ("cy", "cent")]:
        with session(user=name):
            runs += talk(chat(model), ["Hi"])
    added = adding_up.across(runs[0].snapshot.graph, {run.id: adding_up.digest(run.snapshot) for run in runs})
    rows = [(row["name"], row["usage"]["cost"]) for row in added["cost"]["by"]["user"]]
    assert rows == [("bo", "$0.10"), ("2 cheaper users", "$0.02")]
