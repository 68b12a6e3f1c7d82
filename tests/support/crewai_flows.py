"""CrewAI Flows that know nothing of Wavetrail. Only for tests in CrewAI's environment."""

import asyncio
from typing import Literal

from crewai.flow import Flow, HumanFeedbackPending, and_, human_feedback, listen, or_, router, start
from pydantic import BaseModel


class Draft(BaseModel):
    topic: str = ""
    notes: list[dict] = []


class Essay(Flow[Draft]):
    """Goes round until it has three notes. Its router does not declare its labels."""

    @start()
    def plan(self):
        self.state.topic = self.state.topic.title()

    @listen(or_(plan, "again"))
    async def write(self):
        self.state.notes.append({"on": "abc"[len(self.state.notes)]})

    @router(write)
    def review(self):
        return "again" if len(self.state.notes) < 3 else "good"

    @listen("good")
    def publish(self, verdict):
        return f"{self.state.topic} is {verdict}"


class Diamond(Flow):
    @start()
    def split(self):
        self.state["scratch"] = 1

    @listen(split)
    async def left(self):
        self.state["left"] = "l"

    @listen(split)
    async def right(self):
        while "seen" not in self.state:  # So that it is still running when `left` ends.
            await asyncio.sleep(0.001)
        self.state["right"] = "r"

    @listen(left)
    async def after_left(self):
        self.state["seen"] = True

    @listen(and_(left, right))
    def join(self):
        del self.state["scratch"]
        return self.state["left"] + self.state["right"]


class Stuck(Flow):
    max_method_calls: int = 6

    @start("retry")
    def fetch(self):
        self.state["page"] = "empty"

    @router(fetch)
    def check(self) -> Literal["retry", "found", "give up"]:
        return "retry"

    @listen("found")
    def read(self):
        pass


class Broken(Flow):
    @start()
    def load(self):
        return 7

    @listen(load)
    def parse(self, number):
        self.state["got"] = number
        raise ValueError(f"cannot parse {number}")


class Later:
    def request_feedback(self, context, flow):
        raise HumanFeedbackPending(context=context)


class Approval(Flow):
    @start()
    @human_feedback(message="Send it?", provider=Later())
    def draft(self):
        self.state["text"] = "hello"

    @listen(draft)
    def send(self, answer):
        self.state["answer"] = answer.feedback
