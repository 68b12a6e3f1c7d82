"""Runs with a conversation."""

import json
import operator
from contextlib import suppress

from opentelemetry import trace

from tests.support.calls import model_call, system, tool_call, tool_request, user
from wavetrail import END, Graph, Retry

TOOLS = [
    {"type": "function", "name": "tide", "description": "The next high tide.", "parameters": {"type": "object"}},
    {"type": "function", "name": "moon", "description": "The Moon's phase.", "parameters": {"type": "object"}},
]


def assistant(text):
    return {"role": "assistant", "content": text}


def chat_graph(name="chat"):
    return Graph(name, reducers={"messages": operator.add})


def one_step(fn, messages=()):
    return chat_graph().add_node("only", fn).run({"messages": [*messages]}, store="off")


def tide(port):
    if port == "Bern":
        raise LookupError("Bern has no tides")
    return "\n".join(f"{port}, day {day}: high tide at 6." for day in range(1, 41))


def tide_agent(history=(), store="off"):
    """Asks for the tides of a port that has none, then of one that has, and then answers."""
    requests = [tool_request("tide", "c1", port="Bern"), tool_request("tide", "c2", "Brest, then.", port="Brest")]
    replies = iter([*requests, "At 6.\nEvery day."])

    def model(state):
        prompt = [system("Be brief."), *state["messages"]]
        cached = {"gen_ai.usage.cache_read.input_tokens": 100 * (len(prompt) - 2)}
        return {"messages": [model_call(prompt, next(replies), tools=TOOLS, tokens=(200 * len(prompt), 10), **cached)]}

    return (
        chat_graph("tides")
        .add_node("model", model)
        .add_node("tools", lambda state: {"messages": [tool_call(state["messages"][-1], tide)]})
        .add_edge("model", "tools", cond=lambda state: "tool_calls" in state["messages"][-1])
        .add_edge("model", END, cond=lambda state: "tool_calls" not in state["messages"][-1])
        .add_edge("tools", "model")
        .run({"messages": [*history, user("When is high tide?")]}, store=store)
    )


def summarised():
    """The second prompt has a reworded system prompt, a summary in place of two messages, and another tool."""
    old = [user("I sail from Brest."), assistant("Noted.")]
    question = user("When do I leave?")

    def twice(_):
        first = model_call(
            [system("You plan trips by sea. Today is Monday."), *old, question], "At 6.", tools=TOOLS[:1]
        )
        summary = user("Summary: 12345678901234567890 is a sailor.")
        prompt = [system("You plan trips by sea. Today is Tuesday."), summary, question, first]
        model_call(prompt, "At 7.", tools=TOOLS[1:])

    return one_step(twice)


def retried():
    """A model call that fails, and then one whose reply is cut off."""
    failures = [TimeoutError("the model is overloaded")]

    def answer(state):
        if failures:
            attributes = {"gen_ai.request.model": "gpt-4o", "gen_ai.input.messages": json.dumps(state["messages"])}
            with trace.get_tracer("client").start_as_current_span("chat gpt-4o", attributes=attributes):
                raise failures.pop()
        cut = {"gen_ai.response.finish_reasons": ["length"]}
        return {"messages": [model_call(state["messages"], "The tide is at", **cut)]}

    graph = chat_graph().add_node("answer", answer, retry=Retry(attempts=2, backoff=0))
    return graph.run({"messages": [user("When?")]}, store="off")


def unasked_failure():
    """A step runs a tool of its own accord, which fails, and then calls a model."""

    def answer(state):
        span = trace.get_tracer("client").start_as_current_span("lookup", attributes={"gen_ai.tool.name": "lookup"})
        with suppress(OSError), span:
            raise OSError("the index is down")
        return {"messages": [model_call(state["messages"], "I do not know.")]}

    return one_step(answer, [user("When?")])


def delegating():
    """An agent that is used as a tool, and then one that is a subgraph."""

    def research(topic):
        request = model_call([system("You research."), user(topic)], tool_request("tide", "c2", port="Brest"))
        result = tool_call(request, lambda port: f"{port}: 6:40")
        return model_call([system("You research."), user(topic), request, result], "It is at 6:40.")["content"]

    def lead(state):
        request = model_call(state["messages"], tool_request("research", "c1", topic="Tides at Brest"))
        return {"messages": [request, tool_call(request, research)]}

    editor = chat_graph("editor").add_node("polish", lambda s: {"messages": [model_call(s["messages"], "Polished.")]})
    graph = chat_graph().add_node("lead", lead).add_node("editor", editor).add_edge("lead", "editor")
    return graph.run({"messages": [user("When?")]}, store="off")


def long_chat(turns, *, window=None, judged=False):
    """A model that sees its whole history, or its last `window` messages. With `judged`, another rates each reply."""

    def answer(state):
        turn = len(state["messages"]) // 2
        question = user(f"Question {turn}: " + "why is the sea so? " * 10)
        prompt = [system("Be kind. " * 100), *[*state["messages"], question][-(window or 0) :]]
        reply = model_call(prompt, f"Answer {turn}: " + "because of the Moon. " * 20, tokens=(80 * len(prompt), 90))
        return {"messages": [question, reply]}

    def judge(state):
        model_call([system("Rate this."), *state["messages"][-2:]], f"Fine: {len(state['messages'])}")

    last = "judge" if judged else "answer"
    graph = chat_graph("long").add_node("answer", answer)
    if judged:
        graph = graph.add_node("judge", judge).add_edge("answer", "judge")
    graph = graph.add_edge(last, "answer", cond=lambda state: len(state["messages"]) < 2 * turns)
    return graph.set_loop("answer", max_laps=turns).run({"messages": []}, store="off")
