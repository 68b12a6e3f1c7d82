"""The runs of `wavetrail demo`: a chat with the support agent, and three runs of the research agent."""

import logging
from collections.abc import Iterator
from pathlib import Path

from wavetrail import Run, RunFailed
from wavetrail.examples.chat_stand_in import SCRIPT, USER, stand_in_chat
from wavetrail.examples.research import Tools, graph
from wavetrail.examples.stand_ins import SCRIPTS, stand_in_model, stand_in_search
from wavetrail.examples.support import chat


def demo_chat(store: str | Path | None = None) -> list[Run]:
    """Ask the support agent the three questions that its stand-in knows, in one session."""
    return chat(SCRIPT, stand_in_chat, user=USER, store=store)


def demo_runs(store: str | Path | None = None) -> Iterator[Run]:
    """Run the research agent on three topics: one passes, one converges without passing, and one fails."""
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
