"""Hear of model, tool and retriever calls from LangChain's callbacks, and give each a span below its node's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Final
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult

from wavetrail.adapters.langgraph.calls import CallSpan, guard
from wavetrail.adapters.langgraph.tasks import WatchedTask
from wavetrail.agents.messages import as_message
from wavetrail.record.active import ActiveStep
from wavetrail.record.sinks import Tracing

NAMESPACE: Final = "langgraph_checkpoint_ns"
"""The entry of a call's metadata that tells which task it is made in."""


class CallHandler(BaseCallbackHandler):
    """Records the calls that the tasks of one run make."""

    run_inline = True
    ignore_chain = True

    def __init__(self) -> None:
        self.tasks: dict[str, WatchedTask] = {}
        """The tasks of the current wave that have started, by namespace."""
        self.outside: tuple[Tracing, ActiveStep] | None = None
        """Where the calls go that no step makes, such as those of a conditional entry edge."""
        self._open: dict[UUID, CallSpan] = {}

    def task_of(self, metadata: Mapping[str, Any] | None) -> WatchedTask | None:
        """The task in which something with this metadata is running, if its wave has not ended."""
        namespace = (metadata or {}).get(NAMESPACE, "")
        while namespace and namespace not in self.tasks:  # A `@task` has a namespace inside its caller's.
            namespace = namespace.rpartition("|")[0]
        return self.tasks.get(namespace)

    def begin_function(self, name: str, metadata: Mapping[str, Any]) -> CallSpan | None:
        """Begin the span of a `@task` function, which LangChain reports only as a chain."""
        return self._call(metadata, "other", f"task {name}", {})

    def on_llm_start(self, serialized: Any, prompts: Any, *, run_id: UUID, metadata: Any = None, **kwargs: Any) -> None:
        self._begin_model("text_completion", serialized, run_id, metadata, [("user", prompts[0])], kwargs)

    def on_chat_model_start(
        self, serialized: Any, messages: Any, *, run_id: UUID, metadata: Any = None, **kwargs: Any
    ) -> None:
        self._begin_model("chat", serialized, run_id, metadata, messages[0], kwargs)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        with guard:
            if call := self._open.pop(run_id, None):
                try:
                    call.attributes |= _about_reply(response)
                    first = response.generations[0][0]
                    call.content["reply"] = as_message(getattr(first, "message", ("assistant", first.text)))
                finally:
                    call.end()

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
            if call := self._call(metadata, "tool", f"execute_tool {name}", attributes):
                call.values["gen_ai.tool.call.arguments"] = input_str if inputs is None else inputs
                self._open[run_id] = call

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        with guard:
            if call := self._open.pop(run_id, None):
                result = call.values["gen_ai.tool.call.result"] = getattr(output, "content", output)
                refused = getattr(output, "type", None) == "tool" and getattr(output, "status", None) == "error"
                call.end(refusal=str(result) if refused else None)

    def on_retriever_start(
        self, serialized: Any, query: str, *, run_id: UUID, metadata: Any = None, **kwargs: Any
    ) -> None:
        with guard:
            name = f"retrieval {kwargs.get('name') or _name_in(serialized, 'retriever')}"
            if call := self._call(metadata, "other", name, {"gen_ai.operation.name": "retrieval"}):
                call.values["gen_ai.retrieval.query.text"] = query
                self._open[run_id] = call

    def on_retriever_end(self, documents: Any, *, run_id: UUID, **kwargs: Any) -> None:
        self._end(run_id)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._end(run_id, error)

    on_tool_error = on_retriever_error = on_llm_error

    def end_wave(self) -> None:
        """End the calls that are still open. LangChain reports no end for a cancelled call or an unread stream."""
        self.tasks = {}
        for run_id in list(self._open):
            self._end(run_id)

    def _begin_model(
        self, operation: str, serialized: Any, run_id: UUID, metadata: Any, messages: Any, options: Mapping[str, Any]
    ) -> None:
        with guard:
            model = str(metadata.get("ls_model_name") or _name_in(serialized, "model"))
            attributes = {
                "gen_ai.operation.name": operation,
                "gen_ai.provider.name": metadata.get("ls_provider"),
                "gen_ai.request.model": model,
                "gen_ai.request.temperature": metadata.get("ls_temperature"),
                "gen_ai.request.max_tokens": metadata.get("ls_max_tokens"),
            }
            if call := self._call(metadata, "model", f"{operation} {model}", attributes):
                self._open[run_id] = call
                tools = (options.get("invocation_params") or {}).get("tools")
                call.content = {"messages": [*map(as_message, messages)], "tools": tools}

    def _call(self, metadata: Any, kind: str, name: str, attributes: Mapping[str, Any]) -> CallSpan | None:
        task = self.task_of(metadata)
        if task is None or task.step is None:
            return self.outside and CallSpan(*self.outside, kind, name, attributes)
        return CallSpan(task.step.graph.recorder.tracing, task.step.active, kind, name, attributes)

    def _end(self, run_id: UUID, error: BaseException | None = None) -> None:
        with guard:
            if call := self._open.pop(run_id, None):
                call.end(error)


def _name_in(serialized: Mapping[str, Any] | None, default: str) -> str:
    return str((serialized or {}).get("name") or default)


def _about_reply(response: LLMResult) -> dict[str, Any]:
    """The span attributes of a reply. A chat model's usage is on its message, and others' is in `llm_output`."""
    first = next((each for generations in response.generations for each in generations), None)
    message = getattr(first, "message", None)
    about = {**(response.llm_output or {}), **getattr(message, "response_metadata", {})}
    usage = getattr(message, "usage_metadata", None) or about.get("token_usage") or about.get("usage")
    usage = usage if isinstance(usage, Mapping) else {}
    finish = about.get("finish_reason") or about.get("stop_reason")
    return {
        "gen_ai.response.model": _only(str, about.get("model_name")),
        "gen_ai.response.finish_reasons": [finish] if type(finish) is str else None,
        "gen_ai.usage.input_tokens": _only(int, usage.get("input_tokens", usage.get("prompt_tokens"))),
        "gen_ai.usage.output_tokens": _only(int, usage.get("output_tokens", usage.get("completion_tokens"))),
    }


def _only(cls: type, value: Any) -> Any:
    return value if type(value) is cls else None
