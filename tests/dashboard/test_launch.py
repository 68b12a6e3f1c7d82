"""Starting and stopping the server, and whom it answers."""

import contextlib
import http.client
import signal
import socket
import sys
from urllib.parse import urlsplit

import pytest

from tests.support.browser import dashboard
from wavetrail.errors import WavetrailError
from wavetrail_dashboard import launch, server

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "c2l4dGVlbiBieXRlcyEhIQ==",
}

# Stops and notes any attempt by the server to look up or reach another machine.
WATCH = """
import sys
REACHING = ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname")
def watch(event, args):
    if event in REACHING and "127.0.0.1" not in str(args):
        print(event, args, flush=True)
        raise OSError("not in this test")
sys.addaudithook(watch)
"""


def get(url, path="/", headers=None):
    with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
        connection.request("GET", path, headers=headers or {})
        return connection.getresponse()


def test_it_answers_only_its_own_host_and_origin_and_reaches_nothing(tmp_path):
    with dashboard(tmp_path, prelude=WATCH) as (url, process):
        assert "default-src 'self'" in get(url).headers["Content-Security-Policy"]
        assert get(url, headers={"Host": "localhost"}).status == 200
        assert get(url, headers={"Host": "rebound.invalid"}).status == 400
        stream = "/_stcore/stream"
        assert get(url, stream, {**UPGRADE, "Origin": url.rstrip("/")}).status == 101
        assert get(url, stream, {**UPGRADE, "Origin": "http://other.invalid"}).status == 403
        assert get(url, stream, {**UPGRADE, "Host": "rebound.invalid"}).status in (400, 403)
        process.terminate()
        assert process.stdout.read() == ""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_cleanly(tmp_path, stop):
    with dashboard(tmp_path) as (url, process):
        assert get(url).status == 200
        process.send_signal(stop)
        assert process.wait(timeout=30) == 0
        with pytest.raises(ConnectionRefusedError):
            get(url)


@pytest.fixture
def busy_port():
    with socket.create_server(("127.0.0.1", 0)) as other:
        yield other.getsockname()[1]


def test_a_busy_default_port_moves_to_a_free_one_on_loopback(busy_port, monkeypatch, capsys, store, recorded):
    bound = []
    monkeypatch.setattr(launch, "DEFAULT_PORT", busy_port)
    monkeypatch.setattr(server, "run", lambda listener, sources: bound.extend(listener.getsockname()))
    assert launch.serve(store, port=None, browser=False, run="last") == 0
    address, port = bound
    assert address == "127.0.0.1"
    assert port != busy_port
    assert f"http://127.0.0.1:{port}/?run={recorded['passed'].id} " in capsys.readouterr().out


def test_a_busy_port_that_was_asked_for_is_an_error(busy_port):
    with pytest.raises(WavetrailError, match=f"Port {busy_port} is in use.*--port"):
        launch.serve(None, port=busy_port, browser=False)


def test_a_file_that_is_no_snapshot_is_refused_before_serving(tmp_path):
    (tmp_path / "notes.json").write_text("{}")
    with pytest.raises(WavetrailError, match="no run snapshot"):
        launch.serve(tmp_path / "notes.json", port=0, browser=False)


def test_without_streamlit_one_line_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "streamlit", None)
    with pytest.raises(WavetrailError, match=r"\A.*wavetrail\[dashboard\].*\Z"):
        launch.serve(None, port=0, browser=False)


def test_a_jaeger_address_that_is_no_web_address_is_refused(tmp_path):
    with pytest.raises(WavetrailError, match="address of Jaeger's UI"):
        launch.serve(tmp_path, port=0, browser=False, jaeger="localhost:16686")
