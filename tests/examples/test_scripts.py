"""The scripts in examples/, run as a user runs them, with the real OpenAI client and a stand-in for the model."""

import json
import subprocess
import sys
from pathlib import Path

from tests.support.chat import chat_server
from tests.support.graphs import kinds, loops, waves
from tests.support.servers import ROOT, environment
from wavetrail import load

WORDY = "The kettle that boils your water before you have even found a cup"


def run_script(name, answer, *arguments):
    """The lines that it printed, and its run."""
    with chat_server(answer) as url:
        env = environment(OPENAI_BASE_URL=url, OPENAI_API_KEY="none", MODEL="small", NO_PROXY="127.0.0.1", PYTHONUTF8=1)
        command = [sys.executable, ROOT / "examples" / f"{name}.py", *arguments]
        result = subprocess.run(command, env=env, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines(), load("last")


def calling(*orders, lap=0):
    functions = [{"name": "find_order", "arguments": json.dumps({"order": order})} for order in orders]
    return {"tool_calls": [{"id": f"{lap}-{at}", "type": "function", "function": f} for at, f in enumerate(functions)]}


def test_the_rewrite_loop_feeds_the_reason_back_and_records_the_clients_spans_under_the_node():
    def answer(messages):
        return "Tea, now." if "That has 13 words" in messages[-1]["content"] else WORDY

    printed, run = run_script("rewrite_loop", answer, "a kettle")

    assert (printed, loops(run)) == (["Tea, now."], [("write", 2, "exited")])
    assert [
        (step.node, span.parent_id == step.span_id, span.model, span.input_tokens, span.output_tokens)
        for step in run.steps
        for span in step.spans
    ] == [("write", True, "small", 1, 13), ("write", True, "small", 3, 2)]


def test_the_rewrite_loop_outlasts_a_busy_server_and_gives_up_on_a_model_that_barely_changes_its_text():
    replies = iter([503, WORDY, f"{WORDY}.", f"{WORDY}!"])
    printed, run = run_script("rewrite_loop", lambda messages: next(replies), "a kettle")

    assert [error.type for error in run.steps[0].errors] == ["InternalServerError"]
    assert (printed[0], loops(run)) == ("No tagline passed.", [("write", 3, "converged")])
    assert kinds(run) == ["stalled_loop"]


def test_the_agent_calls_tools_in_one_wave_and_hears_of_a_bad_call():
    def answer(messages):
        results = [message["content"] for message in messages if message["role"] == "tool"]
        return " / ".join(results) or calling("A1", "Z9")

    printed, run = run_script("tool_agent", answer, "Where are A1 and Z9?")

    assert printed == ["delivered on Monday / The call failed: KeyError('Z9')"]
    assert waves(run) == "think | act act | think"


def test_the_agent_is_stopped_when_it_repeats_a_call_under_new_ids():
    printed, run = run_script("tool_agent", lambda messages: calling("B2", lap=len(messages)), "Where is B2?")

    assert (printed[0], loops(run)) == ("I could not find out.", [("think", 3, "converged")])
    assert "find_order" in printed[1]


def test_the_supervisor_hands_work_out_until_it_is_done():
    choices = iter(["research", "I would pick writer.", "done"])

    def answer(messages):
        prompt = messages[-1]["content"]
        return next(choices) if prompt.startswith("You lead") else f"[{prompt.split()[0]}]"

    printed, run = run_script("supervisor", answer, "Why are there tides?")

    assert waves(run) == "supervisor | research | supervisor | writer | supervisor"
    assert [step.node for step in run.steps[3].steps] == ["draft", "edit"]
    assert (printed, run["notes"]) == (["[Tighten]"], ["[List]"])


def test_map_reduce_keeps_the_files_in_order_and_goes_on_without_one_that_fails():
    for name in "ac":
        Path(name).write_text(f"text of {name}")

    def answer(messages):
        instruction, _, text = messages[0]["content"].partition("\n\n")
        return text.upper() if instruction.startswith("Summarise") else text

    printed, run = run_script("map_reduce", answer, "a", "missing", "c")

    assert printed[:3] == ["a: TEXT OF A", "missing: (no summary)", "c: TEXT OF C"]
    assert kinds(run) == ["degraded"]


def test_the_refund_waits_for_a_person_and_is_not_paid_on_a_no():
    printed, run = run_script("refund", lambda messages: "Sorry.", "It broke.")
    assert printed == ["Refund $40 with this reply?", "Sorry."]

    options = ["--graph", f"{ROOT / 'examples/refund.py'}:graph", "--answer", f"{run.questions[0].id}=no"]
    env = environment(OPENAI_API_KEY="none", MODEL="small")
    subprocess.run([sys.executable, "-m", "wavetrail", "resume", run.id, *options], env=env, check=True)

    assert (load(run.id)["approved"], "paid" in load(run.id)) == (False, False)
