"""Summarise many files at once within a rate limit, and then summarise the summaries.

python examples/map_reduce.py docs/*.md
"""

import os
import sys
from pathlib import Path

from openai import APIConnectionError, AsyncOpenAI, InternalServerError, RateLimitError

from wavetrail import Graph, Limit, Retry, current

MODEL = os.environ["MODEL"]

client = AsyncOpenAI(max_retries=0)  # The nodes retry instead, so that each attempt counts against the limit.
retry = Retry(on=(APIConnectionError, InternalServerError, RateLimitError))
quota = Limit(concurrency=4, per_second=10)


async def complete(prompt):
    reply = await client.chat.completions.create(model=MODEL, messages=[{"role": "user", "content": prompt}])
    return reply.choices[0].message.content


async def summarise(state, file):
    text = Path(file).read_text(encoding="utf-8")
    return f"{file}: " + await complete(f"Summarise this in one sentence.\n\n{text}")


def skip(state, error):
    return f"{current().item}: (no summary)"


async def combine(state):
    return {"overview": await complete("Write an overview of these files.\n\n" + "\n".join(state["summaries"]))}


graph = (
    Graph("overview")
    .add_node("summarise", summarise, each="files", into="summaries", limit=quota, retry=retry, fallback=skip)
    .add_node("combine", combine, limit=quota, retry=retry)
    .add_edge("summarise", "combine")
)

if __name__ == "__main__":
    run = graph.run({"files": sys.argv[1:]})
    print(run["overview"], *run.findings, sep="\n")
