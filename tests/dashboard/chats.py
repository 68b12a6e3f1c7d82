"""Chats that report their model calls, priced so that every figure is easy to check: a call costs a cent."""

import operator

from tests.support.calls import model_call, system, tool_call, tool_request, user
from wavetrail import Graph

PRICES = {"cent": {"input": 100, "output": 0}, "dime": {"input": 1000, "output": 0}}


def chat(model="cent", name="chat"):
    """Answers "Noted.", and looks up the tide first if it is asked about that. "Fail" makes it fail after its call."""

    def answer(state):
        prompt, new = [system("Be brief."), *state["messages"]], []
        if "tide" in prompt[-1]["content"]:
            new.append(model_call(prompt, tool_request("tide", "c1", port="Brest"), model=model))
            new.append(tool_call(new[0], lambda port: f"High water in {port} is at 6."))
        new.append(model_call([*prompt, *new], "Noted.", model=model))
        if prompt[-1]["content"] == "Fail":
            raise ValueError("<b>No</b> way")
        return {"messages": new}

    return Graph(name, reducers={"messages": operator.add}).add_node("answer", answer)


def talk(graph, texts, history=lambda said: said, **options):
    """A run for each of the user's texts. `history` chooses what a run is given of all that was said before."""
    said, runs = [], []
    for text in texts:
        given = [*history(said), user(text)]
        runs.append(graph.run({"messages": given}, **options))
        said = [*said, *runs[-1].state["messages"][len(given) - 1 :]]
    return runs
