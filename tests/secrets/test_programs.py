"""A mask never reaches the program: not in a router's prompt, in a repeated request's result, or in an edit."""

import json
import pickle

import pydantic
import pytest

from wavetrail import Graph, ModelChoice, RunFailed, ask, current, load
from wavetrail.errors import RecordError

DSN = "postgresql://postgres:postgres@db/shop"


def prompt_for(state, prompt=None, **options):
    prompts = []
    choice = ModelChoice(lambda text: prompts.append(text) or "end", prompt=prompt)
    Graph().add_router("choose", choice, ["end"]).add_node("end", lambda s: None).run(state, **options)
    return prompts[0]


def test_a_routers_model_is_shown_neither_a_secret_nor_a_mask():
    state = {"dsn": DSN, "ticket": "postgres refused plum-4711", "login": {"user": "ada", "password": b"pear"}}

    assert prompt_for(state, context={"api_key": "plum-4711"}).splitlines()[1] == (
        '{"dsn": "postgresql://postgres:@db/shop", "ticket": "postgres refused ", "login": {"user": "ada"}}'
    )


def test_a_prompt_gets_a_secret_only_by_naming_it():
    state = {"ticket": "refused plum-4711", "password": "plum-4711"}

    assert prompt_for(state, "{ticket}!").startswith("refused !")
    assert prompt_for(state, "Is {password} strong?").startswith("Is plum-4711 strong?")


def test_a_repeated_request_gets_the_secrets_that_it_gave():
    graph = Graph().add_node("use", lambda s: {"note": f"sent {s['api_key']}", "copy": s["dsn"], "engine": "postgres"})
    request = {
        "dsn": DSN,
        "api_key": "plum-4711",
        "text": "plum-4711 DB_PASSWORD=pear redis://:a@cache",
        "uses": {"plum-4711": 1},
        "login": {"password": 123456, "wrapped": pydantic.SecretStr("fig")},
    }

    first, again = (graph.run(request, run_id="order-1") for _ in range(2))

    assert again.state == first.state
    assert b"plum" not in again.to_json()


def test_a_repeated_request_gets_a_secret_that_only_its_run_recognised():
    graph = Graph().add_node("use", lambda s: {"api_key": s["text"].split()[1]})

    first, again = (graph.run({"text": "try plum-4711 now"}, run_id="order-1") for _ in range(2))

    assert again.state == first.state == {"text": "try plum-4711 now", "api_key": "plum-4711"}


@pytest.mark.parametrize(
    "read",
    [
        lambda run: run["session"],
        lambda run: run.state.get("session"),
        lambda run: dict(run.state),
        lambda run: json.dumps(run.state),
        lambda run: pickle.loads(pickle.dumps(run))["session"],
    ],
)
def test_a_repeated_request_is_refused_a_field_whose_secret_is_gone(read):
    graph = Graph().add_node("login", lambda s: {"session": {"access_token": "plum-4711"}, "total": 3})
    graph.run(run_id="order-1")

    again = graph.run(run_id="order-1")

    assert (again["total"], [*again.state], again.state.get("absent")) == (3, ["total", "session"], None)
    with pytest.raises(RecordError, match="Field 'session' of run order-1 held a secret"):
        read(again)


def test_a_repeated_request_for_an_unfinished_run_gets_the_secrets_that_the_store_keeps():
    def go_on(state):
        return {"ok": ask("Go?") if current().context else 1 / 0}

    graph = Graph().add_node("login", lambda s: {"api_key": "plum-4711"}).add_node(go_on.__name__, go_on)
    graph.add_edge("login", "go_on")

    for _ in range(2):
        assert graph.run(run_id="paused", context=True).state == {"api_key": "plum-4711"}
        with pytest.raises(RunFailed) as failure:
            graph.run(run_id="failed")
        assert failure.value.run.state == {"api_key": "plum-4711"}


def test_an_edit_or_an_answer_that_was_copied_from_the_record_is_refused():
    graph = Graph().add_node("ask", lambda s: {"ok": ask("Go?")})
    paused = graph.run({"settings": {"dsn": DSN, "tries": 1}})
    copied = load(paused.id).state["settings"] | {"tries": 3}

    with pytest.raises(RecordError, match=r"'settings' holds \[masked:1\]"):
        graph.fork(paused.id, step=0, edit={"settings": copied})
    with pytest.raises(RecordError, match=r"'settings' holds \[masked:1\]"):
        graph.resume(paused.id, edit={"settings": copied})
    with pytest.raises(RecordError, match=r"holds \[masked:1\]"):
        graph.resume(paused.id, answers={paused.questions[0].id: copied["dsn"]})
    assert load(paused.id).status == "paused"


def test_an_answered_questions_choices_lose_a_secret_that_is_recognised_later():
    key = "Zq8Lm3Vx9Tb2Rk7Wp5"
    graph = Graph().add_node("pick", lambda s: {"api_key": ask("Which?", choices=[key, "none"])})
    run = graph.run()

    assert graph.resume(run.id, answers={run.questions[0].id: key})["api_key"] == key
    assert key not in load(run.id).snapshot.model_dump_json()
