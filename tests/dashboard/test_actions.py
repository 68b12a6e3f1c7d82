"""Answering, resuming and forking from the page, and the commands that it shows when it has no graph."""

import subprocess

import pytest
from playwright.sync_api import expect

from tests.support import command_graphs, postgres, redis
from tests.support.browser import dashboard
from wavetrail import RunFailed, load, runs
from wavetrail.viewer.export import to_html


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("acted on")


@pytest.fixture(scope="module")
def printed(folder):
    """The address of a dashboard that has every graph but `signatures`."""
    code = ["--graph=tests.support.command_graphs:refund", "--graph=tests.support.command_graphs:essay"]
    with dashboard(folder, options=[*code, "--context=tests.support.command_graphs:clients"]) as running:
        yield running.url


@pytest.fixture
def show(page, printed):
    def go(run, query=""):
        page.goto(printed.replace("#", f"?run={run.id}{query}#"))
        page.locator(".head").wait_for()
        return run

    return go


@pytest.fixture
def paused(folder):
    return lambda **state: command_graphs.refund.run({"price": 20, "account": "open", **state}, store=folder)


def answer(page, text):
    page.get_by_label("Answer").fill(text)
    page.keyboard.press("Enter")


def status(page):
    return expect(page.locator(".head .pill"))


def words_of(page, within):
    """The command as a shell reads it."""
    command = page.locator(f"{within} .command pre").text_content()
    assert command.isprintable()
    return subprocess.check_output(["bash", "-c", f"printf '%s\\0' {command}"], text=True).split("\0")[:-1]


def test_an_answer_resumes_the_run_which_is_followed_to_its_end(page, show, paused, folder, tmp_path):
    run = show(paused(gate=str(tmp_path / "gate")))
    expect(page.locator(".question-text")).to_have_text("Refund 40 to open?")
    expect(page.get_by_role("button", name="Answer and resume")).to_be_disabled()
    answer(page, "true")
    status(page).to_have_text("running")
    (tmp_path / "gate").touch()
    status(page).to_have_text("completed")
    assert (load(run.id, store=folder)["paid"], load(run.id, store=folder)["by"]) == (40, "the bank")
    page.get_by_role("tab", name="Run", exact=True).click()
    expect(page.locator(".section", has_text="Answers")).to_contain_text("True")
    assert "key" not in page.url


def test_a_resumed_run_is_never_shown_ended_at_the_step_where_it_had_paused(page, show, paused):
    show(paused())
    held = []
    page.route("**/wavetrail/resume*", lambda route: held.append((route, route.fetch())))
    answer(page, "true")
    while not held:
        page.wait_for_timeout(20)
    for _ in range(2):  # By the second poll, the first has seen that the run has ended.
        page.wait_for_event("response", lambda response: "/wavetrail/runs" in response.url)
    assert page.locator(".head .pill").text_content() == "paused"
    route, response = held[0]
    route.fulfill(response=response)
    status(page).to_have_text("completed")


def test_stopping_the_dashboard_leaves_its_run_to_be_resumed(page, tmp_path):
    run = command_graphs.refund.run({"price": 20, "account": "open", "gate": str(tmp_path / "gate")}, store=tmp_path)
    with dashboard(tmp_path, options=["--graph=tests.support.command_graphs:refund"]) as (url, process):
        page.goto(url)
        answer(page, "true")
        status(page).to_have_text("running")
        process.terminate()
        assert process.wait(timeout=20) == 0
    assert load(run.id, store=tmp_path).status == "cancelled"
    (tmp_path / "gate").touch()
    assert command_graphs.refund.resume(run.id, store=tmp_path)["paid"] == 40


@pytest.mark.parametrize("server", [postgres, redis], ids=["postgres", "redis"])
def test_runs_on_a_server_are_answered_and_forked(page, server):
    address = server.shared().database()
    run = command_graphs.refund.run({"price": 20, "account": "open"}, store=address)
    with dashboard(address, options=["--graph=tests.support.command_graphs:refund"]) as (url, _):
        page.goto(url)
        answer(page, "true")
        status(page).to_have_text("completed")
        page.get_by_role("button", name="Re-run from here").click()
        page.locator(".rerun .primary").click()
        expect(page.locator(".compare-headline")).to_contain_text("The runs took the same path")
    assert load("last", store=address).summary.parent_id == run.id


def test_a_refused_answer_is_explained_and_kept(page, show, paused):
    show(paused())
    answer(page, "{oops")
    expect(page.locator(".refusal")).to_contain_text("It must be True or False")
    expect(page.get_by_label("Answer")).to_have_value("{oops")
    status(page).to_have_text("paused")


def test_a_failed_run_is_resumed_with_an_edit(page, show, paused, folder):
    run = paused(account="closed")
    with pytest.raises(RunFailed):
        command_graphs.refund.resume(run.id, answers={run.questions[0].id: True}, store=folder)
    show(run)
    page.get_by_role("button", name="Resume").click()
    page.locator(".rerun .chip", has_text="account").click()
    expect(page.get_by_label("Value")).to_have_value("closed")
    page.get_by_label("Value").fill("new")
    page.locator(".rerun .primary").click()
    status(page).to_have_text("completed")
    expect(page.locator(".rerun")).to_be_hidden()
    expect(page.get_by_role("button", name="Resume")).to_have_count(0)
    assert load(run.id, store=folder)["account"] == "new"


def test_a_fork_opens_beside_its_parent_where_they_part(page, show, folder):
    parent = show(command_graphs.essay.run({"word": "a", "length": 4}, store=folder), "&step=3")
    page.get_by_role("button", name="Re-run from here").click()
    page.locator(".rerun .chip", has_text="draft").click()
    expect(page.get_by_label("Value")).to_have_value("a")
    page.get_by_label("Value").fill("bbb")
    page.locator(".rerun .primary").click()
    expect(page.locator(".compare-headline")).to_contain_text("The paths part at review in lap 2: A went to publish")
    expect(page.locator(".compare-row[aria-current=true]")).to_have_attribute("data-kind", "route")
    expect(page.locator(".compare-row[data-kind=before_fork]")).to_have_count(3)
    expect(page.locator(".origin")).to_contain_text(f"step 3 of {parent.id}, with draft edited")
    assert load("last", store=folder)["published"] == "bbba"
    page.get_by_role("tab", name="Across runs").click()
    expect(page.locator(".across-runs h3").first).to_have_text("1 run")
    page.get_by_role("button", name="Open the parent").click()
    expect(page.locator(".head-id")).to_have_text(parent.id)


def test_without_the_printed_key_nothing_runs(page, printed, paused, folder):
    run = paused()
    page.goto(f"{printed.partition('#')[0]}?run={run.id}")
    answer(page, "true")
    expect(page.locator(".refusal")).to_contain_text("may only read runs")
    assert load(run.id, store=folder).status == "paused"


def test_a_request_cannot_name_code(page, printed, folder):
    run, (address, key) = command_graphs.signatures.run(store=folder), printed.split("#key=")
    known, graph = len(runs(store=folder)), "tests.support.command_graphs:signatures"
    sent = {"key": key, "step": 0, "graph": graph}
    response = page.request.post(f"{address}wavetrail/fork?run={run.id}&graph={graph}", data=sent)
    assert "no graph called 'signatures'" in response.json()
    assert len(runs(store=folder)) == known


def test_without_its_graph_a_run_gets_commands_in_which_text_stays_text(page, show, folder):
    run = show(command_graphs.signatures.run(store=folder))
    expect(page.locator(".question-text").last).to_have_text(command_graphs.MARKUP)
    assert page.locator(".viewer img, .primary").count() == 0
    typed, rest = f"{command_graphs.MARKUP}\n`a` \\ \x1b!é", ["--store", str(folder)]
    page.get_by_label("Answer").last.fill(typed)
    resume = ["wavetrail", "resume", run.id, "--graph", "MODULE:NAME"]
    assert words_of(page, ".questions") == [*resume, "--answer", f"{run.questions[1].id}={typed}", *rest]

    page.get_by_role("button", name="Re-run from here").click()
    page.get_by_role("button", name="Another field").click()
    page.get_by_label("Field", exact=True).fill("a b")
    page.get_by_label("Value").fill("~")
    fork = ["wavetrail", "fork", run.id, "--step", "0", "--graph", "MODULE:NAME", "--edit", "a b=~", *rest]
    assert words_of(page, ".rerun") == fork
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.locator(".rerun").get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()") == page.locator(".rerun pre").text_content()


def test_an_exported_replay_shows_the_question_and_offers_nothing(page, paused):
    page.set_content(to_html(paused().snapshot))
    expect(page.locator(".question-text")).to_have_text("Refund 40 to open?")
    assert page.locator("textarea, .command, .step-rerun").count() == 0


def test_an_answer_is_checked_against_its_questions_type(page, show, paused, folder):
    run = show(paused())
    expect(page.get_by_label("Answer")).to_have_attribute("placeholder", "Answer with True or False")
    answer(page, "maybe")
    expect(page.locator(".questions")).to_contain_text("It must be True or False")
    answer(page, "no")
    expect(page.locator(".head")).to_contain_text("completed")
    assert load(run.id, store=folder).state["approved"] is False
