"""The three runs of `wavetrail demo`: one passes, one converges without passing, and one fails."""

import logging
from collections.abc import Iterator
from pathlib import Path

from wavetrail import Run, RunFailed
from wavetrail.examples.research import Tools, graph
from wavetrail.examples.stand_ins import SCRIPTS, stand_in_model, stand_in_search


def demo_runs(store: str | Path | None = None) -> Iterator[Run]:
    """Run the agent on each topic that the stand-ins know."""
    tools = Tools(model=stand_in_model, search=stand_in_search)
    log = logging.getLogger("wavetrail")
    for script in SCRIPTS:
        log.addFilter(_is_unplanned)
        try:
            run = graph.run({"topic": script.topic}, context=tools, tags={"model": "stand-in"}, store=store)
        except RunFailed as failure:
            run = failure.run  # a failed run is recorded like any other
        finally:
            log.removeFilter(_is_unplanned)
        yield run


def _is_unplanned(warning: logging.LogRecord) -> bool:
    """Passes every warning but the advice on the loop that stalls on purpose, which the demo explains itself."""
    return "set_loop(" not in warning.getMessage()
