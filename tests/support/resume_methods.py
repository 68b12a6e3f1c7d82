"""Each way to resume or fork a run, and a node that fails until it is mended."""

import asyncio
from collections import Counter

import pytest


def plainly(graph, verb, *args, **options):
    return getattr(graph, verb)(*args, **options)


def awaited(graph, verb, *args, **options):
    return asyncio.run(getattr(graph, f"a{verb}")(*args, **options))


def streamed(graph, verb, *args, **options):
    return list(getattr(graph, f"{verb}_stream")(*args, **options))[-1]


def streamed_async(graph, verb, *args, **options):
    async def last():
        return [news async for news in getattr(graph, f"a{verb}_stream")(*args, **options)][-1]

    return asyncio.run(last())


every_way = pytest.mark.parametrize("way", [plainly, awaited, streamed, streamed_async])


class Calls(Counter):
    """Makes nodes, and counts their calls by name."""

    def node(self, name, result=None, *, fails_on=()):
        def node(*args):
            self[name] += 1
            if self[name] in fails_on:
                raise ConnectionError(f"{name} is down")
            return result(*args) if callable(result) else result

        return node


def answering(run, answer):
    """Answers to all that a run asks, from a function of the question."""
    return {asked.id: answer(asked.question) for asked in run.questions}
