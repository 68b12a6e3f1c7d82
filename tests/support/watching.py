"""What the tests of all the adapters need."""

import asyncio

from wavetrail import load
from wavetrail.stores import DEFAULT_FOLDER
from wavetrail.stores.buffer import buffer_for


def wait_for_writes():
    """Wait for the thread that writes watched runs to folders. It is also what logs that a folder cannot be written."""
    buffer_for(str(DEFAULT_FOLDER)).wait_for_writes()


async def step_recorded(node):
    """Wait until the newest run has a step of `node` that has ended."""
    while not any(step.node == node and step.status == "ok" for step in load("last").steps):
        await asyncio.sleep(0)


def said(run):
    """A run's conversation, a line for each message."""
    return [f"{message.role}: {message.text}" for message in run.conversation]
