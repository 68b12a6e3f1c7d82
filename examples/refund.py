"""A model drafts a reply to a complaint, and a person approves the refund before anything is paid.

python examples/refund.py "My kettle arrived broken."
wavetrail show  # the question, and the command that answers it; the graph is examples/refund.py:graph
"""

import os
import sys

from openai import OpenAI

from wavetrail import END, Graph, ask

MODEL = os.environ["MODEL"]

client = OpenAI()


def draft(state):
    prompt = f"Apologise in two sentences, and promise a refund of ${state['amount']}.\n\n{state['complaint']}"
    reply = client.chat.completions.create(model=MODEL, messages=[{"role": "user", "content": prompt}])
    return {"reply": reply.choices[0].message.content}


def approve(state):
    # This node runs again on resuming, so it only asks. With `type=bool`, the answer "no" cannot pass for a yes.
    return {"approved": ask(f"Refund ${state['amount']} with this reply?\n{state['reply']}", type=bool)}


def pay(state):
    return {"paid": state["amount"]}


graph = (
    Graph("refund")
    .add_node("draft", draft)
    .add_node("approve", approve)
    .add_node("pay", pay)
    .add_edge("draft", "approve")
    .add_edge("approve", "pay", cond=lambda s: s["approved"])
    .add_edge("approve", END, cond=lambda s: not s["approved"])
)

if __name__ == "__main__":
    run = graph.run({"complaint": sys.argv[1], "amount": 40})
    print(run.questions[0].question)
