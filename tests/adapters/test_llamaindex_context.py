"""What a LlamaIndex workflow's code finds around it: the current step and the session."""

import asyncio

import pytest
from workflows import Context, Workflow, step
from workflows.events import Event, StartEvent, StopEvent

from tests.support.calls import model_call, user
from tests.support.spans import collected
from wavetrail import current, instrument, load, session


class AsksModel:
    """A retry policy."""

    def next(self, elapsed_time, attempts, error, **options):
        model_call([user("Try again?")])
        return 0


class Looked(Event):
    seen: tuple


class Looks(Workflow):
    @step(retry_policy=AsksModel())
    async def first(self, ctx: Context, ev: StartEvent) -> Looked:
        if current().attempt == 1:
            raise ConnectionError
        return Looked(seen=(current().node, current().attempt))

    @step
    def on_a_thread(self, ev: Looked) -> StopEvent:
        return StopEvent(result=[ev.seen, (current().node, current().wave)])


def test_current_works_in_async_and_sync_steps_and_a_retry_policys_call_is_its_steps():
    async def main():
        return await instrument(Looks()).run()

    with collected():
        assert asyncio.run(main()) == [("first", 2), ("on_a_thread", 2)]
    assert [call.step for call in load("last").calls] == [0]


@pytest.mark.parametrize("streamed", [False, True])
def test_a_session_marks_a_run_that_is_awaited_after_the_block(streamed):
    async def main():
        with session("chat-1", user="ada"):
            handler = instrument(Looks()).run()
        if streamed:
            assert [event async for event in handler.stream_events()]
        await handler

    asyncio.run(main())
    assert (load("last").session, load("last").user) == ("chat-1", "ada")
