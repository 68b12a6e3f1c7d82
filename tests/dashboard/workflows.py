"""The workflows whose runs the dashboard's tests look at."""

import operator

from wavetrail import Graph, Unchanged

MARKUP = '<img src="/planted"><b>x</b> ![m](/planted) **y** "}; 起草'


def article(name):
    def write(state):
        return {"draft": state["drafts"][state["tries"]], "tries": state["tries"] + 1}

    return (
        Graph(name)
        .add_node("plan", lambda s: {"tries": 0})
        .add_node("research", lambda s: {"notes": "月球的引力造成潮汐"})
        .add_node("outline", lambda s: {"headings": ["Moon", "Sun"]})
        .add_node("write", write)
        .add_node("review", lambda s: {"ok": s["draft"] == "good"})
        .add_node("publish", lambda s: {"published": True})
        .add_edge("plan", "research")
        .add_edge("plan", "outline")
        .add_edge("research", "write")
        .add_edge("outline", "write")
        .add_edge("write", "review")
        .add_edge("review", "write", cond=lambda s: not s["ok"])
        .add_edge("review", "publish", cond=lambda s: s["ok"])
        .set_loop("write", converge=Unchanged(ignore=["tries"]))
    )


def hostile():
    def fail(state):
        raise ValueError(MARKUP)

    graph = Graph(MARKUP).add_node(MARKUP, lambda s: {MARKUP: MARKUP, "__proto__": "\x1b[31m"})
    return graph.add_node("fail", fail).add_edge(MARKUP, "fail")


def long_chat(turns):
    return (
        Graph("long", reducers={"messages": operator.add})
        .add_node("say", lambda s: {"messages": [f"message {len(s['messages'])}"]})
        .add_edge("say", "say", cond=lambda s: len(s["messages"]) < turns)
        .set_loop("say", max_laps=turns)
    )
