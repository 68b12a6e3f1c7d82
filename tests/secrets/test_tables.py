"""A table of secrets that must leave a run by no way, and a table of ordinary values that must stay as they are."""

import base64
import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.support.graphs import recorded_state
from wavetrail import Graph, RunFailed, load
from wavetrail.cli import main
from wavetrail.otel import provider

# Each has "zq" at both ends, so a search for that finds a secret that was masked only in part.
PASSWORDS = ["zqOnlyLettersZq", "zq!9v#Q2$mLzq", "zqP@ss%w0rd^*zq", "zq(2026)~+/=zq", "zqé密码zq", "zqzq"]
KEY = "zq8F3a9K2mP7x1Lzq"

TEXTS = [
    "DB_PASSWORD=<>",
    "export SMTP_PASSWORD=<>\nSMTP_HOST=mail",
    "DB_PASSWORD_PROD=<>",
    "GITHUB_TOKEN=<>",
    "login failed, password: <> (attempt 2)",
    "PGPASSWORD=<> psql -h db",
    "Password=<>;",
    "Server=db;Uid=sa;Pwd=<>;Encrypt=yes",
    "Server=db;Pwd={<>};",
    "host=db password=<> user=ada",
    "spring.datasource.password=<>",
    "password = <>",
    "db:\n  password: <>\n  port: 5432",
    "- name: DB_PASSWORD\n  value: <>\n",
    '{"password":"<>"}',
    '{"user": "ada", "pass": "<>", "n": 1}',
    '{\\"client_secret\\": \\"<>\\"}',
    '{"cmd": "DB_PASSWORD=<>"}',
    '{"env": "A=1\\nDB_PASSWORD=<>\\nB=2"}',
    '{"name": "DB_PASSWORD", "value": "<>"}',
    '{"name":"DB_PASSWORD","value":"<>"}',
    "{'pwd': '<>'}",
    "[('Authorization', 'Basic <>')]",
    "[(b'x-api-key', b'<>')]",
    "get(url, auth=('admin', '<>'))",
    "HTTPBasicAuth(password='<>')",
    'os.environ["API_KEY"] = "<>"',
    "'password' => '<>',",
    "Login(user=ada, password=<>)",
    "<password><></password>",
    "Authorization: Bearer <>",
    "Proxy-Authorization: Basic <>\r\nHost: a",
    "curl -H 'X-Api-Key: <>' https://example.com",
    "curl -u admin:<> https://example.com",
    "tool --password <> --verbose",
    "tool --db-password=<>",
    "tool --api-key '<>'",
    "Command '['tool', '--password', '<>']' returned non-zero exit status 1.",
    "mysql -u root -p<> shop",
    "docker login -u ada -p <>",
    "CREATE USER ada WITH PASSWORD '<>';",
    "CREATE USER ada IDENTIFIED BY '<>';",
    "postgresql://ada:<>@db:5432/app",
    "redis://:<>@cache",
    "https://x-access-token:<>@github.com/ada/app.git",
    "smtp://ada:<>@mail.example.com, ask ada@example.com",
    "https://example.com/login?user=ada&password=<>&next=home",
    "user=ada&password=<>&remember=1",
    "**Password:** <>",
    "- **Password**: `<>`",
    'password: str = "<>"',
    "api_key: str | None = '<>'",
    'password = """<>"""',
    '{\n  "password":\n    "<>"\n}',
    "db:\n  password: |\n    <>\n  port: 5432",
    "ENV DB_PASSWORD <>",
    "RABBITMQ_DEFAULT_PASS=<>",
    "db:\n  password:\n    <>\n  port: 5432",
    "db:\r\n  password:  # rotated\r\n\r\n    <>\r\n  port: 5432",
    "- api_key:\n    '<>'\n- port: 1",
    "password: >-\n  <>\nport: 1",
    "password: |2 # rotated\n  <>\n\nport: 1",
    '"password": |\n  <>',
    "db:\n  pwd: |\n    <>\n  port: 1",
    "passwords:\n  - <>\nport: 1",
    "passwords:\n- '<>'\nport: 1",
    "- name: DB_PASSWORD\n  value: |\n    <>\n",
    "- name: DB_PASSWORD\n  value:\n    <>\n",
    "| password | <> |",
    "|user|ada|\n|password|<>|\n",
    "| Setting | Value |\n|---|---|\n| **DB password** | `<>` |\n| port | 5432 |",
    "| User | Password | Role |\n|:--|:-:|--|\n| ada | <> | admin |\n\n| a | b | c |",
    "| user | API_KEY |\n| --- | --- |\n| ada | <> |\n| bob | n/a |",
    "root:<>@tcp(db:3306)/shop?parseTime=true",
    "DSN=root:<>@unix(/run/mysqld.sock)/shop",
    'sql.Open("mysql", "app.user:<>@/shop")',
    "mysql://root:<>@tcp(db)/shop",
    "credentials: <>",
]
STRUCTURES = [
    lambda s: {"pwd": s},
    lambda s: {"credentials": s},
    lambda s: {"credentials": f"Bearer {s}"},
    lambda s: {"credentials": ["ada", s]},
    lambda s: {"pass": s},
    lambda s: {"db_pass": s},
    lambda s: {"serpapi_key": s},
    lambda s: {"newPassword": s.encode()},
    lambda s: {"headers": [("Accept", "*/*"), ("Authorization", f"Basic {s}")]},
    lambda s: {"headers": [[b"x-api-key", s.encode()]]},
    lambda s: {"form": [["password", s]]},
    lambda s: {"field": ("password", s)},
    lambda s: {"RABBITMQ_DEFAULT_PASS": s},
    lambda s: {"SecretString": s},
    lambda s: {"auth": ("admin", s)},
    lambda s: {"request": {"auth": ["admin", s]}},
    lambda s: {"auth": f"admin:{s}"},
    lambda s: {"cookies": {"sid": s}},
    lambda s: {"headers": {"Cookie": f"theme=dark; sid={s}"}},
    lambda s: {"env": [{"name": "DB_PASSWORD", "value": s}]},
    lambda s: {"tags": [{"Value": s, "Key": "api-key"}]},
    lambda s: {"argv": ["tool", "-v", "--password", s]},
    lambda s: {"argv": ("curl", "-u", f"admin:{s}")},
    lambda s: {"credentials": {"region": "us-east-1", "ada": s}},
]
KEYS = [
    "403 for url: https://example.com/v1?q=paris&key=<>",
    "(https://example.blob.core.windows.net/a?sv=2026&sig=<>).",
    "https://bucket.example.com/a?X-Amz-Signature=<>&X-Amz-Date=1",
    "https://example.com/weather?appid=<>",
    "https://<>@github.com/ada/app.git",
    "Cookie: theme=dark; sid=<>",
    "cookies={'sid': '<>'}",
    "WEATHER_KEY=<>",
    "GITHUB_TOKEN: <>",
    "my password is <>",
    "aws configure set aws_secret_access_key <>",
    "sent bearer <> twice",
    "token: |\n  <>\n",
    "token:\n  <>\n",
    "Enter the password:\n<>\nWelcome",
    "| token | <> |",
]
ORDINARY = [
    "The secret: always bake slowly. Forgot your password? Reset your password now.",
    "Password: must be at least 8 characters",
    "Your password is incorrect, and the token is expired.",
    'name = input("Password: ") + input("Again: ")',
    'url = "https://example.com/?password=" + password + "&a=1"',
    "self.password = password",
    "connect(password=password, api_key=args.key, token=self.token)",
    "DB_PASSWORD=${DB_PASSWORD} API_KEY=$API_KEY SECRET=<your-secret> password=***",
    "postgresql://{user}:{password}@{host}/app",
    "if password == expected: return token",
    "PWD=/home/ada OLDPWD=/tmp",
    "first pass: 12 passed, second pass: ok.",
    "docker run -u 1000:1000 -p 8080:80 app --no-password yes --password-stdin",
    "ssh://git@github.com:22/ada/app@v1 http://[::1]:80/a@b https://example.com:8080/@ada",
    "https://example.com/items?page_token=CiAKGjBpNDd2Nmp2Zml2&key=title&sort_key=a1b2c3d4e5",
    '{"nextPageToken": "CiAKGjBpNDd2Nmp2Zml2", "required": ["password", "email"]}',
    "Basic JavaScript, Basic Authentication, Bearer authentication, Asia2026, task-force-2026-report",
    "prior_authorization: PA-2026-001234",
    "Prior Authorization: approved. Work authorization: US citizen",
    "pass=120 fail=3, pass: 95% MAX_TOKEN=4096",
    "Use --password to set it, or a password manager.",
    "- `password`: Database password.",
    "password = models.CharField(max_length=5)",
    'a = input("Password: ")\nb = input("Again")\n',
    'password: ""\nuser: "ada"',
    "https://example.com/users?$skiptoken=CiAKGjBpNDd2Nmp2Zml2&after_token=CiAKGjBpNDd2Nmp2Zml2",
    {"columns": ["password", "new_password"], "required": ["api_key", "query"], "pass": "n/a"},
    {"prior_authorization": "approved", "authorization_number": "PA-2026-001234"},
    {"credentials": {"region": "us-east-1", "user": "ada", "port": 5432, "expires_in": 3600}},
    dict.fromkeys(
        ["next_page_token", "NextToken", "continuationToken", "cursor", "sync_token"], "CiAKGjBpNDd2Nmp2Zml2"
    ),
    dict.fromkeys(["idempotency_key", "cache_key", "public_key", "session_id", "commit"], "9f5a07d3c1e24b6a8d0f9e7c"),
    {"pwd": "/home/ada/app", "pass": "yes", "first_pass": "A draft", "bypass": "route-66-north"},
    {"key": "PROJ-1234", "group_key": "customer-10234", "report_key": "reports/2026/q1.csv"},
    {"token": "banana", "tokens": ["the", "cat"], "eos_token": "<|end_of_text_2|>", "has_password": "yes"},
    {"cookie": "oatmeal", "cookies": ["chocolate chip", "ginger"], "auth": "oauth2", "signature": "Yours, Ada"},
    {"required": ["password", "email"], "properties": {"password": {"type": "string", "description": "Yours"}}},
    {"name": "Forgot password", "value": "A link"},
    {"name": "LOG_LEVEL", "value": "debug"},
    ["tool", "--password", "--verbose"],
    "password:\n  type: string\n  minLength: 8\nsecret:\n  - name: db\napi_key:\nport: 5432",
    "if not password:\n    raise ValueError\nclass Secret:\n    pass\nfor key in secrets:\n    print(key)",
    'class ChannelCredentials:\n    """Data for a channel."""\nAllow it on each secret:\n\n```json\n{}\n```',
    "Args:\n    password:\n        The user's password.\n    api_key:\n        Key for the service",
    "Password:\nSorry, try again.\nPassword:\nWelcome\npassword:\n  ${DB_PASSWORD}",
    "| Name | Password | Email |\n|---|---|---|\n| ada | *** | ada@example.com |\n| bob | | bob@example.com |",
    "| password | string | Yes |\n| api_key | Yes |\n| secret | Used to sign cookies |\n| pass | 120 |",
    "cat password | base64; api_key: str | None; secret || fallback",
    "import a from '@/lib'; alias:'@/src'; listen@tcp(db:3306); root:${PW}@tcp(db)/shop; root@tcp(db)/shop",
    "pin: true, pin: 1.2.3, pin=13, pin: 2024.1, pin: 100%, map_pin: 4821, pin 100 notes, spin: 1200, shipping: 1200",
    "https://example.com/map?pin=location&status_code=404&zip_code=94103, OTP: enabled, the CVV is on the back",
    'credentials: "PhD", {"credentials": ["MD", "MBA"]}, fetch(url, {credentials: "include"})',
    '{"key": "123e4567-e89b-12d3-a456-426614174000"} key: 9f5a07d3-c1e2-4b6a-8d0f-9e7c5b3a1d2e',
    {"pin": True, "otp": "required", "map_pin": 4821, "led_pin": 101, "status_code": 404, "pinned": "1234"},
    [{"pin": {"lat": 4821, "label": "1234"}}, {"pin": "1.2.3"}, {"pin": 13}, {"pin": [48.2, 16.4]}, {"pin": 48.2112}],
    [{"credentials": each} for each in ("PhD", "M.D.", "RN, BSN", "PhD in Physics (MIT, 2010)", "Board certified")],
    {"credentials": ["PhD", "MBA"], "key": "9f5a07d3-c1e2-4b6a-8d0f-9e7c5b3a1d2e"},
]


@pytest.fixture
def ways_out(monkeypatch):
    """Runs a graph that writes the given values and fails with the given text. Gives what left it, by way."""
    exporter, tracing = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    tracing.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(provider.trace, "get_tracer_provider", lambda: tracing)
    monkeypatch.setenv("WAVETRAIL_LOG", str(Path("log.jsonl").absolute()))

    def run(values, error="refused"):
        def send(state):
            raise ValueError(error)

        graph = Graph().add_node("write", lambda s: {"mark": "seaweed", **values}).add_node("send", send)
        with pytest.raises(RunFailed) as failure:
            graph.add_edge("write", "send").run()
        assert CliRunner().invoke(main, ["export", "last", "-o", "run.html"]).exit_code == 0
        ways = {
            "snapshot": load("last").to_json().decode(),
            "spans": "".join(span.to_json() for span in exporter.get_finished_spans()),
            "log": Path("log.jsonl").read_text("utf-8"),
            "page": Path("run.html").read_text("utf-8"),
        }
        assert all("seaweed" in text for text in ways.values())
        return ways | {"error": str(failure.value)}

    return run


def leaks(ways):
    return [way for way, text in ways.items() if "zq" in text.lower()]


@pytest.mark.parametrize("template", TEXTS)
@pytest.mark.parametrize("password", PASSWORDS)
def test_a_password_in_text_is_masked_to_its_delimiter_and_no_further(template, password):
    assert recorded_state({"text": template.replace("<>", password)})["text"] in (
        template.replace("<>", "[masked:1]"),
        template.replace("{<>}", "[masked:1]"),
    )


@pytest.mark.parametrize("password", PASSWORDS)
def test_no_password_in_text_leaves_a_run(password, ways_out):
    texts = [template.replace("<>", f"{password}{n}") for n, template in enumerate(TEXTS)]
    assert leaks(ways_out({"texts": texts}, "\n".join(texts))) == []


@pytest.mark.parametrize("password", PASSWORDS)
def test_no_password_in_a_structure_leaves_a_run(password, ways_out):
    values = {f"field{n}": build(password + "z" * n) for n, build in enumerate(STRUCTURES)}
    assert leaks(ways_out(values)) == []


@pytest.mark.parametrize("template", KEYS)
def test_a_key_under_a_vague_name_leaves_neither_there_nor_where_it_is_quoted(template, ways_out):
    assert leaks(ways_out({"before": f"got {KEY}.", "text": template.replace("<>", KEY)}, f"bad {KEY}")) == []


@pytest.mark.parametrize(
    ("template", "password"),
    [
        ("SECRET_KEY=<>", "a$b=c)d&e=f#g"),
        pytest.param("Authorization: Negotiate <>\r\n", "aB3" * 4000, id="long"),
        ("PASSWORD=<>", "Hello[World]1"),
        ("tool --password <>", "x"),
        ('SECRET="<>"\nHOST="db"', "first line\nsecond line"),
        ("CREATE USER ada PASSWORD '<>';", "it''s mine"),
        ('Password="<>";User=ada', 'a""b'),
        ("secret: |-\n  <>\nport: 1", "first line\n  second line"),
        ('{"api_keys": <>, "n": 2}', '["plum", "pear"]'),
        ("Password=<>;User=ada", "two words"),
        ("password:\n  <>\nport: 1", "correct horse\n  battery"),
        ("| password | <> |", "correct horse battery"),
        ("- name: DB_PASSWORD\n  value: >\n    <>\n- name: B", "correct horse\n    battery"),
        ("| password | <> |", "a\\|b"),
        ("root:<>@tcp(db)/shop", "p:w@d/1"),
        ("Your OTP is <>.", "482 913"),
        ("card 4111, CVV <>, exp 12/29", "123"),
        ('{"pin":<>,"n":1}', "4821"),
        ("cvv2='<>'", "012"),
        ("https://example.com/?otp=<>&a=1", "A7K2Q9"),
        ("| PIN | <> |", "0042"),
        ("| cvv | <> |", "123"),
        ("| password | <> |\n|---|---|\n| user | ada |", "hunter2"),
        ("verification_code: <>", "482913"),
        ("WEATHER_KEY=<>", "9f5a07d3-c1e2-4b6a-8d0f-9e7c5b3a1d2e"),
        ("https://example.com/?key=<>", "9f5a07d3-c1e2-4b6a-8d0f-9e7c5b3a1d2e"),
        ("tool --key <>", "9f5a07d3-c1e2-4b6a-8d0f-9e7c5b3a1d2e"),
        ("db:\n  password: <>\n  port: 1", "correct horse battery"),
        ("tried password: <> for ada", "Letmein"),
        ("Authorization: <>\nHost: a", 'Digest username="ada", response="abc"'),
        ("amqp://ada:<>@queue/jobs", "12#a/b?c"),
        ('{"password": "<>"}', 'a \\"quoted\\" word'),
    ],
)
def test_a_password_that_looks_like_syntax_is_masked_whole(template, password):
    assert recorded_state({"text": template.replace("<>", password)})["text"] == template.replace("<>", "[masked:1]")


@pytest.mark.parametrize(
    "template",
    [
        "passwords:\n- <>\n- <>\nport: 1",
        "db:\r\n  passwords:\r\n    - <>\r\n    - <>\r\n  hosts:\r\n    - db1",
        "| user | password |\n|---|---|\n| ada | <> |\n| eve | |\n| - | none |\n| bob | <>\n\n| a | b |",
    ],
)
def test_every_password_in_a_list_or_a_column_is_masked(template):
    assert recorded_state({"text": template.replace("<>", "plum")})["text"] == template.replace("<>", "[masked:1]")


def test_basic_credentials_and_numeric_passwords_are_masked():
    login = base64.b64encode(b"admin:plum").decode()
    state = recorded_state({"text": f"sent Basic {login}", "password": 123456, "order": 123456})
    assert "123456" not in json.dumps(state["password"])
    assert (state["text"], state["order"]) == ("sent Basic [masked:1]", 123456)


@pytest.mark.parametrize("name", ["pin", "card_pin", "pinCode", "OTP", "totp_code", "cvv", "CVC2", "mfa_code"])
@pytest.mark.parametrize("code", ["0482", 482, 482913])
def test_a_short_code_is_masked_under_its_name(name, code):
    assert "482" not in json.dumps(recorded_state({name: code, "card": {name: code}}))


@pytest.mark.parametrize("value", ORDINARY, ids=lambda value: str(value)[:40])
def test_an_ordinary_value_stays_as_it_is(value):
    assert recorded_state({"value": value}) == {"value": value}


@pytest.mark.parametrize("password", ["postgres", "123456", "20260517", "Password", "us-east-1", "read only"])
def test_a_guessable_password_is_masked_only_where_it_is_named(password):
    text = f"Order {password} of 1{password}, at {password}."
    assert recorded_state({"password": password, "text": text, password: 1}) == {
        "password": "[masked:1]",
        "text": text,
        password: 1,
    }


def test_a_url_keeps_all_but_its_password():
    assert recorded_state({"dsn": "postgresql://postgres:postgres@db/postgres", "engine": "postgres"}) == {
        "dsn": "postgresql://postgres:[masked:1]@db/postgres",
        "engine": "postgres",
    }


def test_a_known_secret_is_sought_as_a_whole_token():
    text = "plum-4711 plum-47112 aplum-4711 (plum-4711) a\\nplum-4711 x%3Dplum-4711"
    assert recorded_state({"password": "plum-4711", "text": text})["text"] == (
        "[masked:1] plum-47112 aplum-4711 ([masked:1]) a\\n[masked:1] x%3D[masked:1]"
    )


def test_the_environments_secrets_are_known_from_the_start_and_once_they_are_set(monkeypatch, ways_out):
    Graph().add_node("earlier", lambda s: None).run()
    monkeypatch.setenv("WEATHER_API_KEY", "zq-weather-4711")
    monkeypatch.setenv("DATABASE_URL", "postgresql://ada:zq-database-4711@db/app")
    assert leaks(ways_out({"url": "https://example.com/zq-weather-4711/paris", "said": "zq-database-4711"})) == []

    def load_settings(state):
        monkeypatch.setenv("MAPS_TOKEN", "zq-maps-4711")
        return {"url": "https://example.com/zq-maps-4711", "here": str(Path.cwd())}

    monkeypatch.setenv("PWD", str(Path.cwd()))
    run = Graph().add_node("load", load_settings).run()
    assert load(run.id).state == {"url": "https://example.com/[masked:1]", "here": str(Path.cwd())}


def test_a_value_that_is_added_after_its_name_is_masked():
    def extend(state):
        state["argv"].append("zqzq")
        state["variable"]["value"] = "zqzqzq"

    run = Graph().add_node("extend", extend).run({"argv": ["a", "--password"], "variable": {"name": "DB_PASSWORD"}})
    assert b"zq" not in run.to_json()
