"""Calls on workers count once, whatever becomes of the worker or of the step."""

from pathlib import Path

import pytest

import wavetrail
from tests.support.chat import ChatServer, Reply
from tests.support.clients import check_spent
from tests.support.servers import eventually
from tests.support.temporal import workers
from tests.temporal.graphs import calls, chatting


@pytest.fixture
def server():
    with ChatServer(Reply("Done.", tokens=(100, 10))) as running:
        yield running


def test_a_run_has_its_calls_and_its_session(remote, desk, server):
    Path(desk["desk"], "go").touch()
    with wavetrail.session("chat-1", user="ada", tags={"plan": "pro"}) as chat:
        run = chatting.run(desk | {"url": server.url}, **remote)

    check_spent(run, server)
    assert [call.reply.text if call.kind == "model" else call.result for call in run.calls] == [
        "Done.",
        {"port": "Cork"},
        "Done.",
    ]
    assert (run.session, run.user, run.summary.tags, chat.run_ids) == ("chat-1", "ada", {"plan": "pro"}, [run.id])


def test_the_calls_of_a_killed_worker_count(database, desk, server):
    with workers("tests.temporal.graphs:chatting", store=database) as pool:
        run_id = pool.executor.start(chatting, desk | {"url": server.url}, store=database)
        [lost] = eventually(lambda: calls(desk["desk"], "held"))
        pool.kill(int(lost.pid))
        Path(desk["desk"], "go").touch()
        run = pool.executor.result(chatting, run_id, store=database)

    check_spent(run, server)
    assert len(server.log) == 3


def test_the_calls_of_a_cancelled_step_count_before_and_after_the_runs_end(pool, database, desk, server):
    run_id = pool.executor.start(chatting, desk | {"url": server.url}, store=database)
    assert eventually(lambda: calls(desk["desk"], "held"))
    pool.executor.cancel(run_id)
    check_spent(pool.executor.result(chatting, run_id, store=database), server)
    Path(desk["desk"], "go").touch()

    assert eventually(lambda: wavetrail.load(run_id, store=database).usage.model_calls == 2)
    check_spent(wavetrail.load(run_id, store=database), server)
