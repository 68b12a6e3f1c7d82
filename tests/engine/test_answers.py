"""`ask(type=, choices=)`: an answer that does not fit is refused before anything is written."""

import pytest

from wavetrail import Graph, RunFailed, WavetrailError, ask, load, runs


def asking(**accepts):
    return Graph().add_node("ask", lambda s: {"answer": ask("Well?", **accepts)})


@pytest.mark.parametrize(
    ("accepts", "wrong", "would_fit", "right"),
    [
        ({"type": bool}, ["no", "FALSE", "VALUE", 1, None], "True or False", False),
        ({"type": int}, [True, 1.5, "3"], "a whole number", 3),
        ({"type": float}, [True, float("nan")], "a number", 3),
        ({"type": str}, [3], "text", ""),
        ({"type": list}, ["ab"], "a list", [1]),
        ({"choices": ("pay", "refuse", 1)}, ["Pay", True, ["pay"]], "one of 'pay', 'refuse', 1", "refuse"),
    ],
)
def test_resume_and_fork_refuse_what_does_not_fit_and_say_what_would(accepts, wrong, would_fit, right):
    graph = asking(**accepts)
    run = graph.run()
    key = run.questions[0].id

    for answer in wrong:
        with pytest.raises(WavetrailError, match=f"must be {would_fit}"):
            graph.resume(run, answers={key: answer})
    assert load(run.id).to_json() == run.to_json()
    assert graph.resume(run, answers={key: right})["answer"] == right

    with pytest.raises(WavetrailError, match=f"must be {would_fit}"):
        graph.fork(run, step=0, answers={key: wrong[0]})
    assert len(runs()) == 1


def test_the_recorded_question_says_what_it_accepts():
    (question,) = load(asking(type=str, choices=["a", "b"]).run().id).questions

    assert (question.question, question.type, question.choices) == ("Well?", "str", ["a", "b"])


def test_a_question_that_gained_a_type_since_the_pause_is_asked_again():
    run = asking().run()
    run = asking(type=bool).resume(run, answers={run.questions[0].id: "no"})

    assert (run.status, run.questions[0].type) == ("paused", "bool")
    assert asking(type=bool).resume(run, answers={run.questions[0].id: False})["answer"] is False


def test_a_choice_with_a_secret_is_masked_and_can_be_chosen():
    key = "sk-" + "tide" * 8
    graph = asking(choices=[key, "none"])
    run = graph.run()

    assert key.encode() not in run.to_json()
    assert graph.resume(run, answers={run.questions[0].id: key})["answer"] == key


@pytest.mark.parametrize(
    "accepts", [{"type": set}, {"choices": []}, {"choices": "yn"}, {"choices": [[1]]}, {"type": int, "choices": ["a"]}]
)
def test_a_type_or_choices_that_cannot_be_checked_fail_the_run(accepts):
    with pytest.raises(RunFailed, match=r"= of ask\(\)"):
        asking(**accepts).run()
