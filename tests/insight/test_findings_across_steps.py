"""Findings about parallel steps, fallbacks, barriers, repeated calls and subgraphs."""

import operator
from dataclasses import dataclass, field

import pytest

from tests.insight.test_findings import article, drafting, kinds, only, record
from tests.support.faulty_runs import two_branches
from tests.support.snapshots import shape, snapshot, step
from wavetrail import END, Graph
from wavetrail.insight.findings import findings
from wavetrail.insight.walk import walk


def graph_of(paths, reducers=None, **nodes):
    graph, described = Graph(reducers=reducers or {}), shape(paths)
    for node in described["nodes"]:
        graph.add_node(node["name"], nodes.get(node["name"], lambda s: None))
    for edge in described["edges"]:
        graph.add_edge(edge["source"], edge["target"])
    return graph


def without_reads(run):
    steps = [each.model_copy(update={"reads": [], "condition_reads": []}) for each in run.steps]
    return run.model_copy(update={"steps": steps, "source": "langgraph"})


def price(state):
    return {"price": 5}


def total(state):
    return {"total": state.get("price", 0) * 2}


def add_note(state):
    return {"notes": [len(state["notes"])]}


HEALTHY = {
    "a fan-out with a reducer": lambda: record(
        graph_of("s>a>j s>b>j", {"notes": operator.add}, a=add_note, b=add_note, j=add_note), {"notes": []}
    ),
    "a read after the join": lambda: record(graph_of("s>a>j s>b>j", a=price, j=total)),
    "a default that a later step of the same branch fills": lambda: record(graph_of("s>a>b s>c", a=total, b=price)),
    "a write of the same value": lambda: record(graph_of("s>a s>b", a=price, b=total), {"price": 5}),
    "a copy of the whole state": lambda: record(graph_of("s>a s>b", a=price, b=lambda s: {**s, "x": 1}), {"price": 1}),
    "an update long after a side branch read it": lambda: record(
        graph_of("s>log s>a>b", s=price, log=total, b=lambda s: {"price": 6})
    ),
    "writes in sequence": lambda: without_reads(record(graph_of("a>b a>c", a=price, b=lambda s: {"price": 6}))),
    "quick branches of unequal length": lambda: record(graph_of("s>a>b>c>j s>d>j")),
    "waits of microseconds": lambda: snapshot(*two_branches(scale=0.001)),
    "a wait for a field that the slow node wrote": lambda: snapshot(*two_branches(reads=["crawl_done"])),
    "a join that waits for its own slow input": lambda: snapshot(
        shape("a>j b>j"), [step("a", 1), step("b", 1, (0, 900)), step("j", 2, (900, 1800), after=[0, 1])]
    ),
    "a join that waits for a branch that is then routed away": lambda: snapshot(
        shape("a>j b>j"), [step("a", 1), step("b", 1, (0, 900)), step("j", 2, (900, 1800), after=[0])]
    ),
    "a wait that cost nothing": lambda: snapshot(
        shape("a>c b"), [step("a", 1), step("b", 1, (0, 900)), step("c", 2, (900, 901), after=[0])]
    ),
    "a node that ran ahead": lambda: snapshot(
        shape("a>c b"), [step("a", 1), step("b", 1, (0, 900)), step("c", 2, (1, 901), after=[0])]
    ),
    "a record that does not say what led to what": lambda: snapshot(
        shape("a>c b"), [step("a", 1), step("b", 1, (0, 900)), step("c", 2, (900, 1800))]
    ),
    "a retry that worked": lambda: snapshot(
        shape("a"), [step("a", 1, attempts=2, errors=[{"type": "OSError", "message": "busy"}])]
    ),
}


@pytest.mark.parametrize("case", HEALTHY)
def test_a_healthy_run_has_no_findings(case):
    assert findings(HEALTHY[case]()) == []


def test_a_read_of_what_a_sibling_is_writing_is_found_and_the_suggested_edge_mends_it():
    graph = graph_of("s>quote s>bill", quote=price, bill=total)
    finding = only(record(graph, {"price": 1}), "sibling_read")
    assert "bill read `price`, which the parallel node quote was writing" in finding.what
    assert finding.step == 2
    run = eval(f"graph.{finding.fix.split('`')[1]}", {"graph": graph}).run({"price": 1})
    assert (run["total"], run.findings) == (10, [])


def test_a_read_before_a_longer_branch_first_sets_the_field_is_found():
    run = record(graph_of("s>look>quote s>bill", quote=price, bill=total))
    assert "quote wrote only in wave 3" in only(run, "sibling_read").what
    assert findings(without_reads(run)) == []


def test_two_siblings_that_each_add_one_are_told_of_reducers():
    def add(state):
        return {"n": state["n"] + 1}

    assert "give `n` a reducer" in only(record(graph_of("s>a s>b", a=add, b=add), {"n": 0}), "sibling_read").fix


@pytest.mark.parametrize(("reducers", "expected"), [([], ["lost_write"]), (["x"], [])])
def test_a_parallel_overwrite_that_another_framework_allowed_is_found(reducers, expected):
    steps = [step("a", 1, sets={"x": 1}), step("b", 1, sets={"x": 2})]
    assert kinds(snapshot(shape("a b", reducers=reducers), steps, source="llamaindex")) == expected


def test_fallbacks_are_reported_once_with_their_count_and_cause():
    failed = {"degraded": "fallback", "attempts": 3, "errors": [{"type": "TimeoutError", "message": "too\nslow"}]}
    steps = [step("fetch", 1, item=item, **(failed if item else {})) for item in range(3)]
    finding = only(snapshot(shape("fetch"), steps), "degraded")
    assert finding.what == (
        "fetch used its fallback in 2 of its 3 steps, after 3 attempts ended in `TimeoutError: too slow`."
    )
    assert finding.step == 1


def test_a_routers_default_says_where_it_led():
    run = snapshot(shape("triage>human"), [step("triage", 1, degraded="default", edges=[0])])
    assert "took the default to human" in only(run, "degraded").what


def test_a_costly_wait_names_both_nodes_and_what_it_cost():
    finding = only(snapshot(*two_branches()), "barrier_wait")
    assert finding.what == (
        "summarise waited 900 ms for crawl, which it does not depend on, and such waits cost 800 ms of the run's 1.9 s."
    )
    assert (finding.step, "`reads=`" in finding.fix) == (3, True)


@dataclass
class Message:
    content: str
    id: str
    tool_calls: list = field(default_factory=list)
    tool_call_id: str | None = None
    usage_metadata: dict | None = None


def agent(message, query):
    def think(state):
        n = len(state["messages"])
        call = {"name": "search", "args": {"q": query(n)}, "id": f"call_{n}"}
        reply = message(content="", id=f"m{n}", tool_calls=[call], usage_metadata={"input_tokens": 40 * n})
        return {"messages": [reply], "pending": call}

    def tools(state):
        call = state["pending"]["id"]
        return {"messages": [message(content="No results.", id=f"for {call}", tool_call_id=call)]}

    graph = graph_of("think>tools", {"messages": operator.add}, think=think, tools=tools)
    graph.add_edge("tools", "think", cond=lambda s: len(s["messages"]) < 10)
    return record(graph.add_edge("tools", END, cond=lambda s: len(s["messages"]) >= 10), {"messages": []})


@pytest.mark.parametrize("seen", [lambda run: run, without_reads], ids=["reads known", "reads unknown"])
@pytest.mark.parametrize("message", [dict, Message])
def test_an_agent_is_idle_only_if_it_repeats_its_tool_call(message, seen):
    finding = only(seen(agent(message, lambda n: "tides")), "idle_loop")
    assert 'went round 5 times and kept repeating the call `search(q="tides")`' in finding.what
    assert 'converge=Repeating("messages")' in finding.fix
    assert findings(seen(agent(message, lambda n: f"page {n}"))) == []


def test_a_fault_deep_in_a_subgraph_is_reported_once_and_links_to_its_step():
    idle = record(article(drafting("long"), cap=5)).model_dump()
    inner = step("write", 1, steps=idle["steps"], loops=idle["loops"])
    graph = shape("team", team=shape("write", write=idle["graph"]))
    run = snapshot(graph, [step("team", wave, steps=[inner]) for wave in (1, 2)])
    finding = only(run, "idle_loop")
    assert finding.what.startswith("Inside team / write: generate ⇄ validate went round 5 times")
    assert sorted(walk(run), key=lambda visit: visit.index)[finding.step].name == finding.step_name == "0.0.2"
