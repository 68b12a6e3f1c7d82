"""An agent that calls tools, several at once, until it can answer. It is stopped if it keeps repeating a call.

python examples/tool_agent.py "Where are orders A1 and B2?"
"""

import json
import operator
import os
import sys

from openai import OpenAI

from wavetrail import END, Graph, Repeating

MODEL = os.environ["MODEL"]
ORDERS = {"A1": "delivered on Monday", "B2": "held at customs"}

client = OpenAI()


def find_order(order: str):
    """Say where an order is."""
    return ORDERS[order]


TOOLS = {"find_order": find_order}
ARGUMENTS = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
SCHEMAS = [
    {"type": "function", "function": {"name": "find_order", "description": find_order.__doc__, "parameters": ARGUMENTS}}
]


def think(state):
    reply = client.chat.completions.create(model=MODEL, messages=state["messages"], tools=SCHEMAS)
    message = reply.choices[0].message.model_dump(include={"role", "content", "tool_calls"}, exclude_none=True)
    return {"messages": [message], "calls": message.get("tool_calls", [])}


def act(state, call):
    try:
        result = TOOLS[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
    except Exception as error:  # Told what went wrong, a model can often mend its call.
        result = f"The call failed: {error!r}"
    return {"role": "tool", "tool_call_id": call["id"], "content": result}


graph = (
    Graph("agent", reducers={"messages": operator.add})
    .add_node("think", think)
    .add_node("act", act, each="calls", into="messages", timeout=30)
    .add_node("give_up", lambda state: {"messages": [{"role": "assistant", "content": "I could not find out."}]})
    .add_edge("think", "act", cond=lambda state: state["calls"])
    .add_edge("think", END, cond=lambda state: not state["calls"])
    .add_edge("act", "think")
    .set_loop("think", max_laps=10, converge=Repeating("messages"), exit_to="give_up")
)

if __name__ == "__main__":
    run = graph.run({"messages": [{"role": "user", "content": sys.argv[1]}]})
    print(run["messages"][-1]["content"], *run.findings, sep="\n")
