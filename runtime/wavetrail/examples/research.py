"""A research-and-write agent: a fan-out, a branch and a rewrite loop.

    plan ─┬─ search_docs ───┬─ outline ─┬──────────────┬─ write ⇄ review ─ publish
          ├─ search_papers ─┤           └─ dig_deeper ─┘
          └─ search_forums ─┘

A node takes the state and returns the fields that it wants to change. The model and the search engine come
in through `context=`, so they stay out of the record, and real ones fit where the stand-ins do:

    run = graph.run({"topic": "..."}, context=Tools(model=my_model, search=my_search))
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from wavetrail import Graph, Unchanged, current

State = dict[str, Any]

ENOUGH_NOTES = 3


@dataclass(frozen=True)
class Tools:
    model: Callable[[str], str]
    """Takes a prompt and returns the reply."""
    search: Callable[[str, str], list[str]]
    """Takes a source and a query, and returns passages."""


def tools() -> Tools:
    context: Tools = current().context
    return context


def plan(state: State) -> State:
    return {"query": tools().model(f"Suggest a search query for a briefing on: {state['topic']}")}


def search(source: str, state: State) -> State:
    passages = tools().search(source, state["query"])
    return {"notes": [{"source": source, "text": passage} for passage in passages]}


def outline(state: State) -> State:
    reply = tools().model(f"Outline a briefing on: {state['topic']}\nNotes: {state['notes']}")
    return {"sections": reply.splitlines()}


def write(state: State) -> State:
    prompt = f"Write a briefing on: {state['topic']}\nSections: {state['sections']}\nNotes: {state['notes']}"
    if "draft" in state:
        prompt += f"\nYour last draft: {state['draft']}\nThe reviewer said: {state['feedback']}"
    return {"draft": tools().model(prompt), "attempts": state.get("attempts", 0) + 1}


def review(state: State) -> State:
    feedback = tools().model(
        f"Review this briefing on: {state['topic']}\n{state['draft']}\nSay 'Approved.' or what to fix."
    )
    return {"approved": feedback.startswith("Approved"), "feedback": feedback}


def publish(state: State) -> State:
    return {"briefing": f"# {state['topic']}\n\n{state['draft']}"}


def enough_notes(state: State) -> bool:
    return len(state["notes"]) >= ENOUGH_NOTES


def too_few_notes(state: State) -> bool:
    return not enough_notes(state)


graph = (
    # The searches run at the same time, so `notes` needs a reducer to say how their results combine.
    Graph("research-and-write", reducers={"notes": operator.add})
    .add_node("plan", plan)
    .add_node("search_docs", partial(search, "docs"))
    .add_node("search_papers", partial(search, "papers"))
    .add_node("search_forums", partial(search, "forums"))
    .add_node("outline", outline)
    .add_node("dig_deeper", partial(search, "archive"))
    .add_node("write", write)
    .add_node("review", review)
    .add_node("publish", publish)
    .set_entry("plan")
    # The fan-out. `outline` runs once, when all three searches are done.
    .add_edge("plan", "search_docs")
    .add_edge("plan", "search_papers")
    .add_edge("plan", "search_forums")
    .add_edge("search_docs", "outline")
    .add_edge("search_papers", "outline")
    .add_edge("search_forums", "outline")
    # The branch.
    .add_edge("outline", "write", cond=enough_notes)
    .add_edge("outline", "dig_deeper", cond=too_few_notes)
    .add_edge("dig_deeper", "write")
    # The loop. `attempts` goes up on every lap, so it must not count as progress.
    .add_edge("write", "review")
    .add_edge("review", "write", cond=lambda s: not s["approved"])
    .add_edge("review", "publish", cond=lambda s: s["approved"])
    .set_loop("write", max_laps=10, converge=Unchanged(ignore=["attempts"]))
)
