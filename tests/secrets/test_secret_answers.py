"""A question's words are the name of its answer, under whatever field a node then puts it."""

import pytest

import wavetrail
from wavetrail import Graph, RunFailed, ask, load


def asking(question, **accepts):
    graph = Graph().add_node("ask", lambda s: {"reply": ask(question, **accepts)})
    graph.add_node("wait", lambda s: {"ok": ask("Go on?")}).add_node("copy", lambda s: {"copies": [s["reply"]]})
    return graph.add_edge("ask", "wait").add_edge("wait", "copy")


def answered(graph, run, answer):
    return graph.resume(run.id, answers={run.questions[0].id: answer})


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("What is the password?", "hunter2"),
        ("What is the password?", "correct horse battery staple"),
        ("Password:", "letmein"),
        ("The login failed. Please enter the DB password for ada.", "hunter2\n"),
        ("Paste your API key here", "plumtree"),
        ("Which access token should I use?", "plumtree"),
        ("The deploy cannot go on without a token.", "plum-tree-4711"),
        ("Enter the verification code that we sent", "0482913"),
        ("What is your PIN?", 73914682),
        ({"title": "Log in", "prompt": "Your password?"}, "hunter2"),
    ],
)
def test_a_secret_answer_is_in_no_record_and_reaches_the_program(question, answer):
    graph = asking(question)
    paused = answered(graph, graph.run(), answer)
    forked = graph.fork(paused.id, step=1)
    runs = [paused, forked, answered(graph, paused, True), answered(graph, forked, True)]

    assert runs[2]["copies"] == runs[3]["copies"] == [answer]
    assert not any(str(answer).strip().encode() in run.to_json() for run in runs)


@pytest.mark.parametrize("answer", ["letmein", 73914682])
def test_a_fork_with_another_secret_answer_masks_it_and_can_be_repeated(answer):
    graph = asking("What is the password?")
    first = graph.run()
    answered(graph, first, "hunter2")
    for _ in range(2):
        forked = graph.fork(first.id, step=0, answers={first.questions[0].id: answer}, run_id="again")
        assert str(answer).encode() not in forked.to_json()


def test_an_unguessable_answer_is_masked_in_text_and_a_guessable_one_is_not():
    def log_in(state):
        raise ValueError(f"{ask('Password?')} was refused")

    graph = Graph().add_node("log_in", log_in)
    for answer, shown in [("plum-tree-4711", "[masked:1]"), ("postgres", "postgres")]:
        with pytest.raises(RunFailed) as failure:
            answered(graph, graph.run(), answer)
        assert f"{shown} was refused" in failure.value.run.snapshot.error.message


def test_a_name_from_the_users_rules_counts_in_a_question():
    wavetrail.configure(mask="ssn")
    graph = asking("What is your SSN?")
    assert load(answered(graph, graph.run(), "078-05-1120").id).state == {"reply": "[masked:1]"}


@pytest.mark.parametrize(
    ("question", "answer", "choices"),
    [
        ("Reset the password?", "yes", None),
        ("Reset the password?", True, None),
        ("Which password should I rotate?", "database", ["database", "mail"]),
        ("Which user needs a password reset?", "ada", None),
        ("The draft says to reset your password. What should change?", "shorter", None),
        ("What is the key finding?", "sales-2026", None),
        ("Where should I put the pin?", "Paris", None),
        ("What are your credentials?", "PhD", None),
        ("What is the order number?", "plum-tree-4711", None),
    ],
)
def test_an_ordinary_answer_stays_as_it_is(question, answer, choices):
    graph = asking(question, choices=choices)
    assert load(answered(graph, graph.run(), answer).id).state == {"reply": answer}
