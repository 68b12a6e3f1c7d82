"""LangGraph workflows, and a model that needs no network."""

import asyncio
import operator
import warnings
from typing import Annotated

import jsonpatch
import orjson
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import create_react_agent
from typing_extensions import TypedDict

import wavetrail


class State(TypedDict, total=False):
    n: int
    text: str
    log: Annotated[list, operator.add]


def says(word):
    return lambda state: {"log": [word]}


def builder(paths, schema=State, **nodes):
    """A graph from paths such as "a>b>d a>c>d". The first node is its entry, and a node not given logs its name."""
    routes = [path.split(">") for path in paths.split()]
    graph = StateGraph(schema)
    for name in dict.fromkeys(name for route in routes for name in route):
        node = nodes.get(name, says(name))
        node, options = node if isinstance(node, tuple) else (node, {})
        graph.add_node(name, node, **options)
    graph.add_edge(START, routes[0][0])
    for route in routes:
        for at in range(len(route) - 1):
            graph.add_edge(route[at], route[at + 1])
    return graph


def looping(work, until, paths="work>check"):
    routes = {"again": "work", "done": END}
    graph = builder(paths, work=work, check=lambda state: None)
    return graph.add_conditional_edges("check", lambda state: "done" if until(state) else "again", routes)


def stalling():
    return looping(lambda state: {"text": "same"}, until=lambda state: False)


def fails(state):
    raise ValueError("no good")


class Scripted(BaseChatModel):
    """Asks for a search of each of its queries in turn, and then answers."""

    queries: tuple[str, ...] = ()
    model: str = "scripted-1"

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        turn = sum(message.type == "ai" for message in messages)
        calls = [{"name": "search", "args": {"q": q}, "id": f"call{turn}"} for q in self.queries[turn : turn + 1]]
        usage = {"input_tokens": 10 * len(messages), "output_tokens": 3, "total_tokens": 10 * len(messages) + 3}
        reply = AIMessage("" if calls else "High at noon.", tool_calls=calls, usage_metadata=usage, id=f"ai{turn}")
        return ChatResult(generations=[ChatGeneration(message=reply)])


@tool
def search(q: str) -> str:
    """Look something up."""
    return f"About {q}."


def last_run():
    """The newest run, whose patches must add up to its state."""
    run = wavetrail.load("last")
    written = orjson.loads(run.save("last.json").read_bytes())
    patch = [op for step in written["steps"] for op in step["patch"]]
    assert jsonpatch.apply_patch(written["input"], patch) == written["state"]
    return run


def agent(*queries, tools=(search,), **options):
    with warnings.catch_warnings(action="ignore"):  # It is moving to the langchain package.
        return create_react_agent(Scripted(queries=queries), list(tools), **options)


def question():
    return {"messages": [HumanMessage("When is high tide?", id="question")]}


def drain(stream):
    async def read():
        return [item async for item in stream]

    return asyncio.run(read())


def watched(graph, given=None, config=None, **options):
    """The run of one call. It must have ended with the state that LangGraph gave."""
    result = wavetrail.instrument(graph, **options).invoke({"n": 0} if given is None else given, config)
    run = last_run()
    assert run.state == {field: value for field, value in result.items() if field != "__interrupt__"}
    return run


def edges_taken(run, step):
    return [run.snapshot.graph.edges[edge].target for edge in step.edges]
