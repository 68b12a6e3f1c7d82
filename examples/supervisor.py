"""A supervisor that hands work to a researcher or a writer until the answer is ready. The writer is a subgraph.

python examples/supervisor.py "Why are there two tides a day?"
"""

import operator
import os
import sys

from openai import OpenAI

from wavetrail import END, Graph, ModelChoice

MODEL = os.environ["MODEL"]
BRIEF = """You lead a researcher and a writer. Ask for facts first, then for an answer, and stop once it is good.
Question: {question}
Notes: {notes}
Answer: {answer}"""

client = OpenAI()


def model(prompt):
    reply = client.chat.completions.create(model=MODEL, messages=[{"role": "user", "content": prompt}])
    return reply.choices[0].message.content


def research(state):
    return {"notes": [model(f"List facts that bear on this: {state['question']}\nKnown so far: {state['notes']}")]}


writer = (
    Graph("writer")
    .add_node("draft", lambda state: {"answer": model(f"Answer {state['question']}\nNotes: {state['notes']}")})
    .add_node("edit", lambda state: {"answer": model(f"Tighten this text.\n\n{state['answer']}")})
    .add_edge("draft", "edit")
)

routes = {"research": "research", "writer": "writer", "done": END}
graph = (
    Graph("team", reducers={"notes": operator.add})
    .add_router("supervisor", ModelChoice(model, prompt=BRIEF), routes, default="writer")
    .add_node("research", research)
    .add_node("writer", writer)
    .add_edge("research", "supervisor")
    .add_edge("writer", "supervisor")
    .set_loop("supervisor", max_laps=8, exit_to=END)
)

if __name__ == "__main__":
    run = graph.run({"question": sys.argv[1], "notes": [], "answer": ""})
    print(run["answer"], *run.findings, sep="\n")
