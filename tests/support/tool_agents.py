"""Agents that call tools: a real LangGraph one on the scripted server, and one that only keeps messages."""

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from tests.support.calls import tool_request
from tests.support.chat import ChatServer, Reply
from wavetrail import END, Graph, instrument, load


@tool
def tides(port: str) -> str:
    """The next high tide."""
    if port == "Atlantis":
        raise LookupError("No such port: Atlantis")
    return f"High tide at {port} is at 6"


@tool
def weather(port: str) -> str:
    """The forecast."""
    return "Calm"


def harbour_agent():
    """A run in which `tides` is called three times and fails once, and `weather` is called once."""
    script = [
        Reply("Let me look.", tools=[("tides", {"port": "Hull"}), ("weather", {"port": "Hull"})]),
        Reply(tools=[("tides", {"port": "Atlantis"})]),
        Reply(tools=[("tides", {"port": "Leith"})]),
        "Sail at 6.\nThe sea is calm.",
    ]
    with ChatServer(*script) as server:
        model = ChatOpenAI(model="gpt-4o", base_url=server.url, api_key="none").bind_tools([tides, weather])
        graph = StateGraph(MessagesState)
        graph.add_node("agent", lambda state: {"messages": [model.invoke(state["messages"])]})
        graph.add_node("tools", ToolNode([tides, weather], handle_tool_errors=True))
        graph.add_edge(START, "agent").add_conditional_edges("agent", tools_condition).add_edge("tools", "agent")
        instrument(graph.compile(name="harbour")).invoke({"messages": [("user", "When can I sail?")]})
    return load("last")


def replayed(messages, given=1):
    """A graph that says `messages` one a step, with `tools` giving the tools' results. It reports no calls."""

    def say(state):
        return {"messages": [messages[len(state["messages"])]]}

    def due(state):
        rest = messages[len(state["messages"]) :]
        return END if not rest else "tools" if rest[0]["role"] == "tool" else "agent"

    graph = Graph("replayed", reducers={"messages": lambda old, new: old + new})
    graph.add_node("agent", say).add_node("tools", say).add_edge("tools", "agent")
    graph.add_edge("agent", "tools", cond=lambda s: due(s) == "tools")
    graph.add_edge("agent", "agent", cond=lambda s: due(s) == "agent")
    graph.add_edge("agent", END, cond=lambda s: due(s) == END)
    graph.set_loop("agent", max_laps=len(messages), converge=None)
    return graph.run({"messages": messages[:given]}, store="memory")


def chat_using(names):
    """The messages of a chat in which each of `names` is called in turn."""
    messages = [{"role": "user", "content": "Go."}]
    for at, name in enumerate(names):
        messages += [tool_request(name, f"c{at}", n=at), {"role": "tool", "tool_call_id": f"c{at}", "content": f"{at}"}]
    return [*messages, {"role": "assistant", "content": "Done."}]
