import pytest

from tests.support.spans import collected
from wavetrail.examples.demo import demo_runs
from wavetrail.examples.research import Tools, graph
from wavetrail.examples.stand_ins import stand_in_model


def test_one_run_passes_one_converges_and_one_fails():
    with collected():
        passes, stalls, fails = demo_runs()

    [call] = passes.steps[0].spans
    assert (call.name, call.model, call.output_tokens) == ("stand-in model", "gpt-4.1", 5)
    assert all(run.usage.cost > 0 for run in (passes, stalls, fails))

    assert (passes.status, passes.findings) == ("completed", [])
    assert passes["briefing"].endswith("between zero and the current backoff.")
    assert [node for wave, node in passes.path if wave == 2] == [
        "search_docs",
        "search_papers",
        "search_forums",
    ]
    assert "dig_deeper" not in [node for _, node in passes.path]

    assert (stalls.status, stalls.state["approved"]) == ("stopped", False)
    assert [(loop.reason, loop.laps) for loop in stalls.loops] == [("converged", 4)]
    assert [finding.kind for finding in stalls.findings] == ["stalled_loop"]
    assert (4, "dig_deeper") in stalls.path

    assert (fails.status, fails.snapshot.error.node) == ("failed", "search_papers")
    assert all(run.tags == {"model": "stand-in"} for run in (passes, stalls, fails))


def test_the_agent_takes_any_model_and_search():
    tools = Tools(model=lambda prompt: "Approved.", search=lambda source, query: [source])
    run = graph.run({"topic": "Tides"}, context=tools)
    assert run["briefing"] == "# Tides\n\nApproved."


def test_the_stand_in_says_what_it_knows():
    with pytest.raises(LookupError, match="know only 'Why retries need jitter'"):
        stand_in_model("Write a briefing on: Tides")
