import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wavetrail import END, Graph
from wavetrail.insight.replay import replay


def said(text, **more):
    return {"role": "assistant", "content": text, **more}


def sentence(n):
    return f"This is sentence {n} of a reply about the tides at Hull. " * 4


@pytest.mark.parametrize(
    "history",
    [
        lambda n: [said(sentence(at)) for at in range(n)],
        lambda n: [said(sentence(at)) for at in range(n // 2, n)],
        lambda n: [said("".join(map(sentence, range(n))))],
        lambda n: [said([{"type": "text", "text": sentence(at)} for at in range(n)])],
        lambda n: [said("".join(map(sentence, range(n // 10 * 10))), seen=n)],
    ],
    ids=["appended", "a window", "a growing text", "growing blocks", "a note on a long message"],
)
def test_the_replay_grows_with_the_chat(history):
    def size(laps):
        graph = Graph().add_node("say", lambda s: {"n": s["n"] + 1, "messages": history(s["n"] + 1)})
        graph.add_edge("say", "say", cond=lambda s: s["n"] < laps).add_edge("say", END, cond=lambda s: s["n"] >= laps)
        graph.set_loop("say", max_laps=laps + 1, converge=None)
        return len(json.dumps(replay(graph.run({"n": 0}, store="memory").snapshot)))

    assert size(240) < 2.2 * size(120)


HISTORIES = st.lists(st.tuples(st.sampled_from("abcde"), st.sampled_from("xy")), max_size=5, unique_by=lambda m: m[0])


@settings(max_examples=150)
@given(HISTORIES, HISTORIES)
def test_after_any_patch_each_message_reads_as_it_is(before, after):
    old, new = ([said(text, id=name * 200) for name, text in each] for each in (before, after))
    found = replay(Graph().add_node("edit", lambda s: {"m": new}).run({"m": old}, store="memory").snapshot)
    numbers = [tree["message"] for tree in found["input"]["entries"][0][1]]
    for op, (_, *keys), tree in found["steps"][0].get("patch", []):
        at = len(numbers) if keys in ([], ["-"]) else int(keys[0])
        if not keys:
            numbers = [item["message"] for item in tree]
        elif len(keys) > 1:
            numbers[at] = None
        else:
            numbers[at : at + (op != "add")] = [] if op == "remove" else [tree["message"]]
    assert [found["state_messages"][number]["line"] for number in numbers] == [f"assistant: {m[1]}" for m in after]


def test_a_reply_that_is_written_over_several_steps_is_said_once():
    graph = (
        Graph().add_node("begin", lambda s: {"m": [said("High")]}).add_node("end", lambda s: {"m": [said("High tide")]})
    )
    run = graph.add_edge("begin", "end").run({}, store="memory")
    assert [message.text for message in run.conversation] == ["High tide"]
