"""Watching an AutoGen GraphFlow changes nothing, even when the watching goes wrong."""

import asyncio
import re
import subprocess
import sys
from pathlib import Path

import pytest
from autogen_agentchat.base import TaskResult
from autogen_agentchat.teams import GraphFlow, RoundRobinGroupChat

from tests.support.autogen_flows import Says, diamond, flow, review, searcher, streamer, stuck
from tests.support.watching import wait_for_writes
from wavetrail import Unchanged, instrument, load, runs
from wavetrail.adapters.autogen import hooks
from wavetrail.adapters.autogen.conversation import Conversation
from wavetrail.adapters.autogen.turns import AgentTurn
from wavetrail.adapters.frameworks import FRAMEWORKS
from wavetrail.adapters.guard import Guard
from wavetrail.adapters.options import default_options
from wavetrail.adapters.registry import instrument_all

ROOT = Path(__file__).parents[2]
FLOWS = {
    "diamond": diamond,
    "loop": review,
    "limit": stuck,
    "tools": lambda: review(searcher(["tides", "broken", "moon"])),
    "chunks": lambda: review(streamer()),
    "failure": lambda: flow(["a", Says("b", KeyError("quota"))], "ab"),
}


def seen(team, task="go"):
    """All that a caller sees of a run, less ids, times and the frames in an error's text."""

    def plain(item):
        if isinstance(item, TaskResult):
            return item.stop_reason, [*map(plain, item.messages)]
        return type(item), item.model_dump(exclude={"id", "created_at", "full_message_id"})

    async def stream():
        items = []
        try:
            async for item in team.run_stream(task=task):
                items.append(plain(item))
        except Exception as error:
            items.append((type(error), str(error).partition("\nTraceback")[0]))
        return items

    return asyncio.run(stream())


def warnings(caplog):
    return [record.message for record in caplog.records if record.name == "wavetrail"]


@pytest.mark.parametrize("make", FLOWS.values(), ids=FLOWS)
def test_the_stream_the_result_and_the_exception_are_the_same(make, caplog):
    expected = seen(make())
    assert not runs()

    assert seen(instrument(make())) == expected
    assert (len(runs()), warnings(caplog)) == (1, [])


@pytest.mark.parametrize("task", [[], 7, ["text"]])
def test_a_malformed_task_is_refused_by_autogen(task, caplog):
    assert seen(instrument(diamond()), task) == seen(diamond(), task)
    assert (load("last").error.type, warnings(caplog)) == ("ValueError", [])


def test_instrumenting_twice_gives_the_same_flow_and_records_once(request):
    request.addfinalizer(default_options.clear)
    team, (autogen,) = diamond(), [each for each in FRAMEWORKS if each.name == "autogen"]
    instrument_all(autogen)
    instrument_all(autogen)

    assert instrument(instrument(team)) is team
    assert type(team) is GraphFlow
    seen(team)
    seen(RoundRobinGroupChat([Says("a")], max_turns=1))
    assert [len(load(run.id).steps) for run in runs()] == [4]


def test_a_condition_is_asked_once():
    asked = []
    seen(instrument(flow("ab", ("a", "b", {"condition": lambda message: asked.append(message.source) or True}))))

    assert asked == ["a"]


def test_a_second_call_during_a_run_is_refused_and_leaves_the_first_alone():
    async def overlap():
        await anext(stream := (team := instrument(diamond())).run_stream(task="go"))
        with pytest.raises(ValueError, match="already running"):
            await team.run(task="too")
        return [item async for item in stream]

    asyncio.run(overlap())

    assert [(run.status, len(load(run.id).steps)) for run in runs()] == [("completed", 4)]


def test_a_store_that_cannot_be_written_is_logged_once(monkeypatch, caplog):
    Path("file").touch()
    monkeypatch.setenv("WAVETRAIL_STORE", "file/runs")

    assert seen(instrument(review())) == seen(review())
    wait_for_writes()
    assert len(warnings(caplog)) == 1


@pytest.mark.parametrize(
    ("cls", "method"),
    [
        *((Conversation, name) for name in ("__init__", "select", "ask", "append", "stall", "finish")),
        (AgentTurn, "hear"),
    ],
)
def test_a_fault_in_the_adapter_is_logged_once(cls, method, monkeypatch, caplog):
    monkeypatch.setattr(hooks, "guard", Guard("AutoGen"))
    monkeypatch.setattr(cls, method, lambda *args: 1 / 0)

    assert seen(instrument(review(), converge=Unchanged())) == seen(review())
    assert ["ZeroDivisionError" in warning for warning in warnings(caplog)] == [True]


def python(*args):
    return subprocess.run([sys.executable, *args], capture_output=True, text=True, check=True)


def test_wavetrail_run_records_an_unedited_script(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    Path("app.py").write_text(
        "import asyncio\n"
        "from tests.support.autogen_flows import stuck\n"
        "print(asyncio.run(stuck().run(task='go')).stop_reason)\n"
    )

    watched = python("-m", "wavetrail", "run", "app.py")

    assert watched.stdout == python("app.py").stdout == "Maximum number of turns 12 reached.\n"
    assert "repeating" in watched.stderr
    assert [len(load(run.id).steps) for run in runs()] == [12]


def test_the_example_in_the_docs_prints_what_it_says():
    section = (ROOT / "docs/instrumenting.md").read_text().partition("## AutoGen GraphFlow")[2]
    example = re.search(r"```py\n(.*?)```", section, re.DOTALL)[1]

    assert python("-c", example).stdout == example.rpartition("# ")[2]
