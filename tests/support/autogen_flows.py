"""AutoGen flows with scripted agents and models. Only AutoGen's own environment can import this."""

import asyncio
from itertools import cycle

from autogen_agentchat.agents import AssistantAgent, BaseChatAgent
from autogen_agentchat.base import Response
from autogen_agentchat.messages import TextMessage
from autogen_agentchat.teams import DiGraphBuilder, GraphFlow
from autogen_core import FunctionCall
from autogen_core.models import CreateResult, ModelInfo, RequestUsage
from autogen_ext.models.replay import ReplayChatCompletionClient

CALLS_TOOLS = ModelInfo(
    vision=False, function_calling=True, json_output=False, family="unknown", structured_output=False
)


class Says(BaseChatAgent):
    """Gives its lines in turn, over and over. A line may be an exception to raise, or an async function."""

    produced_message_types = (TextMessage,)

    def __init__(self, name, *lines):
        super().__init__(name, "Scripted.")
        self.lines = cycle(lines or [f"{name} spoke"])

    async def on_messages(self, messages, cancellation_token):
        line = next(self.lines)
        if isinstance(line, Exception):
            raise line
        text = await line(cancellation_token) if callable(line) else line
        return Response(chat_message=TextMessage(content=text, source=self.name))

    async def on_reset(self, cancellation_token):
        pass


async def forever(token):
    await token.link_future(asyncio.get_running_loop().create_future())


def flow(agents, *edges, **options):
    """An edge is `(source, target)`, with `add_edge`'s options as a third item. The first agent starts."""
    agents = [Says(agent) if isinstance(agent, str) else agent for agent in agents]
    builder = DiGraphBuilder()
    for agent in agents:
        builder.add_node(agent)
    for source, target, *more in edges:
        builder.add_edge(source, target, **dict(*more))
    return GraphFlow(agents, builder.set_entry_point(agents[0]).build(), **options)


def diamond(left="left", right="right"):
    edges = ("plan", "left"), ("plan", "right"), ("left", "join"), ("right", "join")
    return flow(["plan", left, right, "join"], *edges)


def review(writer=None, critic=None, **options):
    return flow(
        [writer or Says("writer", "one", "two", "three"), critic or Says("critic", "no", "no", "APPROVE"), "publish"],
        ("writer", "critic"),
        ("critic", "writer", {"condition": lambda message: "APPROVE" not in message.content}),
        ("critic", "publish", {"condition": "APPROVE"}),
        **{"max_turns": 12} | options,
    )


def stuck(**options):
    return review(Says("writer", "same"), Says("critic", "no"), **options)


def search(q: str) -> str:
    """Find nothing."""
    if q == "broken":
        raise LookupError("the index is down")
    return "no results"


def searcher(queries, name="writer"):
    """Calls `search` once a turn, under a new id each time."""
    replies = [
        CreateResult(
            finish_reason="function_calls",
            content=[FunctionCall(f"call-{at}", f'{{"q": "{query}"}}', "search")],
            usage=RequestUsage(10 + at, 3),
            cached=False,
        )
        for at, query in enumerate(queries)
    ]
    return AssistantAgent(name, ReplayChatCompletionClient(replies, model_info=CALLS_TOOLS), tools=[search])


def streamer(name="writer"):
    return AssistantAgent(name, ReplayChatCompletionClient(["tides follow the moon"] * 9), model_client_stream=True)
