"""The conversation of a graph that reports no model call comes from its state alone."""

from langchain_core.messages import AIMessage, RemoveMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from tests.support.langgraph import builder, last_run
from tests.support.watching import said
from wavetrail import instrument


def answers(text):
    return lambda state: {"messages": [AIMessage(text)]}


def chat(paths, checkpointer=None, **nodes):
    return instrument(builder(paths, MessagesState, **nodes).compile(checkpointer))


def test_add_messages_gives_each_message_once_with_its_tool_calls():
    request = AIMessage("", tool_calls=[{"name": "search", "args": {"q": "tides"}, "id": "1"}])
    result = ToolMessage("Noon.", tool_call_id="1")
    app = chat(
        "a>b>c",
        a=lambda s: {"messages": request},
        b=lambda s: {"messages": [*s["messages"], result]},
        c=answers("At noon."),
    )

    app.invoke({"messages": [("user", "When?")]})

    _, asked, answered, last = messages = last_run().conversation
    assert [message.role for message in messages] == ["user", "assistant", "tool", "assistant"]
    assert asked.parts == [{"type": "tool_call", "id": "1", "name": "search", "arguments": {"q": "tides"}}]
    assert (answered.parts[0]["response"], last.text) == ("Noon.", "At noon.")


def test_removed_messages_stay_in_the_conversation_and_kept_ones_are_not_repeated():
    def trim(state):
        return {"messages": [RemoveMessage(state["messages"][0].id)]}

    def summarise(state):
        return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), ("system", "So far."), state["messages"][-1]]}

    app = chat("a>trim>b>sum>c", a=answers("One."), trim=trim, b=answers("Two."), sum=summarise, c=answers("One."))
    app.invoke({"messages": [("user", "Count.")]})

    assert said(last_run()) == [
        "user: Count.",
        "assistant: One.",
        "assistant: Two.",
        "system: So far.",
        "assistant: One.",
    ]


def test_a_threads_second_turn_begins_with_its_history():
    app = chat("a", InMemorySaver(), a=answers("Yes."))
    for text in ("First?", "Second?"):
        app.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": "1"}})

    run = last_run()
    assert said(run) == ["user: First?", "assistant: Yes.", "user: Second?", "assistant: Yes."]
    assert run.summary.preview == "Second?"


def test_a_subgraphs_messages_are_not_repeated_by_its_parent():
    inner = builder("x>y", MessagesState, x=answers("Inner."), y=answers("Inner.")).compile()

    chat("a>inner>b", a=answers("Before."), inner=inner, b=answers("After.")).invoke({"messages": [("user", "Go.")]})

    assert said(last_run()) == ["user: Go.", *(f"assistant: {text}." for text in ("Before", "Inner", "Inner", "After"))]
