"""Secrets planted in real runs reach the nodes and no record. Ordinary text and names are left alone."""

import json
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import NamedTuple

import jsonpatch
import numpy as np
import pydantic
import pytest

from wavetrail import Graph, RunFailed, load

SECRET = "plum-tree-4711"


@dataclass(slots=True)
class Login:
    password: str


class Keys(NamedTuple):
    api_key: str


class Client:
    def __init__(self, api_key):
        self.api_key = api_key


def chain(*nodes):
    graph = Graph()
    for n, node in enumerate(nodes):
        graph.add_node(f"n{n}", node)
        if n:
            graph.add_edge(f"n{n - 1}", f"n{n}")
    return graph


def stored():
    """All but the secrets that are kept apart while a run can be resumed."""
    files = [path for path in Path(".wavetrail").rglob("*") if path.is_file() and path.parent.name != "secrets"]
    text = "".join(path.read_text("utf-8") for path in files)
    assert "steps" in text or "summary" in text
    return text


def refuse(state):
    raise ValueError(f"the server refused {SECRET}")


@pytest.mark.parametrize(
    "planted",
    [
        {"api_key": SECRET},
        {"OPENAI_API_KEY": SECRET},
        {"deep": [{"headers": {"Authorization": f"Bearer {SECRET}"}}]},
        {"headers": {"x-api-key": SECRET, 1: 2}},
        {"clientSecret": SECRET.encode()},
        {"credentials": {"any": [SECRET]}},
        {"token": SECRET},
        {"api_keys": np.array([SECRET])},
        {"login": Login(SECRET)},
        {"client": Client(SECRET)},
        {"value": pydantic.SecretStr(SECRET)},
        {"value": pydantic.SecretBytes(SECRET.encode())},
        {"url": f"postgresql://ada:{SECRET}@db/app"},
        {"url": f"https://example.com/?a=1&api_key={SECRET}"},
        {"dsn": f"host=db password={SECRET} user=ada"},
        {"env": f"AZURE_OPENAI_API_KEY={SECRET}"},
    ],
    ids=lambda planted: next(iter(planted)),
)
def test_a_secret_in_the_state_is_in_no_record_log_or_error(planted, monkeypatch):
    monkeypatch.setenv("WAVETRAIL_LOG", str(Path("log.jsonl").absolute()))
    graph = chain(lambda state: {"note": f"sent {SECRET}.", "seen": {SECRET: 1}}, refuse)
    with pytest.raises(RunFailed) as failure:
        graph.run({"before": f"({SECRET})", **planted}, tags={"by": SECRET})
    assert SECRET not in stored() + Path("log.jsonl").read_text() + str(failure.value)
    assert load("last").state["note"].startswith("sent [masked:")
    assert failure.value.run.state["note"] == f"sent {SECRET}."


@pytest.mark.parametrize(
    "context",
    [
        {"api_key": SECRET},
        {"clients": {"model": Client(SECRET)}},
        {"api_keys": [SECRET]},
        {"credentials": {"model": SECRET}},
        {"any": pydantic.SecretBytes(SECRET.encode())},
        Login(SECRET),
        Keys(SECRET),
    ],
)
def test_a_secret_in_the_context_is_masked_when_an_error_quotes_it(context):
    with pytest.raises(RunFailed, match=r"refused \[masked:1\]"):
        chain(refuse).run(context=context)
    assert SECRET not in stored()


def test_a_secret_in_the_environment_is_masked_when_an_error_quotes_it(monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", SECRET)
    with pytest.raises(RunFailed):
        chain(refuse).run()
    assert SECRET not in stored()


@pytest.mark.parametrize(
    "key",
    [
        "sk-" + "proj-" + "aB3" * 12,
        "ghp_" + "aB3" * 12,
        "github_pat_" + "a_3" * 12,
        "lsv2_pt_" + "a_3" * 12,
        "hf_" + "aB3" * 12,
        "gsk_" + "aB3" * 6,
        "rk_live_" + "aB3" * 6,
        "AKIA" + "A2" * 8,
        "AIza" + "aB3-x" * 7,
        "xoxb-" + "12-ab" * 4,
        ".".join(["eyJ" + "aB3" * 4] * 3),
        "-----BEGIN RSA " + "PRIVATE KEY-----\naB3\n-----END RSA PRIVATE KEY-----",
    ],
    ids=lambda key: key[:4],
)
def test_a_well_known_shape_is_masked_under_any_name(key):
    chain(lambda state: {"text": f"use {key} here"}).run()
    assert load("last")["text"] == "use [masked:1] here"


def test_a_secret_that_is_no_text_is_masked():
    chain(lambda state: {"pin": pydantic.Secret[int](90210471190210)}).run()
    assert "90210471190210" not in stored()


def test_the_journal_is_masked_while_the_run_is_going():
    run = chain(lambda state: {"note": SECRET}, lambda state: {"leak": SECRET in stored()}).run({"password": SECRET})
    assert run["leak"] is False


def test_a_secret_that_is_recognised_late_is_masked_in_earlier_steps_and_the_patches_still_add_up():
    graph = chain(
        lambda state: {"uses": {SECRET: [1], "$class": SECRET}},
        lambda state: {"password": SECRET},
        lambda state: {"uses": {SECRET: [1, 2], "$class": SECRET}},
    )
    snapshot = json.loads(graph.run({"note": f"try {SECRET}"}).to_json())
    assert SECRET not in stored()
    patch = [op for step in snapshot["steps"] for op in step["patch"]]
    assert jsonpatch.apply_patch(snapshot["input"], patch) == snapshot["state"]


def test_a_diff_shows_that_a_secret_changed():
    run = chain(lambda state: {"password": "b"}).run({"password": "a"})
    assert run.steps[0].patch == [{"op": "replace", "path": "/password", "value": "[masked:2]"}]


def test_ordinary_text_and_names_are_left_alone():
    state = {
        "max_tokens": "4096-or-so",
        "token": "banana",
        "key": "chapter-12",
        "author": "Ada-1815",
        "secretary": "Babbage",
        "password_policy": "twelve letters",
        "credentials": {"expires": date(2026, 1, 2), "retries": 3},
        "prose": "The risk-assessment-framework-2026 asks a Bearer of news for the password.",
        "code": "Client(api_key=api_key, db_password=settings.password)",
        "links": ["https://example.com:8080/@ada", "ssh://git@example.com/a.git", "ada@example.com"],
    }
    chain(lambda state: None).run(state)
    assert load("last").state == state


def test_a_password_that_is_a_word_renames_no_field_and_breaks_no_record():
    state = {"completed": 1, "completed_chapter_count": 2}
    chain(lambda state: {"password": "completed"}).run(state)
    run = load("last")
    assert (run.status, run.state) == ("completed", state | {"password": "[masked:1]"})


def test_a_short_password_is_masked_in_its_url_only():
    chain(lambda state: None).run({"text": "an app at redis://:app@cache"})
    assert load("last")["text"] == "an app at redis://:[masked:1]@cache"


def test_the_journal_stays_readable_when_a_key_turns_out_to_be_a_secret():
    graph = chain(
        lambda state: {"password": SECRET},
        lambda state: {"uses": {SECRET: [1, 2]}, SECRET: 2},
        lambda state: {"so_far": load("last").state["uses"] == {"[masked:1]": [1, 2]}},
    )
    run = graph.run({"uses": {SECRET: [1]}, SECRET: 1})
    assert run["so_far"] is True
    assert run.state_at(-1) == load(run.id).state


@pytest.mark.parametrize("code", ["secret=config_2.secret", "api_key=v1.keys.openai_key", "password=vault2.get(name)"])
def test_code_that_looks_a_secret_up_is_left_alone(code):
    chain(lambda state: None).run({"code": f"Client({code})"})
    assert load("last")["code"] == f"Client({code})"


@pytest.mark.parametrize("value", ["plum_2.tree", "a1b2c3d4.Zx9Qkey", "plum2.secret.7"])
def test_a_password_with_a_dot_is_not_taken_for_code(value):
    chain(lambda state: None).run({"dsn": f"host=db password={value} user=ada"})
    assert load("last")["dsn"] == "host=db password=[masked:1] user=ada"


def test_a_key_that_was_ordinary_is_masked_once_it_is_known_as_a_secret():
    graph = chain(lambda state: {"password": SECRET}, lambda state: {"later": {SECRET: 2}}, lambda _: {"so": stored()})
    journal = graph.run({"uses": {SECRET: 1}})["so"]
    assert '"value":{"[masked:1]":2}' in journal
