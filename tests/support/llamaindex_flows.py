"""LlamaIndex workflows that know nothing of Wavetrail, and the ways in which a caller drives them."""

import asyncio
import time
from contextlib import suppress
from unittest.mock import patch

from pydantic import BaseModel
from workflows import Context, Workflow, catch_error, step
from workflows.errors import WorkflowTimeoutError
from workflows.events import Event, HumanResponseEvent, InputRequiredEvent, StartEvent, StepFailedEvent, StopEvent
from workflows.retry_policy import retry_policy, stop_after_attempt, wait_fixed


class Draft(Event):
    text: str


class Feedback(Event):
    pass


class Task(Event):
    n: int


class Done(Event):
    n: int


class Token(Event):
    text: str


class Article(Workflow):
    """It writes `drafts` in turn until one is good, and keeps nothing in its store."""

    def __init__(self, drafts, *, counted=False, **options):
        super().__init__(**options)
        self.drafts, self.counted, self.laps = drafts, counted, 0

    @step
    async def write(self, ctx: Context, ev: StartEvent | Feedback) -> Draft:
        text, self.laps = self.drafts[self.laps], self.laps + 1
        for letter in text:
            ctx.write_event_to_stream(Token(text=letter))
        return Draft(text=text)

    @step
    def review(self, ev: Draft) -> Feedback | StopEvent:
        if ev.text == "good":
            return StopEvent(result=ev.text)
        return Feedback(attempts=self.laps) if self.counted else Feedback()


class Squares(Workflow):
    @step
    async def split(self, ctx: Context, ev: StartEvent) -> Task | None:
        for n in range(4):
            ctx.send_event(Task(n=n))

    @step
    async def square(self, ev: Task) -> Done:
        return Done(n=ev.n**2)

    @step
    async def total(self, ctx: Context, ev: Done) -> StopEvent | None:
        if done := ctx.collect_events(ev, [Done] * 4):
            return StopEvent(result=sum(each.n for each in done))


class Listed(Workflow):
    @step
    async def split(self, ev: StartEvent) -> list[Task]:
        return [Task(n=n) for n in range(ev.get("count", 3))]

    @step
    async def square(self, ev: Task) -> Done:
        return Done(n=ev.n**2)

    @step
    async def total(self, done: list[Done]) -> StopEvent:
        return StopEvent(result=sum(each.n for each in done))


class Tally(BaseModel):
    seen: list[str] = []


class Typed(Workflow):
    @step
    async def note(self, ctx: Context[Tally], ev: StartEvent) -> StopEvent:
        async with ctx.store.edit_state() as state:
            state.seen.append("x")
        return StopEvent(result=await ctx.store.get_state())


class Flaky(Workflow):
    def __init__(self, failures):
        super().__init__()
        self.failures = failures

    @step(retry_policy=retry_policy(wait=wait_fixed(0), stop=stop_after_attempt(3)))
    async def fetch(self, ctx: Context, ev: StartEvent) -> StopEvent:
        if (tried := ctx.retry_info().retry_number) < self.failures:
            raise ConnectionError(f"refused {tried + 1}")
        return StopEvent(result="page")


class Rescued(Flaky):
    @catch_error
    async def rescue(self, ev: StepFailedEvent) -> StopEvent:
        return StopEvent(result="cached")


class Hangs(Workflow):
    @step
    async def hang(self, ctx: Context, ev: StartEvent) -> StopEvent:
        await ctx.store.set("began", True)
        ctx.write_event_to_stream(Token(text="."))
        await asyncio.Event().wait()


class Waits(Workflow):
    @step
    async def approve(self, ctx: Context, ev: StartEvent) -> StopEvent:
        answer = await ctx.wait_for_event(HumanResponseEvent, waiter_event=InputRequiredEvent(prefix="Send it?"))
        return StopEvent(result=answer.response)


class Asks(Workflow):
    @step
    async def ask(self, ev: StartEvent) -> InputRequiredEvent:
        return InputRequiredEvent(prefix="Send it?")

    @step
    async def act(self, ev: HumanResponseEvent) -> StopEvent:
        return StopEvent(result=ev.response)


async def answer(handler, event):
    if isinstance(event, InputRequiredEvent):
        await handler.send_event(HumanResponseEvent(response="yes"))


async def cancel(handler, event):
    if isinstance(event, Token | InputRequiredEvent):
        await handler.cancel_run()


async def time_out(handler, event):
    """Once a step has streamed a token, put LlamaIndex's clock a day ahead, and wake its loop to look at it."""
    if isinstance(event, Token):
        with patch("workflows.plugins.basic.time", wraps=time) as clock, suppress(WorkflowTimeoutError):
            clock.time = lambda: time.time() + 86_400
            await handler.send_event(Token(text="wake up"))
            await handler


def drive(workflow, react=answer, **given):
    """The result or the exception of a run, and the events that it streamed."""

    async def main():
        handler, streamed = workflow.run(**given), []
        async for event in handler.stream_events():
            streamed.append(event)
            await react(handler, event)
        try:
            return await handler, streamed
        except Exception as error:
            return error, streamed

    return asyncio.run(main())
