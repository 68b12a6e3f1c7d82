"""LangChain's real models, tools and retrievers, in LangGraph and in Wavetrail's own steps."""

import asyncio
import threading
from typing import Annotated

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.documents import Document
from langchain_core.language_models import BaseLLM
from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage
from langchain_core.outputs import Generation, LLMResult
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command

import wavetrail
from tests.support.calls import model_call, user
from tests.support.chat import Reply
from tests.support.clients import TIDE, chat_model, check_reply, check_spent, instrumented
from tests.support.meters import measured
from tests.support.servers import python
from tests.support.spans import imported
from wavetrail import Graph, load

APIS = ["completions", "responses", "messages"]
LONG = "High tide is at 6. " * 500
SCRIPT = [
    Reply("Let me look.", [("tide", {"port": "Cork"})], "Cork is next", (1000, 100), cached=400, cache_write=50),
    Reply("At 6.", tokens=(1200, 7)),
]


@tool
def tide(port: str) -> str:
    """The next high tide."""
    return LONG


def agent(model, tools=(tide,)):
    ask = RunnableLambda(lambda state: [SystemMessage("Be brief."), *state["messages"]]) | model.bind_tools(tools)
    graph = StateGraph(MessagesState).add_node("model", ask | (lambda reply: {"messages": [reply]}))
    graph.add_node("tools", ToolNode(tools, handle_tool_errors=True)).add_edge(START, "model").add_edge(
        "tools", "model"
    )
    return wavetrail.instrument(graph.add_conditional_edges("model", tools_condition).compile())


async def drained(stream):
    return [each async for each in stream]


QUESTION = {"messages": [("user", "When?")]}
WAYS = {
    "invoke": lambda app: app.invoke(QUESTION),
    "ainvoke": lambda app: asyncio.run(app.ainvoke(QUESTION)),
    "stream": lambda app: list(app.stream(QUESTION, stream_mode="messages")),
    "astream": lambda app: asyncio.run(drained(app.astream(QUESTION, stream_mode="messages"))),
}


def check_agent(server):
    first, used, second = load("last").calls
    check_reply(first, server.log[0])
    check_reply(second, server.log[1])
    assert [(message.role, message.text) for message in second.messages] == [
        ("system", "Be brief."),
        ("user", "When?"),
        ("assistant", "Let me look."),
        ("tool", ""),
    ]
    assert second.messages[3].parts == [{"type": "tool_call_response", "id": "reply-0-0", "response": LONG}]
    assert first.tools == [{"type": "function", **TIDE}]
    assert (used.name, used.arguments, used.result, used.asked_by) == ("tide", {"port": "Cork"}, LONG, first)
    check_spent(load("last"), server)


def in_a_step(node):
    return load(Graph("one").add_node("only", node).run({}).id)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("api", APIS)
def test_an_agents_calls_are_what_the_server_logged(server, api, way):
    server.script = SCRIPT
    WAYS[way](agent(chat_model(server, api)))

    check_agent(server)


@pytest.mark.parametrize("way", ["invoke", "astream"])
@pytest.mark.parametrize(
    ("api", "others"),
    [
        ("completions", "official"),
        ("responses", "official"),
        ("completions", "openinference"),
        ("completions", "openllmetry"),
        ("completions", "openinference-langchain"),
        ("completions", "openinference-langchain official"),
        ("messages", ""),
        ("messages", "openinference-langchain official-anthropic"),
    ],
)
def test_other_instrumentations_beside_the_callbacks_add_no_call(spans, server, api, others, way):
    server.script = SCRIPT
    with instrumented(*others.split()), measured() as meter:
        WAYS[way](agent(chat_model(server, api)))

    check_agent(server)
    assert meter.tokens() == {("model", "input"): 2200, ("model", "output"): 107}
    [again] = imported(spans)
    check_spent(again, server)


BATCHES = {
    "batch": lambda model, texts: model.batch(texts),
    "abatch": lambda model, texts: asyncio.run(model.abatch(texts)),
    "agenerate": lambda model, texts: asyncio.run(model.agenerate([[HumanMessage(text)] for text in texts])),
    "generate": lambda model, texts: model.generate([[HumanMessage(text)] for text in texts]),
}


@pytest.mark.parametrize("others", ["", "official", "openinference-langchain", "openinference-langchain openinference"])
@pytest.mark.parametrize("batch", BATCHES)
def test_equal_calls_at_the_same_time_each_count_once(spans, server, batch, others):
    together, texts = None if batch == "generate" else threading.Barrier(4, timeout=60).wait, ["A", "A", "B", "C"]
    server.script = [lambda messages: Reply(messages[0]["content"].lower(), tokens=(100, 10), wait=together)]
    with instrumented(*others.split()):
        run = in_a_step(lambda _: BATCHES[batch](chat_model(server), texts) and None)

    check_spent(run, server)
    assert sorted(call.messages[0].text + call.reply.text for call in run.calls) == ["Aa", "Aa", "Bb", "Cc"]
    assert sorted(call.span["response_id"] for call in run.calls) == [exchange.id for exchange in server.log]


@pytest.mark.parametrize("others", ["", "official", "openinference-langchain"])
def test_a_cache_hit_spends_nothing(spans, server, others):
    model = chat_model(server, cache=InMemoryCache())
    with instrumented(*others.split()), measured() as meter:
        run = in_a_step(lambda _: {"replies": [model.invoke("Hi").text for _ in range(3)]})

    assert [(call.from_cache, call.reply.text) for call in run.calls] == [(False, "Done."), *[(True, "Done.")] * 2]
    assert run.usage.input_tokens == server.billed() == meter.tokens()["only", "input"] == 100
    assert run.usage.cost == pytest.approx(0.00035)


@pytest.mark.parametrize("api", APIS)
def test_a_stream_that_breaks_keeps_its_reply_so_far(spans, server, api):
    def node(_):
        with pytest.raises(Exception, match="Refused"):
            list(chat_model(server, api).stream("When?"))

    server.script = [Reply("High tide is", breaks=True)]
    [call] = in_a_step(node).calls

    assert (call.reply.text, "Refused" in call.error) == ("High tide is", True)
    assert call.usage.cost != 0


def test_a_batch_of_text_completions_has_its_usage_once():
    class Completer(BaseLLM):
        _llm_type = property(lambda _: "completer")

        def _generate(self, prompts, **options):
            usage = {"token_usage": {"prompt_tokens": 30, "completion_tokens": 2}, "model_name": "gpt-4o"}
            return LLMResult(generations=[[Generation(text=each.lower())] for each in prompts], llm_output=usage)

    run = in_a_step(lambda _: Completer().batch(["A", "B"]) and None)

    assert [call.messages[0].text + call.reply.text for call in run.calls] == ["Aa", "Bb"]
    assert (run.usage.input_tokens, run.usage.unpriced_calls) == (30, 0)


def test_tools_that_raise_or_give_a_command_have_their_outcome(server):
    @tool
    def broken(port: str) -> str:
        """Fails."""
        raise LookupError(f"No {port}.")

    @tool
    def note(call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Updates the state."""
        return Command(update={"messages": [ToolMessage("Noted.", tool_call_id=call_id)]})

    server.script = [Reply(tools=[("broken", {"port": "Cork"}), ("note", {})]), "Sorry."]
    agent(chat_model(server), [broken, note]).invoke(QUESTION)

    assert {call.name: (call.error, call.result) for call in load("last").calls if call.kind == "tool"} == {
        "broken": ("LookupError: No Cork.", None),
        "note": (None, "Noted."),
    }


def test_a_retrieval_has_its_documents():
    class Almanac(BaseRetriever):
        def _get_relevant_documents(self, query):
            return [Document(LONG, id="d1", metadata={"page": 7})]

    [call] = in_a_step(lambda _: Almanac().invoke("tides") and None).calls

    assert (call.kind, call.name, call.arguments) == ("retrieval", "Almanac", "tides")
    assert call.result == [{"id": "d1", "content": LONG, "metadata": {"page": 7}}]


def test_a_model_in_a_plain_node_is_recorded_and_one_outside_is_not(server):
    model = chat_model(server)

    @wavetrail.node
    async def draft(state):
        state["text"] = (await model.ainvoke("Inside")).text

    @wavetrail.workflow
    async def work(state):
        await draft(state)

    asyncio.run(work({}))
    model.invoke("Outside")

    assert [(call.node, call.messages[0].text) for call in load("last").calls] == [("draft", "Inside")]


@pytest.mark.parametrize("others", ["", "official", "openinference-langchain"])
def test_graphs_and_langgraph_inside_each_other_record_a_call_in_the_innermost_run(spans, server, others):
    model = chat_model(server)
    inner = Graph("inner").add_node("ask", lambda _: model.invoke("Hi") and None)
    middle = StateGraph(MessagesState).add_node("run", lambda _: inner.run({}) and model.invoke("Hi") and None)
    app = wavetrail.instrument(middle.add_edge(START, "run").compile(), name="middle")
    with instrumented(*others.split()):
        in_a_step(lambda _: app.invoke(QUESTION) and model.invoke("Hi") and None)

    spent = {run.name: load(run.id).usage.input_tokens for run in wavetrail.runs()}
    assert spent == {"inner": 100, "middle": 100, "one": 100}


def test_langchain_is_hooked_only_once_the_program_imports_it():
    program = """
        import sys
        from wavetrail import Graph

        def ask(state):
            from langchain_core.language_models import FakeListChatModel

            FakeListChatModel(responses=["Hello"]).invoke("Hi")

        Graph().add_node("idle", lambda state: None).run({})
        assert not [name for name in sys.modules if "langchain" in name]
        print(Graph().add_node("ask", ask).run({}).calls[0].reply.text, "langgraph" in sys.modules)
    """
    assert python(program).stdout.split() == ["Hello", "False"]


@pytest.mark.parametrize("others", ["", "official"])
def test_a_call_that_is_made_while_a_stream_is_read_is_a_call_of_its_own(spans, server, others):
    def node(_):
        first, second = chat_model(server).stream("A"), chat_model(server).stream("B")
        next(first), next(second)
        model_call([user("Is this rude?")], model="my-guard", tokens=(7, 3))
        list(second), list(first)
        model_call([user("Was it?")], tokens=(5, 2))

    with instrumented(*others.split()):
        run = in_a_step(node)

    assert [call.usage.input_tokens for call in run.calls] == [100, 100, 7, 5]


def test_prompts_that_are_left_out_stay_out_of_the_spans_of_a_chain(spans, server):
    wavetrail.configure(prompts=False)
    template = ChatPromptTemplate([("system", "Be brief."), ("user", "{question}")])
    chain = template | chat_model(server).bind_tools([TIDE])
    with instrumented("openinference-langchain"):
        run = in_a_step(lambda _: chain.invoke({"question": "When?"}) and None)

    check_spent(run, server)
    assert not [text for text in ("Be brief", "When?", TIDE["description"], "Done.") if text.encode() in run.to_json()]
