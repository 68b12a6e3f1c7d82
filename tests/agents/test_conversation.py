"""The conversations of LangGraph agents that work together."""

import warnings

from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import create_react_agent

from wavetrail import instrument, load
from wavetrail.insight.run_view import RunView


class Model(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def model(*replies):
    return Model(messages=iter(replies), disable_streaming=True)


def asking(name, *topics):
    return AIMessage("", tool_calls=[{"id": f"{name}-{q}", "name": name, "args": {"q": q}} for q in topics])


def agent(model, tools, prompt):
    with warnings.catch_warnings(action="ignore"):
        return create_react_agent(model, tools, prompt=prompt)


def view_of(app, *messages):
    instrument(app).invoke({"messages": [*messages]})
    return RunView(load("last").snapshot)


def test_agents_that_are_tools_are_nested_and_each_keeps_its_thread():
    @tool
    def search(q: str) -> str:
        """Search."""
        return f"About {q}."

    experts = {q: agent(model(asking("search", q), f"Found {q}."), [search], "You are an expert.") for q in "ab"}

    @tool
    def expert(q: str) -> str:
        """Ask an expert."""
        return experts[q].invoke({"messages": [("user", q)]})["messages"][-1].content

    view = view_of(agent(model(asking("expert", "a", "b"), "Done."), [expert], "You lead."), ("user", "Go."))

    assert [(each.agent, each.message.text) for each in view.conversation if each.message.text] == [
        ((), "You lead."),
        ((), "Go."),
        (("expert",), "You are an expert."),
        (("expert",), "a"),
        (("expert",), "Found a."),
        (("expert",), "b"),
        (("expert",), "Found b."),
        ((), "Done."),
    ]
    followed = {later.reply.text: earlier.messages[1].text for later, earlier in view.earlier_calls.items()}
    assert followed == {"Found a.": "a", "Found b.": "b", "Done.": "Go."}
    assert all(call.inside.arguments == call.arguments for call in view.calls if call.name == "search")


def test_what_a_summariser_drops_stays_and_what_was_said_twice_is_there_twice():
    talker = model("One.", "Two.")

    def chat(state):
        return {"messages": [talker.invoke([("system", "Be brief."), *state["messages"]])]}

    def summarise(state):
        return {"messages": [*(RemoveMessage(each.id) for each in state["messages"][:-1]), HumanMessage("So far: hi.")]}

    graph = StateGraph(MessagesState).add_sequence([("first", chat), summarise, ("second", chat)])
    view = view_of(graph.add_edge(START, "first").compile(), ("user", "Hi."), ("ai", "Yes?"), ("user", "Hi."))

    said = [each.message.text for each in view.conversation]
    assert said == ["Be brief.", "Hi.", "Yes?", "Hi.", "One.", "So far: hi.", "Two."]


def test_the_system_prompt_of_an_agent_in_a_tool_comes_before_its_task():
    @tool
    def expert(q: str):
        """Ask the expert."""
        return inner.invoke({"messages": [HumanMessage(q)]})["messages"][-1].content

    with warnings.catch_warnings(action="ignore"):
        inner = create_react_agent(model("At 6."), [], prompt="You know tides.")
        outer = create_react_agent(model(asking("expert", "Tide?"), "Six."), [expert], prompt="Be brief.")
    instrument(outer).invoke({"messages": [HumanMessage("When?")]})

    said = [message.text for message in load("last").conversation if message.text]
    assert said == ["Be brief.", "When?", "You know tides.", "Tide?", "At 6.", "Six."]
