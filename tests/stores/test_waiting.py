"""A store that is frozen, away or slow holds up neither an event loop nor a watched workflow."""

import asyncio
import signal
import threading
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import psutil
import pytest

from tests.support import postgres, redis
from tests.support.servers import eventually, python
from wavetrail import Graph, configure, load, node, runs, workflow
from wavetrail.stores import buffer, disk, locks, open_store, writer
from wavetrail.stores.folder import FolderBackend, FolderJournal


@node
def double(text):
    return text * 2


@workflow
def watched(text):
    return double(double(text))


@pytest.fixture(autouse=True)
def unseen_disk(monkeypatch):
    monkeypatch.setattr(disk, "speed", disk.DiskSpeed())


@pytest.fixture(autouse=True)
def patient_readers(monkeypatch):
    """On a busy machine, a healthy store's write can take longer than a reader would wait."""
    monkeypatch.setattr(buffer, "PATIENCE", 60)


@pytest.fixture(scope="module", params=[postgres, redis], ids=["postgres", "redis"])
def server(request):
    with request.param.running() as server:
        yield server


@contextmanager
def frozen(server):
    """The server's processes stand still, so connections are accepted by the system and never answered."""
    if isinstance(server, redis.Redis):
        main = psutil.Process(server._process.pid)
    else:
        main = psutil.Process(int((server._folder / "data/postmaster.pid").read_text().split()[0]))
    main.suspend()
    processes = [main, *main.children()]

    def send(number):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    send(signal.SIGSTOP)
    try:
        yield
    finally:
        send(signal.SIGCONT)


@contextmanager
def stopped(server):
    server.stop()
    try:
        yield
    finally:
        server.start()


@contextmanager
def frozen_disk(monkeypatch):
    thawed, write = threading.Event(), locks.PrivateFile.write
    monkeypatch.setattr(locks.PrivateFile, "write", lambda file, data: (thawed.wait(60), write(file, data)))
    try:
        yield
    finally:
        thawed.set()


def completed(store=None):
    return len(runs(status="completed", store=store))


@pytest.fixture
def touching(monkeypatch):
    """The names of the threads that claim or write a run in a folder."""
    names = []

    def noting(real):
        return lambda *a, **k: names.append(threading.current_thread().name) or real(*a, **k)

    for cls, method in [(FolderBackend, "begin"), (FolderJournal, "append"), (FolderJournal, "finish")]:
        monkeypatch.setattr(cls, method, noting(getattr(cls, method)))
    return names


@pytest.mark.parametrize("moment", ["start", "middle"])
def test_the_event_loop_turns_while_its_runs_wait_for_a_frozen_server(server, moment):
    url, arrived, go = server.database(), [], asyncio.Event()

    async def wait(state):
        arrived.append(state["n"])
        await go.wait()

    async def main():
        graph = Graph().add_node("wait", wait)
        tasks = [asyncio.create_task(graph.arun({"n": n}, store=url, run_id=f"r{n}")) for n in range(50)]
        while moment == "middle" and len(arrived) < 50:
            await asyncio.sleep(0.01)
        with frozen(server):
            go.set()
            for _ in range(20):  # A loop that waited for the server would get here only once its runs had failed.
                await asyncio.sleep(0.005)
            assert not any(task.done() for task in tasks)
        await asyncio.gather(*tasks)

    asyncio.run(main())
    assert completed(url) == 50


def test_the_event_loop_turns_while_its_run_waits_for_a_frozen_disk(monkeypatch):
    async def main():
        with frozen_disk(monkeypatch):
            task = asyncio.create_task(Graph().add_node("a", lambda state: None).arun())
            for _ in range(10):
                await asyncio.sleep(0.005)
            assert not task.done()
        await task

    asyncio.run(main())
    assert completed() == 1


@pytest.mark.parametrize(("seconds", "on_loop"), [(0.0001, True), (0.01, False)])
def test_an_event_loop_writes_to_a_folder_itself_only_while_writes_are_quick(touching, monkeypatch, seconds, on_loop):
    async def count(state):
        return {"n": state["n"] + 1}

    for module in (writer, disk):  # Only writes make this clock advance.
        monkeypatch.setattr(module, "monotonic", lambda: len(touching) * seconds + 100)
    graph = Graph().add_node("count", count).add_edge("count", "count", lambda s: s["n"] < 5)
    asyncio.run(graph.arun({"n": 0}))

    assert touching[:2] == ["wavetrail-store"] * 2
    assert set(touching[2:]) == {"MainThread" if on_loop else "wavetrail-store"}


def test_a_disk_that_hangs_blocks_the_event_loop_once_and_briefly_for_all_its_runs(monkeypatch):
    blocks, exception = [], Future.exception

    def noting(future, timeout=None):
        blocks.append(timeout)
        return exception(future, timeout)

    async def main():
        graph = Graph().add_node("a", lambda state: None)
        with frozen_disk(monkeypatch), patch.object(Future, "exception", noting):
            waiting = asyncio.gather(*(graph.arun() for _ in range(20)))
            for _ in range(10):
                await asyncio.sleep(0)
        await waiting

    monkeypatch.setattr(disk, "monotonic", lambda: 100 + sum(blocks))
    asyncio.run(main())
    assert (blocks, completed()) == ([0.02], 20)


def test_only_the_background_thread_writes_a_watched_run_and_load_sees_it_at_once(touching):
    for n in range(20):
        assert watched(str(n)) == str(n) * 4
        assert load("last").status == "completed"
        assert completed() == n + 1
    assert set(touching) == {"wavetrail-writer"}


@pytest.mark.parametrize("outage", [frozen, stopped])
def test_watched_runs_go_on_through_an_outage_and_are_stored_after_it(server, outage):
    configure(store=server.database())
    watched("before")
    assert completed() == 1
    with outage(server):
        assert [watched("a") for _ in range(50)] == ["aaaa"] * 50
    assert eventually(lambda: completed() == 51)
    assert len(runs()) == 51


def test_a_watched_run_shows_its_steps_while_it_goes_on(server):
    configure(store=server.database())

    @workflow
    def looks():
        double("a")
        run = load("last")
        return run.status, run.path

    assert looks() == ("running", [(1, "double")])


def test_a_late_secret_is_masked_in_the_store_although_an_earlier_write_was_not_answered(monkeypatch):
    secret, append = "Zx9Qw7Lm2Kp4Vb8Nn3Tt5Rr", FolderJournal.append

    def unanswered(*arguments):
        append(*arguments)
        raise ConnectionError("no answer")

    @workflow
    def leaks(note):
        double("a")
        assert secret.encode() in load("last").to_json()
        with monkeypatch.context() as outage:
            outage.setattr(FolderJournal, "append", unanswered)
            double("a")
            load("last")
        node(lambda: {"password": secret})()
        double("b")
        return load("last").to_json()

    assert secret.encode() not in leaks(f"try {secret}")


def test_a_full_buffer_drops_new_runs_and_says_how_many(monkeypatch, caplog):
    monkeypatch.setattr(buffer, "MOST_BYTES", 50_000)
    with frozen_disk(monkeypatch):
        assert [watched("a") for _ in range(300)] == ["aaaa"] * 300
        assert "is not keeping up" in caplog.text
    kept = completed()

    assert 5 < kept < 150
    assert caplog.messages[-1].endswith(f"did not take them: {300 - kept}.")
    assert runs(status="running") == []
    watched("a")
    assert completed() == kept + 1


def test_a_run_that_is_larger_than_the_buffer_is_stored(monkeypatch):
    monkeypatch.setattr(buffer, "MOST_BYTES", 1000)
    watched("tide " * 10_000)
    assert (load("last").status, len(load("last").steps)) == ("completed", 2)


PROGRAM = """
    import multiprocessing, wavetrail.stores.buffer
    wavetrail.stores.buffer.PATIENCE = wavetrail.stores.buffer.LONG_TURN_SECONDS = {patience}
    watched = wavetrail.workflow(lambda n: n)
    def call(n):
        return watched(n)
    {last}
"""


@pytest.mark.parametrize(
    "last",
    [
        "[*map(call, range(3))]",
        "child = multiprocessing.Process(target=lambda: [*map(call, range(3))]); child.start(); child.join()",
    ],
    ids=["main", "child"],
)
def test_a_process_stores_its_watched_runs_before_it_exits(server, last):
    python(PROGRAM.format(patience=60, last=last), WAVETRAIL_STORE=(url := server.database()))
    assert completed(url) == 3


@pytest.mark.parametrize(
    "child",
    [
        "os.wait() if os.fork() else work()",
        "child = multiprocessing.get_context('fork').Process(target=work); child.start(); child.join()",
        "os.wait() if os.fork() else (asyncio.run(awork()), os._exit(0))",
    ],
    ids=["fork", "multiprocessing", "fork with a loop"],
)
def test_a_child_that_leaves_without_notice_has_stored_its_watched_runs(server, child):
    program = f"""
        import asyncio, multiprocessing, os, wavetrail

        def three_runs():
            from wavetrail.stores import buffer  # Only now, since a fork has to be noticed before the first use too.

            buffer.LONG_TURN_SECONDS = 60
            for n in range(3):
                wavetrail.workflow(lambda n: n)(n)

        def work():
            three_runs()
            os._exit(0)

        async def awork():
            three_runs()

        {child}
    """
    python(program, WAVETRAIL_STORE=(url := server.database()))
    assert completed(url) == 3


def test_a_run_that_ends_on_an_event_loop_is_in_its_folder_once_the_loop_has_ended():
    python("""
        import asyncio, os, time, wavetrail
        from wavetrail.stores import buffer
        from wavetrail.stores.locks import PrivateFile

        buffer.LONG_TURN_SECONDS = 60
        write = PrivateFile.write
        PrivateFile.write = lambda *arguments: (time.sleep(0.02), write(*arguments))

        @wavetrail.workflow
        async def watched(n):
            return n

        async def main():
            for n in range(3):
                await watched(n)

        asyncio.run(main())
        os._exit(0)
    """)
    assert completed() == 3


def test_a_pools_workers_store_their_watched_runs_before_they_are_killed():
    python(PROGRAM.format(patience=60, last="with multiprocessing.Pool(2) as pool: pool.map(call, range(6))"))
    assert completed() == 6


@pytest.mark.parametrize("outage", [frozen, stopped])
def test_a_process_exits_during_an_outage_and_reports_the_runs_that_it_lost(server, outage):
    url = server.database()
    with outage(server):
        errors = python(PROGRAM.format(patience=0.2, last="[*map(call, range(3))]"), WAVETRAIL_STORE=url).stderr
    assert errors.count("did not take them") == errors.count("did not take them: 3.") == 1
    assert postgres.PASSWORD not in errors


def test_1100_waiting_runs_leave_descriptors_for_the_programs_sockets(address):
    program = """
        import asyncio, os, resource, socket, threading, wavetrail
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))

        async def main():
            everyone = asyncio.Barrier(1101)
            async def wait(state):
                await everyone.wait()
                await everyone.wait()
            graph = wavetrail.Graph().add_node("wait", wait)
            waiting = asyncio.gather(*(graph.arun() for _ in range(1100)))
            await everyone.wait()
            sockets = [socket.socket() for _ in range(900)]
            print(len(wavetrail.runs(status="running")), threading.active_count() < 25)
            await everyone.wait()
            await waiting

        asyncio.run(main())
    """
    assert python(program, WAVETRAIL_STORE=address).stdout == "1100 True\n"
    assert completed(address) == 1100
    if isinstance(open_store(address).backend, FolderBackend):
        assert [path.name for path in Path(address, "live").rglob("*") if path.is_file()] == [".gitignore"]
