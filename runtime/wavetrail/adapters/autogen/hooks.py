"""All the places where the adapter attaches to AutoGen.

AutoGen has no callbacks, and its stream tells neither when a turn begins nor which edges held, so methods of its
classes are wrapped, once. Each wrapper calls the original exactly once, and does nothing else for a team that is
not being watched. A flow's manager and its agents' containers have the team's id as their `id.key`.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Sequence
from contextlib import AbstractContextManager, aclosing, nullcontext
from contextvars import ContextVar
from typing import Any

from autogen_agentchat.base import TaskResult
from autogen_agentchat.messages import StopMessage
from autogen_agentchat.teams import DiGraphEdge, GraphFlow
from autogen_agentchat.teams._group_chat._chat_agent_container import ChatAgentContainer
from autogen_agentchat.teams._group_chat._events import (
    GroupChatAgentResponse,
    GroupChatMessage,
    GroupChatRequestPublish,
)
from autogen_agentchat.teams._group_chat._graph._digraph_group_chat import GraphFlowManager
from autogen_core import AgentId
from opentelemetry import context as otel_context

from wavetrail.adapters.autogen.conversation import Conversation
from wavetrail.adapters.autogen.messages import task_messages
from wavetrail.adapters.autogen.turns import AgentTurn
from wavetrail.adapters.guard import Guard
from wavetrail.adapters.options import WatchOptions, options_of
from wavetrail.adapters.patching import Function, Patch
from wavetrail.record.active import STEP_KEY, CurrentContext

guard = Guard("AutoGen")

_running: dict[str, Conversation] = {}
"""The watched runs that are under way, by the id of their team."""
_turn: ContextVar[AgentTurn | None] = ContextVar("wavetrail_autogen_turn", default=None)
_fired: ContextVar[list[Any] | None] = ContextVar("wavetrail_autogen_edges", default=None)


def _run_stream(original: Any, flow: Any, /, *args: Any, **kwargs: Any) -> Any:
    stream = original(flow, *args, **kwargs)
    options = options_of(flow, "autogen")
    return stream if options is None else _watch_stream(stream, flow, options, kwargs.get("task"))


async def _watch_stream(stream: Any, flow: Any, options: WatchOptions, task: Any) -> AsyncGenerator[Any, None]:
    conversation = None
    with guard:
        if not flow._is_running:  # Otherwise AutoGen is about to refuse the call, and the run under way goes on.
            thread = [*await _thread_so_far(flow), *task_messages(task)]
            conversation = _running[flow._team_id] = Conversation(flow, options, thread)

    def finish(_: object, error: BaseException | None) -> None:
        if conversation and _running.get(flow._team_id) is conversation:
            _running.pop(flow._team_id).finish(error)

    with guard.reporting(finish):
        async with aclosing(stream):
            # The runtime starts here. Each of its own spans would else begin a trace.
            with _unrecorded(conversation.watch.recorder.tracing.context) if conversation else nullcontext():
                item = await anext(stream, None)
            while item is not None:
                if isinstance(item, TaskResult):
                    with guard:
                        finish(item, None)  # Now, since the caller may never ask for more.
                yield item
                item = await anext(stream, None)


async def _thread_so_far(flow: Any) -> Sequence[Any]:
    if not flow._initialized:
        return ()
    address = AgentId(flow._group_chat_manager_topic_type, flow._team_id)
    return list((await flow._runtime.try_get_underlying_agent_instance(address))._message_thread)


def _unrecorded(context: otel_context.Context | None = None) -> CurrentContext:
    """Keep the spans opened inside out of the record, though in the trace. AutoGen opens several for each message."""
    return CurrentContext(otel_context.set_value(STEP_KEY, None, context))


def _between_turns(conversation: Conversation | None) -> AbstractContextManager[None]:
    """Record the calls that an edge's condition or a termination condition makes, as the run's own."""
    return conversation.watch.body.current() if conversation else nullcontext()


async def _select_speaker(original: Any, manager: Any, /, thread: Any) -> Any:
    if conversation := _running.get(manager.id.key):
        with guard:  # The original selects all who are ready, and forgets what made them so.
            conversation.select(list(manager._ready), manager._triggered_activation_groups)
    return await original(manager, thread)


async def _update_message_thread(original: Any, manager: Any, /, messages: Any) -> None:
    if (conversation := _running.get(manager.id.key)) is None:
        await original(manager, messages)
        return
    fired: list[Any] = []
    token = _fired.set(fired)
    try:
        with (
            guard.reporting(lambda _, error: conversation.append(messages, fired, error)),
            _between_turns(conversation),
        ):
            await original(manager, messages)
    finally:
        _fired.reset(token)


def _check_condition(original: Any, edge: Any, /, message: Any) -> Any:
    """Note each edge whose condition holds. Asking a condition again might cost money, or change its answer."""
    held = original(edge, message)
    if (fired := _fired.get()) is not None and held:
        fired.append(edge)
    return held


async def _apply_termination_condition(original: Any, manager: Any, /, *args: Any, **kwargs: Any) -> bool:
    conversation, reason = _running.get(manager.id.key), None
    with _between_turns(conversation):
        if await original(manager, *args, **kwargs):
            return True
    if conversation is None or not conversation.detectors:
        return False
    with guard:
        reason = conversation.stall(manager._ready, manager._triggered_activation_groups)
    if error := conversation.watch.detector_error:
        raise error
    if reason is None:
        return False
    # This is how a termination condition ends a run, so the flow can go on from here in the same way.
    if manager._termination_condition is not None:
        await manager._termination_condition.reset()
    manager._current_turn = 0
    await manager._signal_termination(StopMessage(content=reason, source="wavetrail"))
    return True


async def _signal_termination(original: Any, manager: Any, /, message: Any) -> None:
    if conversation := _running.get(manager.id.key):
        conversation.stop_reason = message.content
    with _unrecorded() if conversation else nullcontext():
        await original(manager, message)


async def _on_message(original: Any, container: Any, /, message: Any, ctx: Any) -> Any:
    conversation, turn = _running.get(container.id.key), None
    if conversation and isinstance(message, GroupChatRequestPublish):
        with guard:
            if turn := conversation.ask(container):  # The runtime delivers each message in a task of its own.
                _turn.set(turn)
                turn.step.active.make_current()
    try:
        return await original(container, message, ctx)
    except BaseException as error:
        if turn:
            with guard:
                turn.end(None, error)
        raise


async def _publish_message(original: Any, container: Any, /, message: Any, *args: Any, **kwargs: Any) -> Any:
    turn = _turn.get()
    if turn is None or turn.speaker is not container:
        return await original(container, message, *args, **kwargs)
    with guard:
        if isinstance(message, GroupChatMessage):
            turn.hear(message.message)
        elif isinstance(message, GroupChatAgentResponse):
            turn.reply = message.response.chat_message
    with _unrecorded():
        return await original(container, message, *args, **kwargs)


def _patch(cls: type, name: str, hook: Function) -> Patch:
    """A patch that calls `hook` in place of a method, with the original method as its first argument."""
    return Patch(cls, name, lambda original: lambda *args, **kwargs: hook(original, *args, **kwargs))


PATCHES = (
    _patch(GraphFlow, "run_stream", _run_stream),
    _patch(GraphFlowManager, "select_speaker", _select_speaker),
    _patch(GraphFlowManager, "update_message_thread", _update_message_thread),
    _patch(GraphFlowManager, "_apply_termination_condition", _apply_termination_condition),
    _patch(GraphFlowManager, "_signal_termination", _signal_termination),
    _patch(DiGraphEdge, "check_condition", _check_condition),
    _patch(ChatAgentContainer, "on_message_impl", _on_message),
    _patch(ChatAgentContainer, "publish_message", _publish_message),
)
