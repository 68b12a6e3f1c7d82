"""Runs stored in format 1, which every later version must open and resume. Never write these files again."""

import shutil
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

from tests.support.crashes import check_patches
from tests.support.format1_workflow import INPUT, workflow
from tests.support.graphs import loops, waves
from wavetrail import load, runs

KEPT = Path(__file__).with_name("format1")
RESULT = INPUT | {
    "drafts": 3,
    "found": [{"a"}, {"b"}],
    "index": {1: b"\x00"},
    "price": Decimal("1.50"),
    "approved": True,
    "summary": "2030 3.00 00",
    "log": ["draft", "draft", "draft", "index", "price", "approve"],
}


@pytest.fixture(autouse=True)
def copied(isolated):
    shutil.copytree(KEPT, ".wavetrail")


def check_complete(run):
    assert (run.status, run.state, loops(run)) == ("completed", RESULT, [("draft", 3, "exited")])
    assert waves(run) == "search search draft | draft | draft | index review | publish"
    check_patches(run)


def test_they_are_listed_and_open():
    assert {run.id: run.status for run in runs()} == {name: name for name in ("completed", "crashed", "paused")}
    for run in runs():
        assert run.state_at(2)["due"] == date(2030, 1, 2)
        check_patches(run)


def test_the_snapshot_opens_as_a_file():
    check_complete(load(KEPT / "runs/completed.json"))


def test_the_snapshot_forks():
    fork = workflow(approve=lambda: False).fork("completed", step=5, edit={"due": date(2031, 1, 1)})

    assert (fork["summary"], fork["approved"]) == ("2031 3.00 00", False)


def test_the_unfinished_run_resumes_where_it_was():
    calls, trace_id = [], load("crashed").trace_id

    check_complete(run := workflow(calls.append, approve=lambda: True).resume("crashed"))
    assert (calls, run.trace_id) == (["approve", "publish"], trace_id)


def test_the_paused_run_takes_its_answer():
    calls, (asked,) = [], load("paused").questions

    check_complete(workflow(calls.append).resume("paused", answers={asked.id: True}))
    assert (asked.question, calls) == ("Publish?", ["approve", "publish"])
