"""What it costs to record a chat with whole prompts: the record's size, opening it, and the time added to a call."""

import json
import logging
import operator
import random
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import END, START, StateGraph, add_messages

import wavetrail
from benchmarks.harness import compare, expect, table, verdict, versions
from benchmarks.sides.langgraph import openinference
from benchmarks.suites.dashboard import until, warm
from tests.support.browser import chromium
from wavetrail import settings
from wavetrail.stores.buffer import buffer_for

TURNS = 500
SYSTEM = SystemMessage("You answer questions about tides. " * 30)
WORDS = ("tide", "moon", "harbour", "the", "water", "rises", "at", "noon", "and", "falls", "slowly", "after", "dusk")


def prose(seed: int, length: int) -> str:
    """Text that no other seed gives, so that no message repeats another."""
    return f"{seed}. {' '.join(random.Random(seed).choices(WORDS, k=length // 4))}"[:length]


class Scripted(BaseChatModel):
    """Answers with `length` characters, and reports a token for every four."""

    length: int
    model: str = "gpt-4o"

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _generate(self, messages: Any, *args: Any, **kwargs: Any) -> ChatResult:
        tokens = {"input_tokens": len(messages) * self.length // 8, "output_tokens": self.length // 4}
        reply = AIMessage(prose(len(messages), self.length), usage_metadata=tokens | {"total_tokens": 0})
        return ChatResult(generations=[ChatGeneration(message=reply)])


def looping(node: Callable[[Any], Any], reducer: Callable[[Any, Any], Any], laps: int) -> Any:
    class State(TypedDict):
        messages: Annotated[list, reducer]

    builder = StateGraph(State).add_node("turn", node).add_edge(START, "turn")
    builder.add_conditional_edges("turn", lambda state: "turn" if len(state["messages"]) < 2 * laps else END)
    return wavetrail.instrument(builder.compile())


def long_chat(folder: Path, question: int, answer: int, *, as_dicts: bool) -> tuple[Path, int]:
    """Record a chat. Gives its file, and the size of its messages as the JSON that a provider would be sent."""
    model, said = Scripted(length=answer), []

    def turn(state: Any) -> dict[str, Any]:
        asked = HumanMessage(prose(-len(said), question))
        reply = model.invoke([SYSTEM, *state["messages"], asked])
        said.extend([{"role": "user", "content": asked.text}, {"role": "assistant", "content": reply.text}])
        return {"messages": said[-2:] if as_dicts else [asked, reply]}

    settings.update(store=folder)
    looping(turn, operator.add if as_dicts else add_messages, TURNS).invoke({"messages": []})
    run = wavetrail.load("last")
    expect("last prompt", [each.text for each in run.calls[-1].messages[1:]], [each["content"] for each in said[:-1]])
    return folder / f"runs/{run.id}.json", len(json.dumps(said))


def reading_seconds(file: Path) -> float:
    began = time.perf_counter()
    run = wavetrail.load(file)
    expect("messages", (len(run.conversation), len(run.calls[-1].messages)), (2 * TURNS + 1, 2 * TURNS))
    expect("a cost", bool(run.usage.cost), True)
    return time.perf_counter() - began


def records(rounds: int) -> str:
    rows = []
    with chromium() as browser, tempfile.TemporaryDirectory(prefix="wavetrail-bench-") as name:
        for question, answer in ((500, 2000), (100, 400)):
            for title, as_dicts in (("Dicts", True), ("LangChain's messages", False)):
                folder = Path(name, f"{answer}{as_dicts}")
                file, size = long_chat(folder, question, answer, as_dicts=as_dicts)
                ratio, reading = file.stat().st_size / size, min(reading_seconds(file) for _ in range(rounds))
                with warm(browser, folder / "empty") as (page, url):
                    opening = until(page, f"{url}?file={file}", ".message")
                sizes = [f"{size / 1e6:.2f}", f"{ratio:.1f}×", f"3×, {verdict(ratio <= 3)}"]
                times = [f"{reading:.2f} s", f"{opening:.2f} s", f"2 s, {verdict(max(reading, opening) < 2)}"]
                rows.append([f"{title}, {question + answer:,} characters a turn", *sizes, *times])
    return table([f"A chat of {TURNS} turns", "Chat MB", "Record", "Target", "`load`", "Dashboard", "Target"], rows)


class Bare:
    """One node that makes many calls, so that what a run and a step cost hardly counts."""

    def __init__(self, history: int, calls: int) -> None:
        self.calls, model = calls, Scripted(length=1000)
        earlier = [(HumanMessage, AIMessage)[at % 2](prose(at, 1000)) for at in range(history)]
        questions = [HumanMessage(prose(-at, 200)) for at in range(calls)]

        def ask(state: Any) -> dict[str, int]:
            return {"n": len([model.invoke([SYSTEM, *earlier, question]) for question in questions])}

        self.app = StateGraph(TypedDict("State", {"n": int})).add_node(ask).add_edge(START, "ask").compile()

    def run(self, folder: Path) -> Any:
        return self.app.invoke({"n": 0})

    def check(self, result: Any, spans: Counter[str], folder: Path) -> None:
        expect("calls", result["n"], self.calls)
        expect("spans", max(spans.values(), default=0), 0 if type(self) is Bare else self.calls)


class OpenInference(Bare):
    def run(self, folder: Path) -> Any:
        with openinference():
            return super().run(folder)


class Wavetrail(Bare):
    def __init__(self, history: int, calls: int) -> None:
        super().__init__(history, calls)
        self.app, self.history = wavetrail.instrument(self.app), history

    def run(self, folder: Path) -> Any:
        settings.update(store=folder)
        result = super().run(folder)
        buffer_for(str(folder)).wait_for_writes()  # The background thread's work counts too.
        return result

    def check(self, result: Any, spans: Counter[str], folder: Path) -> None:
        super().check(result, spans, folder)
        expect(
            "prompts", [len(call.messages) for call in wavetrail.load("last").calls], [self.history + 2] * self.calls
        )


def added(rounds: int) -> str:
    rows = []
    for history, calls in ((0, 200), (20, 100), (200, 50), (1000, 20)):
        sides = {side.__name__: side(history, calls) for side in (Bare, OpenInference, Wavetrail)}
        bare, theirs, ours = (cost.seconds / calls * 1e6 for cost in compare(sides, rounds, time.process_time).values())
        ratio = (ours - bare) / (theirs - bare)
        costs = (f"{cost:,.0f}" for cost in (bare, theirs - bare, ours - bare))
        rows.append([f"{history + 2:,} messages", *costs, f"{ratio:.2f}", f"0.5, {verdict(ratio <= 0.5)}"])
    return table(["CPU µs a call", "LangChain", "OpenInference adds", "Wavetrail adds", "Ratio", "Target"], rows)


def main(rounds: int) -> Iterator[str]:
    yield f"{versions('langgraph', 'langchain-core', 'openinference-instrumentation-langchain')}."
    # OpenInference overfills its spans, and is not to be timed for the SDK's warnings about that.
    logging.getLogger("opentelemetry.attributes").disabled = True
    yield added(rounds)
    yield records(rounds)
