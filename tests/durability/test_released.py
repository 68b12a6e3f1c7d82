"""Runs that commit c7ec454 stored, in every store. Each later version must open them and resume the unfinished ones."""

import json
import shutil
from decimal import Decimal
from pathlib import Path

import pytest

from tests.support import postgres, redis
from tests.support.released import INPUT, KEY, Order, workflow
from wavetrail import load, runs

RELEASED = Path(__file__).with_name("released")
CALLS = ["draft"] * 3 + ["measure"] * 3 + ["double", "approve", "ship"]
RESULT = INPUT | {
    "order": Order(7, Decimal("39.80")),
    "drafts": 3,
    "lengths": [4, 4, 3],
    "approved": True,
    "signed": True,
    "paid": Decimal("39.80"),
    "log": [call for call in CALLS if call != "measure"],
}


@pytest.fixture(autouse=True)
def filled(store):
    if store.startswith("postgres"):
        dump = json.loads((RELEASED / "postgres.json").read_text())
        postgres.sql(store, dump["schema"])
        for table, rows in dump["rows"].items():
            for run_id, *rest in rows:
                values = [value.encode() if isinstance(value, str) else value for value in rest]
                postgres.sql(store, f"INSERT INTO {table} VALUES (%s{', %s' * len(values)})", run_id, *values)
    elif store.startswith("redis"):
        for key, kind, values in json.loads((RELEASED / "redis.json").read_text()):
            redis.command(store, {"string": "SET", "hash": "HSET", "list": "RPUSH", "set": "SADD"}[kind], key, *values)
    else:
        shutil.copytree(RELEASED / "folder", store)


def check_whole(run):
    assert run.status == "completed"
    assert run.state["api_key"].startswith("[masked:")
    assert KEY.encode() not in run.to_json()
    assert run.state_at(-1) == run.state
    assert {field: run[field] for field in ("drafts", "lengths", "paid", "signed", "log")}.items() <= RESULT.items()
    assert [step.node for step in run.steps] == [*CALLS[:6], "review", "ship"]
    assert [step.node for step in run.steps[6].steps] == ["double", "approve"]
    assert [(loop.head, loop.laps, loop.reason) for loop in run.loops] == [("draft", 3, "exited")]


def test_they_are_listed_as_they_open(store):
    expected = {
        "completed": ("completed", 8),
        "failed": ("failed", 7),
        "paused": ("paused", 7),
        "killed-in-loop": ("crashed", 3),
        "killed-in-subgraph": ("crashed", 7),
    }
    assert {run.id: (run.status, run.summary.step_count) for run in runs(store=store)} == expected
    assert {name: ((run := load(name, store=store)).status, len(run.steps)) for name in expected} == expected
    assert "KeyError" in load("failed", store=store).error.message
    check_whole(load("completed", store=store))


@pytest.mark.parametrize(("run_id", "done"), [("failed", 7), ("killed-in-loop", 2), ("killed-in-subgraph", 7)])
def test_an_unfinished_run_resumes_where_it_was(store, run_id, done):
    calls, trace_id = [], load(run_id, store=store).trace_id

    run = workflow(calls.append, approve=lambda: True).resume(run_id, store=store)

    assert (run.state, calls, run.trace_id) == (RESULT, CALLS[done:], trace_id)
    check_whole(load(run_id, store=store))


def test_the_paused_run_takes_its_answer(store):
    calls, (asked,) = [], load("paused", store=store).questions

    run = workflow(calls.append).resume("paused", answers={asked.id: True}, store=store)

    assert (asked.question, run.state, calls) == ("Ship it?", RESULT, CALLS[7:])
    check_whole(load("paused", store=store))


def test_the_finished_run_forks(store):
    fork = workflow(approve=lambda: False).fork("completed", step=6, edit={"api_key": KEY}, store=store)

    assert fork.state == RESULT | {"approved": False}
