"""A session's runs as one transcript."""

import operator

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

import wavetrail
from tests.dashboard.chats import chat, talk
from tests.support.calls import model_call, system, user
from wavetrail import Graph, RunFailed, ask
from wavetrail.insight.run_view import RunView
from wavetrail.insight.session_turns import next_turn

pytestmark = pytest.mark.usefixtures("spans")

TEXTS = ["yes", "yes", "no", "yes"]
HISTORIES = {
    "whole": lambda said: said,
    "none": lambda said: [],
    "last three": lambda said: said[-3:],
    "last one": lambda said: said[-1:],
}


def turns_of(runs):
    turns = []
    for run in runs:
        turns.append(next_turn(turns, RunView(run.snapshot)))
    return turns


def said(runs):
    return [[message.text for message, aside in turn.messages if not aside] for turn in turns_of(runs)]


def asides(runs):
    return [[aside for _, aside in turn.messages if aside] for turn in turns_of(runs)]


def graph_of(*nodes):
    graph = Graph("chat", reducers={"messages": operator.add})
    for at, node in enumerate(nodes):
        graph.add_node(node.__name__, node)
        if at:
            graph.add_edge(nodes[at - 1].__name__, node.__name__)
    return graph


def noted(state):
    return {"messages": [{"role": "assistant", "content": "Noted."}]}


def guard(state):
    model_call([system("Is it allowed?"), user("Check the request.")], "It is.")


@pytest.mark.parametrize("history", HISTORIES.values(), ids=HISTORIES)
@pytest.mark.parametrize("graph", [chat, lambda: graph_of(noted)], ids=["with calls", "with no calls"])
def test_history_is_shown_once_and_what_is_said_twice_is_shown_twice(graph, history):
    assert said(talk(graph(), TEXTS, history)) == [[text, "Noted."] for text in TEXTS]


@pytest.mark.parametrize("history", HISTORIES.values(), ids=HISTORIES)
@pytest.mark.parametrize("is_guarded", [False, True])
def test_history_that_only_the_prompts_hold_is_shown_once(history, is_guarded):
    memory = []

    def answer(state):
        memory.extend([user(state["text"]), model_call([*history(memory), user(state["text"])], "Noted.")])

    graph = graph_of(guard, answer) if is_guarded else graph_of(answer)
    checks = ["Check the request.", "It is."] if is_guarded else []
    assert said([graph.run({"text": text}) for text in TEXTS]) == [[*checks, text, "Noted."] for text in TEXTS]


def test_history_that_a_node_loads_is_shown_once():
    memory = []

    def load(state):
        return {"history": [*memory]}

    def save(state):
        memory.extend(state["messages"])

    def echo(state):
        return {"messages": [{"role": "assistant", "content": state["messages"][-1]["content"].upper()}]}

    runs = talk(graph_of(load, echo, save), "abc", HISTORIES["none"])
    assert said(runs) == [["a", "A"], ["b", "B"], ["c", "C"]]


@pytest.mark.parametrize("history", [HISTORIES["whole"], HISTORIES["none"]])
def test_a_tool_call_that_is_made_again_with_the_same_id_is_shown_again(history):
    turns = turns_of(talk(chat(), ["The tide?", "The tide?"], history))
    roles = [[message.role for message, _ in turn.messages] for turn in turns]
    assert roles == [["system", "user", "assistant", "tool", "assistant"], ["user", "assistant", "tool", "assistant"]]


def test_history_from_before_the_first_stored_run_is_shown():
    assert said(talk(chat(), ["a", "b", "c"])[1:]) == [["a", "Noted.", "b", "Noted."], ["c", "Noted."]]


def test_a_message_whose_run_failed_is_shown_again_only_if_it_is_sent_again():
    def failed():
        with pytest.raises(RunFailed) as failure:
            chat().run({"messages": [user("Fail")]})
        return failure.value.run

    runs = [failed(), failed(), chat().run({"messages": [user("Fail"), user("Sorry")]})]
    assert [texts[0] for texts in said(runs)] == ["Fail", "Fail", "Sorry"]


def test_a_run_that_goes_on_from_a_paused_one_does_not_repeat_its_question():
    def confirm(state):
        ask("Go on?")

    runs = [graph.run({"messages": [user("Refund")]}) for graph in (graph_of(confirm), graph_of(noted))]
    assert said(runs) == [["Refund"], ["Noted."]]


def test_what_the_state_does_not_gain_is_an_aside():
    runs = talk(graph_of(guard, noted), ["a", "b"])
    assert said(runs) == [["a", "Noted."], ["b", "Noted."]]
    assert asides(runs) == [["System prompt of guard", "Inside guard", "Inside guard"], ["Inside guard"] * 2]


def test_a_guard_stays_an_aside_in_a_run_that_ends_before_its_reply():
    runs = [*talk(graph_of(guard, noted), ["a"]), *talk(graph_of(guard), ["b"])]
    assert said(runs) == [["a", "Noted."], ["b"]]


def test_the_replies_of_an_agent_that_is_a_subgraph_are_no_aside():
    graph = Graph("outer", reducers={"messages": operator.add}).add_node("agent", chat())
    assert said(talk(graph, ["a", "b"])) == [["a", "Noted."], ["b", "Noted."]]


def test_a_langgraph_thread_is_one_transcript():
    flow = StateGraph(MessagesState).add_node("answer", noted).add_edge(START, "answer")
    app = wavetrail.instrument(flow.compile(checkpointer=InMemorySaver()))
    for text in TEXTS:
        app.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": "t"}})
    assert said(wavetrail.runs(session="t")[::-1]) == [[text, "Noted."] for text in TEXTS]
