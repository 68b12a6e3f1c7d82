"""Stand-ins for a language model and a search engine, so that the demo needs no key and no network.

Neither is real. They wait a moment, as a real call would, and then answer from the scripts below. The same
prompt always gets the same reply. Each call is a span, as with an instrumented client, and the model's
"tokens" are words.
"""

import time
from dataclasses import dataclass, field

from opentelemetry import trace


@dataclass(frozen=True)
class Script:
    topic: str
    query: str
    passages: dict[str, list[str] | None]
    """What each source finds. None stands for a source that is down."""
    sections: list[str] = field(default_factory=list)
    reviews: dict[str, str] = field(default_factory=dict)
    """The drafts in order, each with its review. After the last one, the model has no better idea."""


PASSES = Script(
    topic="Why retries need jitter",
    query="retry storm exponential backoff jitter",
    passages={
        "docs": ["Full jitter waits a random time between zero and the current backoff."],
        "papers": ["Clients that fail together and back off alike stay in step, and return in bursts."],
        "forums": ["The database kept falling over at 1, 2, 4 and 8 seconds after each restart."],
    },
    sections=["The problem", "Why backoff is not enough", "What to do"],
    reviews={
        "When a service goes down, its clients fail and try again. This can cause problems. "
        "Backoff helps somewhat, and jitter is generally considered a good idea.": (
            "Too vague. Say what goes wrong, and why backoff alone does not fix it."
        ),
        "When a service goes down, its clients fail together and try again together. Backoff spaces the "
        "bursts out but keeps them in step, and jitter is generally considered a good idea.": (
            "Better. End with something that the reader can do."
        ),
        "When a service goes down, its clients fail together and try again together. Backoff spaces the "
        "bursts out but keeps them in step, and jitter breaks them up. Wait a random time between zero "
        "and the current backoff.": "Approved.",
    },
)

STALLS = Script(
    topic="What our search index will cost next year",
    query="vector index hosting cost forecast",
    passages={
        "docs": ["An in-memory index is billed by the size of the machines that hold it."],
        "papers": [],
        "forums": ["Quantising the vectors let us move to smaller machines."],
        "archive": ["Last year's plan expected the index to grow, and gave no figures."],
    },
    sections=["What drives the cost", "The forecast", "How to lower it"],
    reviews={
        "The index lives in memory, so its cost follows its size. It will probably cost more next year. "
        "Quantising the vectors could help.": "This needs a forecast. How much more?",
        "The index lives in memory, so its cost follows its size. It is expected to grow, and will cost "
        "considerably more next year. Quantising the vectors would allow smaller machines.": (
            "There is still no figure. Give the cost in dollars."
        ),
    },
)

FAILS = Script(
    topic="What HTTP/3 changes for mobile clients",
    query="HTTP/3 QUIC connection migration packet loss",
    passages={
        "docs": ["A QUIC connection has an id of its own, so it can outlive a change of network."],
        "papers": None,
        "forums": ["Some office networks block UDP, so keep HTTP/2 to fall back on."],
    },
    sections=["Changing networks", "When UDP is blocked"],
    reviews={  # Reached when the run is resumed with a search that works.
        "A QUIC connection outlives a change of network. Some networks block UDP, so keep HTTP/2.": "Approved.",
    },
)

SCRIPTS = (PASSES, STALLS, FAILS)
SEARCH_SECONDS = {"docs": 0.06, "papers": 0.19, "forums": 0.11, "archive": 0.14}


def stand_in_model(prompt: str) -> str:
    with trace.get_tracer(__name__).start_as_current_span("stand-in model") as span:
        reply = _reply(prompt, _script_for(prompt))
        time.sleep(0.04 + len(reply) / 2500)
        span.set_attribute("gen_ai.request.model", "gpt-4.1")  # Never called. The name gives the tokens a price.
        span.set_attribute("gen_ai.usage.input_tokens", len(prompt.split()))
        span.set_attribute("gen_ai.usage.output_tokens", len(reply.split()))
    return reply


def stand_in_search(source: str, query: str) -> list[str]:
    with trace.get_tracer(__name__).start_as_current_span("stand-in search") as span:
        span.set_attribute("gen_ai.tool.name", f"search_{source}")
        time.sleep(SEARCH_SECONDS[source])
        passages = _script_for(query).passages[source]
        if passages is None:
            raise ConnectionError(f"the {source} index answered 503 Service Unavailable")
    return passages


def _reply(prompt: str, script: Script) -> str:
    drafts = list(script.reviews)
    last = next((position for position, draft in enumerate(drafts) if draft in prompt), -1)
    match prompt.split()[0]:
        case "Suggest":
            return script.query
        case "Outline":
            return "\n".join(script.sections)
        case "Write":
            return drafts[min(last + 1, len(drafts) - 1)]
        case _:
            return script.reviews[drafts[last]]


def _script_for(text: str) -> Script:
    for script in SCRIPTS:
        if script.topic in text or script.query in text:
            return script
    topics = ", ".join(repr(script.topic) for script in SCRIPTS)
    raise LookupError(f"The stand-ins know only {topics}. For other topics, pass real tools in `context=`.")
