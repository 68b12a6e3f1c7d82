"""A support agent for a shop: a model that calls tools until it can answer.

    agent ⇄ tools

Each turn of a chat is one run, and `session` ties the runs together. The model comes in through `context=`. It takes
the arguments of OpenAI's chat completions and returns the response as a dict, so a real one fits:

    def model(**request):
        return OpenAI().chat.completions.create(**request).model_dump(exclude_none=True)

    configure()  # Installs a tracer provider, which the calls' spans need.
    for run in chat(["Where is my tent?"], model, user="maya@example.com"):
        print(run["messages"][-1]["content"], run.usage.cost)
"""

import inspect
import json
import operator
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from wavetrail import END, Graph, Run, current, session
from wavetrail.examples import shop
from wavetrail.examples.genai_spans import Json, Model, traced_chat, traced_tool

MODEL = "gpt-4.1"

SYSTEM_PROMPT = """\
You are the support agent of Fernhill Outdoor, a shop for camping gear. The customer is signed in.

- Look things up before you answer. Never guess a date, a price or a policy.
- If a tool fails, read its error, and try another way before you give up.
- Ask before you change an order, unless the customer has told you what to do.
- Answer in a few plain sentences, and end with what happens next."""

TOOLS: dict[str, Callable[..., Any]] = {
    tool.__name__: tool
    for tool in (shop.list_orders, shop.get_order, shop.track_parcel, shop.search_help, shop.send_replacement)
}


def describe(tool: Callable[..., Any]) -> Json:
    """A tool as the model is told of it. Every argument of these tools is a string."""
    names = [*inspect.signature(tool).parameters]
    parameters = {"type": "object", "properties": {name: {"type": "string"} for name in names}, "required": names}
    function = {"name": tool.__name__, "description": inspect.getdoc(tool), "parameters": parameters}
    return {"type": "function", "function": function}


def agent(state: Json) -> Json:
    messages = [{"role": "system", "content": SYSTEM_PROMPT}, *state["messages"]]
    reply = traced_chat(current().context, model=MODEL, messages=messages, tools=[*map(describe, TOOLS.values())])
    return {"messages": [reply]}


def tools(state: Json) -> Json:
    return {"messages": [answer(call) for call in state["messages"][-1]["tool_calls"]]}


def answer(call: Json) -> Json:
    """Run the tool that the model asked for, and give its result as a message."""
    try:
        result = traced_tool(call, lambda name, arguments: json.dumps(TOOLS[name](**arguments)))
    except Exception as error:  # Told what went wrong, a model can often mend its call.
        result = f"Error: {error}"
    return {"role": "tool", "tool_call_id": call["id"], "content": result}


def wants_tools(state: Json) -> bool:
    return bool(state["messages"][-1].get("tool_calls"))


def has_answered(state: Json) -> bool:
    return not wants_tools(state)


graph = (
    Graph("support-agent", reducers={"messages": operator.add})
    .add_node("agent", agent)
    .add_node("tools", tools)
    .add_edge("agent", "tools", cond=wants_tools)
    .add_edge("agent", END, cond=has_answered)
    .add_edge("tools", "agent")
    .set_loop("agent", max_laps=8)
)


def chat(questions: Iterable[str], model: Model, *, user: str, store: str | Path | None = None) -> list[Run]:
    """Answer each question in a run of its own, which gets all that was said before it."""
    runs: list[Run] = []
    with session(user=user):  # Pass your own id for the chat first, if you have one.
        for question in questions:
            history = runs[-1]["messages"] if runs else []
            messages = [*history, {"role": "user", "content": question}]
            runs.append(graph.run({"messages": messages}, context=model, store=store))
    return runs
