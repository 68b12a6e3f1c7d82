"""The three runs of `wavetrail demo`: one passes, one converges without passing, and one fails."""

from collections.abc import Iterator
from pathlib import Path

from wavetrail import Run, RunFailed
from wavetrail.examples.research import Tools, graph
from wavetrail.examples.stand_ins import SCRIPTS, stand_in_model, stand_in_search


def demo_runs(store: str | Path | None = None) -> Iterator[Run]:
    """Run the agent on each topic that the stand-ins know."""
    tools = Tools(model=stand_in_model, search=stand_in_search)
    for script in SCRIPTS:
        try:
            yield graph.run({"topic": script.topic}, context=tools, tags={"model": "stand-in"}, store=store)
        except RunFailed as failure:
            yield failure.run  # a failed run is recorded like any other
