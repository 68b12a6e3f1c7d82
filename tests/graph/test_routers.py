"""Which route `Threshold` and `ModelChoice` take."""

import asyncio
from dataclasses import dataclass
from enum import Enum

import pytest
from langchain_core.language_models import FakeListChatModel

from tests.support.graphs import both_ways, failure, sketch, sync_run, waves
from wavetrail import END, Graph, ModelChoice, Threshold

TEAMS = ["billing", "tech_support", "support"]


@pytest.mark.parametrize(
    ("options", "routes"),
    [
        ({"at": 0.7}, {0.7: "above", 0.69: "below", 0: "below", 8: "above", None: "unsure", "Good!": "unsure"}),
        ({"at": 0.7, "margin": 0.1}, {0.8: "above", 0.79: "unsure", 0.7: "unsure", 0.61: "unsure", 0.6: "below"}),
        ({"at": 0.7}, {"8/10": "above", "3/5": "below", "85%": "above", "3": "unsure", "1": "above"}),
        ({"at": 7}, {"8/10": "above", "I give it 6.": "below", "30%": "unsure", "5/5": "unsure", "30": "unsure"}),
        ({"at": 70}, {"85%": "above", "60/100": "below", "9/10": "unsure", "429": "unsure"}),
        ({"at": 7, "out_of": 10}, {"30%": "below", "4/5": "above", "8": "above", 11: "unsure"}),
    ],
    ids=["no margin", "grey zone", "up to 1", "up to 10", "up to 100", "a given scale"],
)
def test_a_score_is_judged_on_the_scale_of_the_bar(options, routes):
    router = Threshold("score", **options)

    assert {score: router({"score": score}) for score in routes} == routes


@pytest.mark.parametrize(
    ("state", "node"),
    [
        ({"score": '```json\n{"score": 0.9}\n```'}, "publish"),
        ({"score": "2/10"}, "reject"),
        ({"score": None}, "review"),
    ],
)
def test_a_threshold_routes_a_run(state, node):
    routes = {"above": "publish", "below": "reject", "unsure": "review"}
    graph = sketch("publish reject review").add_router("gate", Threshold("score", at=0.7), routes, reads="score")

    assert waves(graph.run(state)) == f"gate | {node}"


class Model:
    """Gives its answers in turn, and keeps the prompts."""

    def __init__(self, *answers):
        self.answers, self.prompts = answers, []

    def __call__(self, prompt):
        self.prompts.append(prompt)
        return self.answers[min(len(self.prompts), len(self.answers)) - 1]

    async def later(self, prompt):
        await asyncio.sleep(0)
        return self(prompt)


any_model = pytest.mark.parametrize(
    "calling",
    [lambda model: model, lambda model: model.later, lambda model: lambda text: model.later(text)],
    ids=["sync", "async", "returns an awaitable"],
)


def triage(choice, **options):
    return sketch(" ".join(TEAMS)).add_router("triage", choice, TEAMS, **options)


def choice(answer, labels):
    label = ModelChoice(Model(answer), attempts=1).for_routes(labels)({})
    return label if label in labels else None


@pytest.mark.parametrize(
    ("answer", "label"),
    [
        (" **Billing**.\n", "billing"),
        ("Tech support", "tech_support"),
        ("I would send this to tech-support because the app does not start.", "tech_support"),
        ("Route: billing\nIt is not a matter for support.", "billing"),
        ('```json\n{"route": "billing", "rejected": "support"}\n```', "billing"),
        ("<think>support? No.</think>billing", "billing"),
        ("应该选billing。", "billing"),
        ("billing or support", None),
        ("- billing\n- tech_support\n- support", None),
        ("Not billing.", None),
        ("Billing isn't right", None),
        ("billing?", None),
        ("It is unsupported", None),
        ('{"route": "sales", "reason": "close to billing"}', None),
        ("<think>billing", None),
        ("", None),
        (None, None),
    ],
    ids=ascii,
)
def test_an_answer_is_usable_if_it_clearly_names_one_route(answer, label):
    assert choice(answer, TEAMS) == label


def test_labels_may_be_common_words_enums_or_the_end():
    Size = Enum("Size", ["SMALL", "LARGE"])

    assert [choice(text, ["yes", "no"]) for text in ("No, it fails.", "I have no idea")] == ["no", None]
    assert [choice(text, ["A", "B"]) for text in ("(b)", "That is a puzzle")] == ["B", None]
    assert [choice(text, [*Size, END, 3]) for text in ("large", "End.", "3")] == [Size.LARGE, END, 3]


@both_ways
@any_model
def test_an_unusable_answer_is_quoted_back_and_asked_again(go, calling):
    model = Model("Hard to say.", "billing")
    run = go(triage(ModelChoice(calling(model), prompt="Who takes {ticket}?")), {"ticket": "a refund"})

    assert (waves(run), run.findings) == ("triage | billing", [])
    first, second = model.prompts
    assert first.startswith("Who takes a refund?")
    assert all(f"- {team}" in first for team in TEAMS)
    assert "Hard to say." in second.removeprefix(first)


@any_model
def test_the_default_is_taken_once_the_attempts_are_used_up(calling):
    model = Model("Hard to say.")
    run = triage(ModelChoice(calling(model)), default="support").run()

    assert (waves(run), len(model.prompts)) == ("triage | support", 3)
    assert [finding.kind for finding in run.findings] == ["degraded"]


def test_with_no_default_the_run_fails_with_the_answer_and_the_routes():
    message = str(failure(sync_run, triage(ModelChoice(Model("Hard to say.")))))

    assert all(part in message for part in ["Hard to say.", *TEAMS])


def test_a_model_that_raises_is_not_hidden_by_the_default():
    error = failure(sync_run, triage(ModelChoice(lambda text: 1 / 0), default="support"))

    assert isinstance(error.__cause__, ZeroDivisionError)


@pytest.mark.parametrize("method", ["invoke", "ainvoke"])
def test_a_langchain_model_can_choose(method):
    model = FakeListChatModel(responses=["Hmm.", "billing"])

    assert waves(triage(ModelChoice(getattr(model, method))).run()) == "triage | billing"


def test_one_choice_serves_routers_with_different_routes():
    shared = ModelChoice(lambda text: text.rpartition("- ")[2])
    graph = sketch("a b").add_router("first", shared, ["a", "second"]).add_router("second", shared, ["a", "b"])

    assert waves(graph.run()) == "first | second | b"


def prompt_for(prompt, state, **options):
    model = Model("billing")
    triage(ModelChoice(model, prompt=prompt), **options).run(state)
    return model.prompts[0]


def test_braces_that_name_no_field_stay_text():
    prompt = prompt_for('{ticket} {{ticket}} {"route": "x"}', {"ticket": "{notes}", "notes": "private"})

    assert prompt.startswith('{notes} {ticket} {"route": "x"}')
    assert "private" not in prompt


def test_a_prompt_may_be_a_function():
    assert prompt_for(lambda s: s["tickets"][-1], {"tickets": ["old", "new"]}).startswith("new\n")


@pytest.mark.parametrize("prompt", [None, "Who takes this?"])
def test_a_prompt_that_names_no_field_shows_the_state_without_its_secrets(prompt):
    shown = prompt_for(prompt, {"ticket": "退款", "api_key": "hunter2-hunter2"})

    assert "退款" in shown
    assert "hunter2" not in shown


def test_declared_reads_narrow_the_state_that_is_shown():
    shown = prompt_for(None, {"ticket": "a refund", "notes": "private"}, reads="ticket")

    assert "a refund" in shown
    assert "private" not in shown


def test_a_prompt_that_names_a_missing_field_says_so():
    assert "names {tiket}" in str(failure(sync_run, triage(ModelChoice(Model(""), prompt="{tiket}"))))


@pytest.mark.parametrize(
    "router",
    [
        Threshold("score", at=5),
        ModelChoice(lambda text: "above" if "Is 9 high?" in text else "", prompt="Is {score} high?"),
        ModelChoice(lambda text: "above" if '"score": 9' in text else ""),
    ],
)
def test_both_read_a_state_that_is_a_class(router):
    @dataclass
    class State:
        score: int

    graph = Graph(state=State).add_router("gate", router, {"above": "publish"}).add_node("publish", lambda s: None)

    assert waves(graph.run({"score": 9})) == "gate | publish"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Threshold("x", at="0.7"), "at must be a number"),
        (lambda: Threshold("x", at=1, margin=-1), "margin must be"),
        (lambda: Threshold("x", at=70, out_of=10), "top of the scale"),
        (lambda: ModelChoice(FakeListChatModel(responses=[])), "pass model.invoke"),
        (lambda: ModelChoice(str, prompt=["text"]), "prompt= is text"),
        (lambda: ModelChoice(str, attempts=0), "1 or more"),
    ],
)
def test_a_wrong_option_is_refused_at_once(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
