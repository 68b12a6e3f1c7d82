"""Model, tool and retriever calls, as LangChain's callbacks report them. Each is a span below its node's.

Prompts and replies are left out: the state's patches have them once, and spans would repeat the history in each call.
"""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Final
from uuid import UUID

import orjson
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langgraph.errors import GraphBubbleUp
from opentelemetry import context as otel_context
from opentelemetry import trace
from opentelemetry.trace import StatusCode

from wavetrail import settings
from wavetrail.adapters.guard import Guard
from wavetrail.record import exceptions
from wavetrail.record.active import ActiveStep, active_step
from wavetrail.record.calls import shortened
from wavetrail.record.encoder import Encoder
from wavetrail.record.sinks import Tracing

if TYPE_CHECKING:
    from wavetrail.adapters.langgraph.runs import GraphRun
    from wavetrail.adapters.langgraph.tasks import WatchedTask

guard: Final = Guard("LangGraph")

NAMESPACE: Final = "langgraph_checkpoint_ns"
"""The entry of a call's metadata that tells which task it is made in."""

_AROUND_MODEL: Final = otel_context.create_key("wavetrail-around-model")


class CallSpan:
    """A span inside a step. It is current until it ends, so that the HTTP spans of a model or a tool are below it."""

    def __init__(self, tracing: Tracing, step: ActiveStep, kind: str, name: str, attributes: Mapping[str, Any]) -> None:
        self.attributes = dict(attributes)
        self.values: dict[str, Any] = {}
        """Attributes that hold the user's data, which `capture="keys"` keeps out of spans."""
        self._step, self._kind = step, kind
        self._name = exceptions.safe_text(name, step.target.masker)
        self._before = otel_context.get_current()
        parent: Any = self._before if active_step(self._before) is step else step.context()
        parent = otel_context.get_value(_AROUND_MODEL, parent) or parent  # What starts as a model streams is beside it.
        self._parent_id = f"{trace.get_current_span(parent).get_span_context().span_id:016x}"
        self._start_ns = time.time_ns()
        self._span = tracing.start_span(self._name, parent, self._start_ns)
        self._context = trace.set_span_in_context(self._span, parent)
        if kind == "model":
            self._context = otel_context.set_value(_AROUND_MODEL, parent, self._context)
        otel_context.attach(self._context)

    def end(self, error: BaseException | None = None, *, refusal: str | None = None) -> None:
        """`refusal` is the text of a failure that a tool returned instead of raising."""
        end_ns, masker, span = time.time_ns(), self._step.target.masker, self._span
        # An async call is reported to end in a copy of the context that it began in, where `detach` would do
        # nothing. So the context that was attached is turned back into the one that it replaced.
        dict.clear(self._context)
        dict.update(self._context, self._before)

        encode = Encoder(masker).encode
        # Together, since a result may give away a secret that is among the arguments.
        values = {
            name: shortened(_text(value))
            for name, value in zip(self.values, encode([*self.values.values()]), strict=True)
        }
        attributes = {name: encode(value) for name, value in self.attributes.items() if value is not None}
        with_values = settings.current().capture != "keys"
        span.set_attributes(attributes | values if with_values else attributes)
        problem = None
        if refusal is not None or (isinstance(error, Exception) and not isinstance(error, GraphBubbleUp)):
            cause = type(error).__name__ if error else "ToolException"
            problem = exceptions.safe_text(f"{cause}: {exceptions.message_of(error) if error else refusal}", masker)
            span.set_attribute("error.type", cause)
            span.set_status(StatusCode.ERROR, problem if with_values else cause)
        span.end(end_ns)
        self._step.add_span(
            {
                "name": self._name,
                "span_id": f"{span.get_span_context().span_id:016x}",
                "parent_id": self._parent_id,
                "start_ns": self._start_ns,
                "end_ns": end_ns,
                "kind": self._kind,
                "model": attributes.get("gen_ai.response.model") or attributes.get("gen_ai.request.model"),
                "input_tokens": attributes.get("gen_ai.usage.input_tokens"),
                "output_tokens": attributes.get("gen_ai.usage.output_tokens"),
                "error": problem,
                "attributes": attributes | values,
            },
            is_masked=True,
        )


class CallHandler(BaseCallbackHandler):
    """The handler of one graph's run. All that its nodes call inherits it, which is also how a subgraph is known."""

    run_inline = True
    ignore_chain = True

    def __init__(self, run: GraphRun) -> None:
        self.run = run
        self.tasks: dict[str, WatchedTask] = {}
        """Those of the current wave, by namespace."""
        self._open: dict[UUID, CallSpan] = {}

    @staticmethod
    def among(manager: Any) -> CallHandler | None:
        for handler in getattr(manager, "handlers", ()):
            if type(handler) is CallHandler:
                return handler
        return None

    def task_of(self, metadata: Mapping[str, Any] | None) -> WatchedTask | None:
        """The task in which something with this metadata is running, if its wave has not ended."""
        namespace = (metadata or {}).get(NAMESPACE, "")
        while namespace and namespace not in self.tasks:  # A `@task` has a namespace inside its caller's.
            namespace = namespace.rpartition("|")[0]
        return self.tasks.get(namespace)

    def begin_function(self, name: str, metadata: Mapping[str, Any]) -> CallSpan | None:
        return self._call(metadata, "other", f"task {name}", {})

    def on_llm_start(self, serialized: Any, prompts: Any, *, run_id: UUID, metadata: Any = None, **kwargs: Any) -> None:
        self._begin_model("text_completion", serialized, run_id, metadata)

    def on_chat_model_start(
        self, serialized: Any, messages: Any, *, run_id: UUID, metadata: Any = None, **kwargs: Any
    ) -> None:
        self._begin_model("chat", serialized, run_id, metadata)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        with guard:
            if call := self._open.pop(run_id, None):
                try:
                    call.attributes |= _about_reply(response)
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
        """LangChain reports no end for a call that was cancelled, or for a stream that was left unread."""
        self.tasks = {}
        for run_id in list(self._open):
            self._end(run_id)

    def _begin_model(self, operation: str, serialized: Any, run_id: UUID, metadata: Any) -> None:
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

    def _call(self, metadata: Any, kind: str, name: str, attributes: Mapping[str, Any]) -> CallSpan | None:
        task = self.task_of(metadata)
        if task is None or task.step is None:
            return None
        return CallSpan(task.step.graph.recorder.tracing, task.step.record, kind, name, attributes)

    def _end(self, run_id: UUID, error: BaseException | None = None) -> None:
        with guard:
            if call := self._open.pop(run_id, None):
                call.end(error)


def _name_in(serialized: Mapping[str, Any] | None, default: str) -> str:
    return str((serialized or {}).get("name") or default)


def _text(encoded: Any) -> str:
    return encoded if isinstance(encoded, str) else orjson.dumps(encoded).decode()


def _about_reply(response: LLMResult) -> dict[str, Any]:
    """A chat model gives its usage on the message. Other models give it beside their text, in OpenAI's words."""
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
