"""The viewer's types agree with the JSON that Python makes, and the type check notices a wrong field."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.dashboard import chats as chatting
from tests.dashboard.conversations import delegating, retried, summarised, tide_agent
from tests.dashboard.inspected import essay, retried_item
from tests.dashboard.workflows import article, long_chat
from tests.support.servers import unavailable
from tests.support.snapshots import shape, snapshot, step
from wavetrail import Graph, RunFailed, ask, session, viewer
from wavetrail.insight.across import across, digest
from wavetrail.insight.replay import replay
from wavetrail.insight.replay.comparison import comparison
from wavetrail.stores import open_store
from wavetrail_dashboard.transcripts import Transcripts

ROOT = Path(__file__).parents[2]
TSC = ROOT / "node_modules" / ".bin" / "tsc"


@pytest.fixture
def copy(tmp_path):
    """A copy of the viewer with the project's TypeScript settings, which a test may edit."""
    if not TSC.exists():
        unavailable("TypeScript is not installed. Run `npm install`.")
    for name in ("tsconfig.json", "package.json"):
        shutil.copy(ROOT / name, tmp_path)
    return shutil.copytree(Path(viewer.__file__).parent, tmp_path / "runtime" / "wavetrail" / "viewer")


def type_errors(folder, *arguments):
    return subprocess.run([TSC, *arguments], cwd=folder, capture_output=True, text=True, check=False).stdout


def varied_runs():
    with pytest.raises(RunFailed) as failure:
        article("failing").run({"drafts": []})
    paused = Graph().add_node("confirm", lambda s: {"ok": ask("Go on?")}).run({})
    graph = article("passing")
    passed = graph.run({"drafts": ["poor", "good"]})
    fork = graph.fork(passed.id, step=3, edit={"drafts": ["good", "good"]})
    chat = long_chat(8).run({"messages": []})
    stack = snapshot(shape(" ".join(f"pick>tool_{n}" for n in range(8))), [step("pick", 1, edges=[5])])
    return [essay(), retried_item(), stack, *(run.snapshot for run in (failure.value.run, paused, chat, passed, fork))]


@pytest.mark.usefixtures("spans")
def test_the_json_that_python_makes_fits_the_types(copy):
    with session("harbour", user="al"):
        chats = chatting.talk(chatting.chat("gpt-4o"), ["Hello", "When is the tide?"], store=copy / "store")
    runs = [*varied_runs(), *(run.snapshot for run in chats)]
    samples = [("Replay", replay(run)) for run in runs]
    samples += [("Replay", replay(make().snapshot)) for make in (tide_agent, summarised, retried, delegating)]
    samples += [("Comparison", comparison(a, b)) for a, b in zip(runs, [*runs[1:], runs[-1]], strict=True)]
    samples += [("Across", across(runs[0].graph, {run.id: digest(run) for run in runs}))]
    samples += [("Transcript", Transcripts(open_store(copy / "store")).of("harbour", [run.id for run in chats]))]
    lines = [f"({json.dumps(value)}) satisfies {name};" for name, value in samples]
    header = 'import type { Across, Comparison, Replay, Transcript } from "./types.js";'
    (copy / "samples.ts").write_text("\n".join([header, *lines]))
    assert type_errors(copy, "samples.ts", "--strict", "--noEmit", "--target", "es2024", "--module", "nodenext") == ""


def test_a_misspelt_field_fails_the_check(copy):
    panel = copy / "panels" / "step.js"
    panel.write_text(panel.read_text("utf-8").replace("step.duration", "step.duraton"), "utf-8")
    assert "Property 'duraton' does not exist on type 'Step'" in type_errors(copy)
