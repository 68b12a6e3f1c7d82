"""`resume` and `fork`, and how `show` tells of questions, answers, edits and parents."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import command_graphs
from wavetrail import load, runs

REFUND, ESSAY, SIGNATURES = (
    ["--graph", f"tests.support.command_graphs:{name}"] for name in ("refund", "essay", "signatures")
)


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])


def paused(account="open", **options):
    run = command_graphs.refund.run({"price": 20, "account": account}, **options)
    return run, run.questions[0].id


def test_show_gives_the_question_and_the_command_that_answers_it(wavetrail):
    run, question = paused(store="my runs")
    shown = wavetrail("show", "--store", "my runs").stdout
    assert f"Questions\n  {question}\n    Refund 40 to open?" in shown
    command = shown.splitlines()[-1].removeprefix("To go on: wavetrail ")
    shown = wavetrail(*shlex.split(command.replace("MODULE:NAME", REFUND[1]).replace("VALUE", "true"))).stdout
    assert f"Answers\n  {question}  True" in shown
    assert load(run.id, store="my runs")["paid"] == 40


def test_questions_are_answered_one_at_a_time_and_stay_text(wavetrail):
    first, second = command_graphs.signatures.run().questions
    shown = wavetrail("resume", "last", *SIGNATURES, "--answer", f"{first.id}=a=b").stdout
    assert f"\n    {command_graphs.MARKUP}\n" in shown
    assert shlex.split(shown.splitlines()[-1])[-4:] == [*SIGNATURES, "--answer", f"{second.id}=VALUE"]
    wavetrail("resume", "last", *SIGNATURES, "--answer", f"{second.id}=[1]")
    assert load("last").state == {"legal": "a=b", "finance": [1]}


def test_a_run_that_fails_exits_with_4_and_an_edit_mends_it(wavetrail):
    run, question = paused("closed")
    assert (
        "The account is closed." in wavetrail("resume", run.id, *REFUND, "--answer", f"{question}=True", code=4).stdout
    )
    shown = wavetrail(
        "resume", run.id, *REFUND, "--edit", "account=new", "--context", "tests.support.command_graphs:clients"
    )
    assert 'Edited before wave 3\n  account  "new"' in shown.stdout
    assert (load(run.id)["paid"], load(run.id)["by"]) == (40, "the bank")


def test_a_fork_names_its_parent_and_leaves_it_alone(wavetrail):
    parent = command_graphs.essay.run({"word": "a", "length": 4})
    shown = wavetrail("fork", parent.id, "--step", 3, *ESSAY, "--edit", "word=bbb").stdout
    fork = load("last")
    assert fork["published"] == "abbb"
    assert load(parent.id).to_json() == parent.to_json()
    assert f"fork of  step 3 of `{parent.id}`, with `word` edited" in shown
    assert "lap 2 of 2" in shown
    assert shown.endswith(f"To compare: wavetrail diff {fork.id} {parent.id}\n")
    assert "A is a fork from step 3 of B" in wavetrail("diff", fork.id, parent.id).stdout
    assert wavetrail("list").stdout.splitlines()[1].endswith(parent.id)


def test_a_fork_takes_an_answer_to_its_parents_question(wavetrail):
    run, question = paused()
    result = wavetrail("fork", run.id, "--step", 1, *REFUND, "--answer", f"{question}=true", "--json")
    assert json.loads(result.stdout)["state"]["paid"] == 40


def test_json_is_the_snapshot_whatever_the_nodes_print(wavetrail):
    run, _ = paused()
    result = wavetrail("fork", run.id, "--step", 0, *REFUND, "--edit", "price=1", "--json")
    assert json.loads(result.stdout)["questions"][0]["question"] == "Refund 2 to open?"
    assert "quoting" in result.stderr


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (["resume", "last"], 2, "--graph"),
        (["resume", "last", *REFUND, "--answer", "true"], 2, "Write ID=VALUE"),
        (["resume", "last", *REFUND, "--edit", "x={"], 2, "begins like JSON"),
        (["resume", "last", *REFUND, "--answer", "stale=true"], 1, "stale"),
        (["resume", "last", *ESSAY], 1, "essay"),
        (["fork", "last", *REFUND, "--step", "9"], 1, "9"),
        (["dashboard", "--context", "app:clients"], 2, "Give --graph too"),
    ],
)
def test_what_is_refused_changes_nothing(wavetrail, words, code, said):
    run, _ = paused()
    assert said in wavetrail(*words, code=code).stderr
    assert [stored.to_json() for stored in runs()] == [run.to_json()]


def test_a_script_s_run_is_resumed_in_another_process_from_the_store_that_it_configures():
    Path("app.py").write_text(
        "from wavetrail import Graph, ask, configure\n"
        "configure(store='kept')\n"
        "graph = Graph().add_node('a', lambda state: {'name': ask('Who?')})\n"
        "if __name__ == '__main__': print(graph.run().questions[0].id)\n"
    )
    question = subprocess.check_output([sys.executable, "app.py"], text=True).strip()
    command = ["resume", "last", "--graph", "app:graph", "--answer", f"{question}=Ada", "--json"]
    printed = subprocess.check_output([Path(sys.executable).with_name("wavetrail"), *command])
    assert json.loads(printed)["state"] == {"name": "Ada"}


@pytest.mark.parametrize(("text", "paid"), [("no", 0), ("FALSE", 0), ("0", 0), ("yes", 40), ("Y", 40)])
def test_an_answer_is_read_as_the_type_that_its_question_declares(wavetrail, text, paid):
    run, question = paused()
    wavetrail("resume", run.id, *REFUND, "--answer", f"{question}={text}")
    assert load(run.id)["paid"] == paid
    wavetrail("fork", run.id, "--step", "1", *REFUND, "--answer", f"{question}={text}")
    assert (load("last").summary.parent_id, load("last")["paid"]) == (run.id, paid)


@pytest.mark.parametrize("text", ["VALUE", "maybe", "2", ""])
def test_an_answer_that_does_not_fit_is_refused_with_what_would(wavetrail, text):
    run, question = paused()
    assert "Answer with True or False" in wavetrail("show").stdout
    assert "True or False" in wavetrail("resume", run.id, *REFUND, "--answer", f"{question}={text}", code=2).stderr
    assert load(run.id).to_json() == run.to_json()


def test_the_placeholder_is_refused_for_a_question_that_takes_anything(wavetrail):
    question = command_graphs.signatures.run().questions[0].id
    assert (
        "only marks the place"
        in wavetrail("resume", "last", *SIGNATURES, "--answer", f"{question}=VALUE", code=2).stderr
    )


def test_a_stop_that_nobody_asked_for_exits_with_4_and_can_be_resumed(wavetrail):
    run, graph = command_graphs.stalling.run(), ["--graph", "tests.support.command_graphs:stalling"]
    told = wavetrail("resume", run.id, *graph, "--answer", f"{run.questions[0].id}=go", code=4)
    assert "set_loop('try', converge=None" in told.stderr
    assert f"To go on: wavetrail resume {run.id}" in told.stdout
    wavetrail("resume", run.id, *graph, "--edit", "mended=true")
    assert load(run.id)["go"] == "Go"
