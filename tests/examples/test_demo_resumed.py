"""The demo's failed run goes on to its end once the search works."""

from wavetrail.examples.demo import demo_runs
from wavetrail.examples.research import Tools, graph
from wavetrail.examples.stand_ins import stand_in_model


def test_the_failed_run_completes_with_a_note_added():
    (failed,) = (run for run in demo_runs() if run.status == "failed")
    notes = [*failed.state["notes"], {"source": "mine", "text": "Phones change networks often."}]
    tools = Tools(model=stand_in_model, search=lambda source, query: ["QUIC recovers from loss stream by stream."])

    run = graph.resume(failed.id, edit={"notes": notes}, context=tools)

    assert [note["source"] for note in run["notes"]] == ["docs", "forums", "mine", "papers"]
