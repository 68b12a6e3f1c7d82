"""A run's conversation and calls for the viewer: the `Chat` of `viewer/types.d.ts`.

Each message and each tool is sent once, and named by its position. A prompt is sent as its differences from the prompt
before it, so the JSON grows with the chat and not with its square.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from wavetrail.agents.messages import Message
from wavetrail.agents.parts import tool_response, word
from wavetrail.insight.call_details import call_cost, cut_off, tool_changes, tool_fields, tool_name
from wavetrail.insight.calls import Call
from wavetrail.insight.context import ContextUse, context_use
from wavetrail.insight.prompts import PromptChange, prompt_changes
from wavetrail.insight.replay.messages import arguments_json, message_json
from wavetrail.insight.run_view import RunView
from wavetrail.insight.text import duration, safe
from wavetrail.insight.turns import ToolRequest, Turn, agent_name
from wavetrail.insight.usage_text import tokens_text
from wavetrail.insight.word_diff import edits

Json = dict[str, Any]


def chat_json(run: RunView) -> Json | None:
    """None for a run with no message and no call."""
    return _Chat(run).to_json() if run.conversation or run.calls else None


class _Chat:
    def __init__(self, run: RunView) -> None:
        self._run, self._context = run, context_use(run.calls, run.earlier_calls)
        self._messages: list[Json] = []
        self._positions: dict[str, int] = {}
        """The position in `_messages` of each message, by its exact JSON."""
        self._by_payload: dict[int, int] = {}
        self._tools: dict[str, tuple[int, Json]] = {}
        self._toolsets: dict[int, tuple[int, list[int]]] = {}
        self._revisions: dict[tuple[int, int], tuple[int, Any]] = {}
        self._with_sources: set[int] = set()
        """The messages of prompts whose exact JSON the viewer could not make from the text that it shows."""

    def to_json(self) -> Json:
        run = self._run
        calls = [*map(self._call, run.calls)]
        turns = [self._turn(turn) for turn in run.turns if not turn.answers and not turn.within]
        history = [*map(self._message, run.history.messages)] if any("left_out" in call for call in calls) else []
        return {
            "turns": turns,
            "history": history,
            "calls": calls,
            "messages": self._messages,
            "sources": {str(at): source for source, at in self._positions.items() if at in self._with_sources},
            "tools": [tool for _, tool in self._tools.values()],
            "toolsets": [tools for _, tools in self._toolsets.values()],
            "revisions": [revision for _, revision in self._revisions.values()],
        }

    def _message(self, message: Message) -> int:
        position = self._positions.setdefault(_dumped(message.to_json()), len(self._messages))
        if position == len(self._messages):
            self._messages.append(message_json(message))
        return position

    def _prompt_message(self, call: Call, position: int) -> int:
        if (number := call.message_numbers[position]) not in self._by_payload:
            self._by_payload[number] = at = self._message(message := call.message(position))
            shown = self._messages[at]
            texts = [{"type": "text", "content": part.get("text")} for part in shown["parts"]]
            if message.to_json() != shown | {"parts": texts}:
                self._with_sources.add(at)
        return self._by_payload[number]

    def _turn(self, turn: Turn) -> Json:
        """A turn, with its requests. Of its agents, those around the request that holds it are left out."""
        holder = turn.within and turn.within.call
        agents = [
            [safe(agent_name(each)), f"call {each.number}" if isinstance(each, Call) else each.name]
            for each in turn.agents[turn.agents.index(holder) + 1 if holder in turn.agents else 0 :]
        ]
        return _present(
            message=turn.utterance and self._message(turn.message),
            step=turn.visit and turn.visit.index,
            call=turn.call and turn.call.number,
            agents=agents or None,
            history=turn.is_history or None,
            problem=turn.is_problem or None,
            requests=[*map(self._request, turn.requests)] or None,
        )

    def _request(self, request: ToolRequest) -> Json:
        result, call = request.result, request.call
        visit = (call and call.visit) or (result and result.visit)
        is_problem = (call and call.error is not None) or (result and result.is_problem)
        return _present(
            message=self._message(result.message) if result and result.utterance else None,
            step=visit and visit.index,
            call=call and call.number,
            problem=is_problem or None,
            turns=[*map(self._turn, request.turns)] or None,
        )

    def _call(self, call: Call) -> Json:
        view = _present(
            kind=call.kind,
            name=safe(call.name),
            step=call.visit and call.visit.index,
            duration=duration(call.end_ns - call.start_ns),
            error=None if call.error is None else safe(call.error, lines=True),
            inside=call.inside and call.inside.number,
        )
        return view | (self._model_call(call) if call.kind == "model" else self._tool_call(call))

    def _tool_call(self, call: Call) -> Json:
        result = call.span.get("result") is not None and Message("tool", [tool_response(call.call_id, call.result)])
        return _present(
            arguments=arguments_json(call.arguments),
            reply=self._message(result) if result else None,
            asked_by=call.asked_by and call.asked_by.number,
        )

    def _model_call(self, call: Call) -> Json:
        earlier = self._run.earlier_calls.get(call)
        changed = tool_changes(earlier or call, call)
        speaker = [*(call.visit.nodes if call.visit else filter(None, [call.node])), *_tool_names(call.inside)]
        return _present(
            speaker=safe(" › ".join(speaker)),
            tokens=tokens_text(call.usage) or None,
            cost=call_cost(call) or None,
            finish=call.finish_reason and safe(call.finish_reason),
            cut=cut_off(call),
            earlier=earlier and earlier.number,
            prompt=None if call.span.get("prompt") is None else self._prompt(earlier, call),
            left_out=None if earlier else [[gap.start, gap.stop] for gap in self._run.history.left_out(call)] or None,
            tools=self._toolset(call),
            tool_changes=[[safe(name), kind] for kind, names in changed.items() for name in names] or None,
            reply=call.reply and self._message(call.reply),
            context=_context(self._context[call]),
        )

    def _prompt(self, earlier: Call | None, call: Call) -> list[list[Any]]:
        """The edits that make a call's prompt of the earlier one. The messages after the last edit are kept."""
        everything = (PromptChange("added", position) for position in range(len(call.message_numbers)))
        found: list[list[Any]] = []
        done = 0
        for kind, position, was in prompt_changes(earlier, call) if earlier else everything:
            if position > done:
                found.append(["kept", position - done])
            done = position + (kind != "dropped")
            last = found[-1] if found and found[-1][0] == kind else None
            if kind == "dropped":
                found[len(found) - bool(last) :] = [[kind, last[1] + 1 if last else 1]]
                continue
            message = self._prompt_message(call, position)
            if earlier and was is not None:
                found.append([kind, 1, message, self._revision(self._prompt_message(earlier, was), message)])
            elif last and last[2] + last[1] == message:
                last[1] += 1
            else:
                found.append([kind, 1, message])
        return found

    def _revision(self, old: int, new: int) -> int:
        if (old, new) not in self._revisions:
            before, after = ("\n".join(_texts(self._messages[at]["parts"])) for at in (old, new))
            found = edits(before, after) if before != after else None
            self._revisions[old, new] = len(self._revisions), found and [[*edit] for edit in found]
        return self._revisions[old, new][0]

    def _toolset(self, call: Call) -> int | None:
        if (number := call.span.get("tools")) is None:
            return None
        if number not in self._toolsets:
            self._toolsets[number] = len(self._toolsets), [*map(self._tool, call.tools)]
        return self._toolsets[number][0]

    def _tool(self, tool: Any) -> int:
        if (source := _dumped(tool)) not in self._tools:
            name, description = tool_name(tool), safe(word(tool_fields(tool).get("description")) or "", lines=True)
            self._tools[source] = len(self._tools), {"name": safe(name), "description": description, "source": source}
        return self._tools[source][0]


def _context(use: ContextUse) -> Json:
    return _present(
        tokens=use.tokens,
        guessed=not use.is_reported or None,
        cached=use.cached,
        split=use.split and [*use.split],
        largest=[[*each] for each in use.largest],
    )


def _tool_names(call: Call | None) -> list[str]:
    return [*_tool_names(call.inside), call.name] if call else []


def _texts(parts: Sequence[Json]) -> Iterator[str]:
    """The words of a message's parts, for a diff."""
    for part in parts:
        if part["type"] == "tool_call":
            yield f"{part['name']}({', '.join(f'{name}: {text}' for name, text in part['arguments'])})"
        elif part["type"] == "tool_result":
            yield from _texts(part["parts"])
        else:
            yield part["text"]


def _dumped(value: Any) -> str:
    """Exact JSON, with what could reorder or hide text spelled as an escape, as `safe` does elsewhere."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text if safe(text) == text else json.dumps(value, separators=(",", ":"))


def _present(**parts: Any) -> Json:
    return {name: part for name, part in parts.items() if part is not None}
