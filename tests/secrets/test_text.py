"""Secrets are found inside text and in their escaped forms, and ordinary text and names are left alone."""

import json
import re
from urllib.parse import quote, quote_plus

import pytest
from opentelemetry.sdk.trace import TracerProvider

from tests.support.graphs import recorded_state
from wavetrail import END, Graph, RunFailed
from wavetrail.otel.exporter.masking import masked

ORDINARY = [
    "Note: the token: a word, or part of one. The key: C major. Version: 2026-05-17T10:00:00",
    'client = Client(api_key=api_key, token=get_token_v2(), secret=config.secret, password=os.environ["PW"])',
    '{"max_tokens": "40960000", "password": "string", "key": "chapter-12", "keyword": "covid-19-data"}',
    "def login(password: SecretStr, api_key: Optional[str] = None, token: TokenType2[int] = 3): ...",
    "Authorization: required. Basic principles apply. Bearer bonds mature in 2031.",
    "commit 9f5a07d3c1e24b6a8d0f9e7c5b3a1d2e4f6a8c0b, id 123e4567-e89b-12d3-a456-426614174000",
    "https://example.com/a?page=20260517&sort_key=created_at_2 task-force-on-risk-2026 密码是什么？",
]
NAMES = "max_tokens total_tokens tokenizer key keys sort_key primary_key author secretary passage session_id"


def test_ordinary_text_and_names_are_left_alone_in_the_record_and_in_spans():
    state = {"texts": tuple(ORDINARY)} | dict.fromkeys(NAMES.split(), "value-2026-05")
    span = TracerProvider(shutdown_on_exit=False).get_tracer("client").start_span("GET /keys", attributes=state)

    assert recorded_state(state | {"texts": ORDINARY}) == state | {"texts": ORDINARY}
    assert (masked(span).name, masked(span).attributes) == ("GET /keys", state)


@pytest.mark.parametrize(
    "text",
    [
        '{"api_key": "<>"}',
        '{\\"api_key\\":\\"<>\\"}',
        "{'password': b'<>'}",
        'Client(api_key="<>")',
        'ACME_TOKEN = "<>"',
        "X-Api-Key: <>\r\n",
        "Authorization: Basic <>",
        "Name=a;AccountKey=<>;Suffix=b",
    ],
)
def test_a_secret_beside_its_name_in_text_is_masked(text):
    assert recorded_state({"text": text.replace("<>", "plum-tree-4711")}) == {"text": text.replace("<>", "[masked:1]")}


@pytest.mark.parametrize("escape", [repr, json.dumps, quote_plus])
def test_a_secret_is_masked_where_an_error_has_escaped_it(escape):
    def refuse(state):
        raise ValueError(escape(state["password"]))

    with pytest.raises(RunFailed) as failure:
        Graph().add_node("refuse", refuse).run({"password": 'plum\\tree "é"/4711'})

    assert b"plum" not in failure.value.run.to_json()


@pytest.mark.parametrize(
    "encode",
    [
        quote,
        quote_plus,
        lambda secret: quote(secret, safe="!*()"),
        lambda secret: quote(secret).lower(),
        lambda secret: quote(quote_plus(secret)),
        lambda secret: "".join(f"%{byte:02x}" for byte in secret.encode()),
    ],
)
@pytest.mark.parametrize("is_late", [False, True])
def test_a_known_secret_is_masked_however_it_is_percent_encoded(encode, is_late):
    secret, text = "plum (tree)!/é密%41+4711", "100% %ff%C3%A9 next%3d<>%26a=%20"
    graph = Graph().add_node("name", lambda s: {"password": secret})
    run = graph.run({"url": text.replace("<>", encode(secret)), "password": None if is_late else secret})

    assert re.sub(r"\[masked:\d]", "<>", run.snapshot.input["url"]) == text


def test_a_long_condition_is_not_cut_inside_a_secret():
    key = "plum-tree-4711-plum-tree-4711-plum-tree-4711"
    graph = Graph().add_node("a", lambda s: None)
    graph.add_edge(
        "a",
        END,
        cond=lambda s: (
            s.get("a field whose name is so long that the label of the edge runs out of room", "in the key")
            != "plum-tree-4711-plum-tree-4711-plum-tree-4711"
        ),
    )

    assert graph.run({"api_key": key}).snapshot.graph.edges[0].label.endswith("!= '…")
