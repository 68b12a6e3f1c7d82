"""Rewrite a tagline until it passes a check, telling the model each time why the last one failed.

python examples/rewrite_loop.py "a kettle that boils in ten seconds"
"""

import os
import sys
from dataclasses import dataclass

from openai import APIConnectionError, InternalServerError, OpenAI, RateLimitError
from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor

from wavetrail import Graph, Retry, Similar, configure

MODEL = os.environ["MODEL"]
MOST_WORDS = 8

client = OpenAI(max_retries=0)  # The node retries instead, so that each attempt is on record.
retry = Retry(on=(APIConnectionError, InternalServerError, RateLimitError))


@dataclass
class Tagline:
    product: str
    draft: str = ""
    fault: str = ""
    result: str | None = None


def write(state: Tagline):
    messages = [{"role": "user", "content": f"Write a tagline for {state.product}. Answer with the tagline alone."}]
    if state.fault:
        messages += [
            {"role": "assistant", "content": state.draft},
            {"role": "user", "content": f"{state.fault} Write it again."},
        ]
    reply = client.chat.completions.create(model=MODEL, messages=messages, max_tokens=60)
    return {"draft": (reply.choices[0].message.content or "").strip()}


def check(state: Tagline):
    words = len(state.draft.split())
    return {"fault": "" if 0 < words <= MOST_WORDS else f"That has {words} words. Use from 1 to {MOST_WORDS}."}


graph = (
    Graph("tagline", state=Tagline)
    .add_node("write", write, retry=retry, timeout=60)
    .add_node("check", check)
    .add_node("accept", lambda state: {"result": state.draft})
    .add_node("give_up", lambda state: {"result": None})
    .add_edge("write", "check")
    .add_edge("check", "write", cond=lambda state: state.fault)
    .add_edge("check", "accept", cond=lambda state: not state.fault)
    .set_loop("write", max_laps=6, converge=Similar("draft", ratio=0.9), exit_to="give_up")
)

if __name__ == "__main__":
    configure(service="tagline")  # Installs a tracer provider, which the client's spans need.
    OpenAIInstrumentor().instrument()
    run = graph.run({"product": sys.argv[1]})
    print(run["result"] or "No tagline passed.", *run.findings, sep="\n")
