"""Hear of model, tool and retriever calls from LangChain's callbacks, and give each a span below its step's."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from types import ModuleType
from typing import Any
from uuid import UUID

from langchain_core.callbacks.base import BaseCallbackHandler

from wavetrail.adapters.langchain.calls import CallSpan, guard
from wavetrail.adapters.langchain.replies import read_reply, tool_message
from wavetrail.agents.messages import as_message
from wavetrail.agents.span_content import listed, tool_definition
from wavetrail.record.active import ActiveStep, active_step


def register(tracing: ModuleType) -> None:
    """Have LangChain add a handler to each call that has none. It is a hook on importing `tracers.context`."""
    handler = ContextVar("wavetrail_calls", default=CallHandler())  # noqa: B039 (all contexts are to share it)
    tracing.register_configure_hook(handler, inheritable=False, handle_class=CallHandler)


class CallHandler(BaseCallbackHandler):
    """Records the calls that are made inside steps, and ignores all others."""

    run_inline = True
    ignore_chain = True

    def __init__(self) -> None:
        self._open: dict[UUID, CallSpan] = {}

    def step_of(self, metadata: Mapping[str, Any] | None) -> ActiveStep | None:
        """The step in which a call with this metadata is being made."""
        return active_step()

    def on_llm_start(self, serialized: Any, prompts: Any, *, run_id: UUID, metadata: Any = None, **kwargs: Any) -> None:
        self._begin_model("text_completion", serialized, run_id, metadata, [("user", prompts[0])], kwargs)

    def on_chat_model_start(
        self, serialized: Any, messages: Any, *, run_id: UUID, metadata: Any = None, **kwargs: Any
    ) -> None:
        """Each prompt of a batch is reported on its own, so `messages` holds one."""
        self._begin_model("chat", serialized, run_id, metadata, messages[0], kwargs)

    def on_llm_new_token(self, token: Any, *, run_id: UUID, **kwargs: Any) -> None:
        """The request has been made. A call that the stream's reader makes must not be taken for that request."""
        with guard:
            if call := self._open.get(run_id):
                call.stop_being_current()

    def on_llm_end(self, response: Any, *, run_id: UUID, **kwargs: Any) -> None:
        self._end_model(run_id, response, None)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, response: Any = None, **kwargs: Any) -> None:
        self._end_model(run_id, response, error)

    def on_tool_start(
        self, serialized: Any, input_str: str, *, run_id: UUID, metadata: Any = None, inputs: Any = None, **kwargs: Any
    ) -> None:
        with guard:
            name = _name_in(serialized, "tool")
            attributes = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": name,
                "gen_ai.tool.call.id": kwargs.get("tool_call_id"),
            }
            if call := self._begin(run_id, metadata, "tool", f"execute_tool {name}", attributes):
                call.content["arguments"] = input_str if inputs is None else inputs

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        with guard:
            if call := self._open.pop(run_id, None):
                message = tool_message(output, call.attributes["gen_ai.tool.call.id"])
                result = call.content["result"] = output if message is None else message.content
                call.end(refusal=str(result) if message is not None and message.status == "error" else None)

    def on_retriever_start(
        self, serialized: Any, query: str, *, run_id: UUID, metadata: Any = None, **kwargs: Any
    ) -> None:
        with guard:
            name = f"retrieval {kwargs.get('name') or _name_in(serialized, 'retriever')}"
            if call := self._begin(run_id, metadata, "retrieval", name, {"gen_ai.operation.name": "retrieval"}):
                call.content["arguments"] = query

    def on_retriever_end(self, documents: Any, *, run_id: UUID, **kwargs: Any) -> None:
        with guard:
            if call := self._open.pop(run_id, None):
                with guard:
                    call.content["result"] = [*map(_document, documents)]
                call.end()

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        with guard:
            if call := self._open.pop(run_id, None):
                call.end(error)

    on_retriever_error = on_tool_error

    def _begin_model(
        self, operation: str, serialized: Any, run_id: UUID, metadata: Any, messages: Any, options: Mapping[str, Any]
    ) -> None:
        with guard:
            about, parameters = metadata or {}, options.get("invocation_params") or {}
            model = str(about.get("ls_model_name") or _name_in(serialized, "model"))
            attributes = {
                "gen_ai.operation.name": operation,
                "gen_ai.provider.name": about.get("ls_provider"),
                "gen_ai.request.model": model,
                "gen_ai.request.temperature": about.get("ls_temperature"),
                "gen_ai.request.max_tokens": about.get("ls_max_tokens"),
            }
            if call := self._begin(run_id, metadata, "model", f"{operation} {model}", attributes):
                call.content["messages"] = [*map(as_message, messages)]
                tools = listed(parameters.get("tools") or parameters.get("functions"))
                call.content["tools"] = [*map(tool_definition, tools)] or None

    def _end_model(self, run_id: UUID, response: Any, error: BaseException | None) -> None:
        with guard:
            if call := self._open.pop(run_id, None):
                with guard:
                    attributes, call.content["reply"] = read_reply(response)
                    call.attributes |= attributes
                call.end(error)

    def _begin(
        self, run_id: UUID, metadata: Any, kind: str, name: str, attributes: Mapping[str, Any]
    ) -> CallSpan | None:
        if (step := self.step_of(metadata)) is None:
            return None
        call = self._open[run_id] = CallSpan(step, kind, name, attributes)
        if asyncio._get_running_loop() and (task := asyncio.current_task()):
            call.when_cut = lambda: _after(task, lambda: self._open.pop(run_id, None))
        return call


def _after(task: asyncio.Task[Any], forget: Callable[[], object]) -> None:
    """Forget a call once its task is done. A cancelled call would otherwise be waited for for ever."""
    if task.get_loop().is_closed():
        forget()
    else:
        task.get_loop().call_soon_threadsafe(task.add_done_callback, lambda _: forget())


def _name_in(serialized: Mapping[str, Any] | None, default: str) -> str:
    return str((serialized or {}).get("name") or default)


def _document(document: Any) -> Any:
    if not hasattr(document, "page_content"):
        return document
    parts = {"id": document.id, "content": document.page_content, "metadata": document.metadata}
    return {name: part for name, part in parts.items() if part}
