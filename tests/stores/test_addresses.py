"""Naming a store by its address, from code, the command line and the dashboard."""

import json
import subprocess
import sys
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from tests.support import postgres, redis
from tests.support.servers import environment, eventually, free_ports, python, serving
from wavetrail.stores import absolute, open_store, shown


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("redis://:plum@127.0.0.1:1/2", "redis://127.0.0.1:1/2"),
        ("rediss://ada:pl@um@127.0.0.1", "rediss://ada@127.0.0.1"),
        ("postgresql://ada:pl/u?m@127.0.0.1/runs", "postgresql://ada@127.0.0.1/runs"),
        ("postgres://127.0.0.1/runs?user=ada&password=pl@um", "postgres://127.0.0.1/runs"),
        ("runs@home", "runs@home"),
    ],
)
def test_an_address_is_shown_without_its_password(given, expected):
    assert shown(given) == expected


@pytest.mark.parametrize("server", [postgres, redis], ids=["postgres", "redis"])
def test_an_address_has_one_store_and_keeps_its_password_only_where_it_is_needed(server):
    url = server.shared().database()
    assert open_store(url) is open_store(url)
    assert absolute(url) == url
    assert server.PASSWORD not in open_store(url).location


@pytest.mark.parametrize(
    ("scheme", "library", "extra"), [("rediss", "redis", "redis"), ("postgres", "psycopg", "postgres")]
)
def test_a_missing_extra_is_named_in_one_line(scheme, library, extra):
    program = f"""
        import sys, wavetrail
        sys.modules["{library}"] = None
        try:
            wavetrail.configure(store="{scheme}://ada:plum@127.0.0.1")
        except wavetrail.WavetrailError as error:
            print(error)
    """
    assert python(program).stdout == f"A {scheme}:// store needs an extra: pip install 'wavetrail[{extra}]'\n"


def test_a_suggested_command_names_the_store_without_its_password():
    command = [sys.executable, "-m", "wavetrail", "demo", "--store", url := redis.shared().database()]
    output = subprocess.check_output(command, env=environment(), text=True)
    assert f"--store {shown(url)}" in output
    assert redis.PASSWORD not in output


def test_the_commands_and_the_dashboard_work_on_every_store_and_show_no_password(address, tmp_path):
    command, printed = [sys.executable, "-m", "wavetrail", "--store", address], []

    def wavetrail(*words):
        result = subprocess.run([*command, *words], env=environment(), capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        printed.append(result.stdout + result.stderr)
        return printed[-1]

    Path("app.py").write_text(
        "from wavetrail import Graph\n"
        "for town in ('Oslo', 'Bergen'): Graph('trip').add_node('plan', lambda state: {'town': town}).run()"
    )
    assert "Wavetrail saw 2 runs" in wavetrail("run", "app.py")
    second, first = [run["id"] for run in json.loads(wavetrail("list", "--json"))]
    assert "Bergen" in wavetrail("show")
    assert "Oslo" in wavetrail("diff", first, second)
    assert json.loads(wavetrail("export", first))["state"] == {"town": "Oslo"}

    (port,) = free_ports(1)

    def ask(what):
        page = f"http://127.0.0.1:{port}"
        with urlopen(Request(f"{page}/wavetrail/{what}", b"", {"Origin": page})) as answer:
            printed.append(answer.read().decode())
        return printed[-1]

    with serving([*command, "dashboard", "--no-browser", "--port", str(port)], ports=[port], log=tmp_path / "log"):
        assert eventually(lambda: first in ask("runs") and second in printed[-1])
        assert "Oslo" in ask(f"open?run={first}")

    assert "Deleted 2 runs" in wavetrail("prune", "--older-than", "0s")
    assert "No runs in" in wavetrail("list")
    assert [text for text in printed if redis.PASSWORD in text or postgres.PASSWORD in text] == []
