"""An `Exchange` of `tests.support.chat` as each API writes it: whole, and as the events of a stream."""

import json
import re

ERROR = {"type": "error", "error": {"type": "api_error", "message": "Refused."}}


def _pieces(text):
    return re.findall(r"\S+\s*|\s+", text)


def completion(exchange):
    reply, usage = exchange.reply, exchange.usage
    message = {"role": "assistant", "content": reply.text or None}
    if reply.tools:
        message["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for call_id, name, arguments in exchange.tool_calls
        ]
    message |= reply.message or {}
    finish = "length" if reply.cut else "tool_calls" if message.get("tool_calls") else "stop"
    return {
        "id": exchange.id,
        "object": "chat.completion",
        "created": 0,
        "model": exchange.request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": usage["input_tokens"],
            "completion_tokens": usage["output_tokens"],
            "total_tokens": usage["input_tokens"] + usage["output_tokens"],
            "prompt_tokens_details": {"cached_tokens": usage["cached_tokens"]},
            "completion_tokens_details": {"reasoning_tokens": usage["reasoning_tokens"]},
        },
    }


def completion_events(exchange):
    whole = completion(exchange) | {"object": "chat.completion.chunk"}
    [choice], usage = whole.pop("choices"), whole.pop("usage")

    def chunk(finish=None, **delta):
        return whole | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield chunk(role="assistant", content="")
    yield from (chunk(content=piece) for piece in _pieces(exchange.reply.text))
    if exchange.reply.breaks:
        yield {"error": ERROR["error"]}
        return
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        yield chunk(tool_calls=[call | {"index": index, "function": call["function"] | {"arguments": ""}}])
        for piece in _pieces(call["function"]["arguments"]):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    yield chunk(choice["finish_reason"])
    if exchange.request.get("stream_options", {}).get("include_usage"):
        yield whole | {"choices": [], "usage": usage}
    yield "[DONE]"


def response(exchange):
    reply, usage, output = exchange.reply, exchange.usage, []
    if reply.reasoning:
        output.append({"type": "reasoning", "summary": [{"type": "summary_text", "text": reply.reasoning}]})
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        output.append({"type": "message", "role": "assistant", "content": content})
    for call_id, name, arguments in exchange.tool_calls:
        output.append({"type": "function_call", "call_id": call_id, "name": name, "arguments": json.dumps(arguments)})
    return {
        "id": exchange.id,
        "object": "response",
        "created_at": 0,
        "model": exchange.request["model"],
        "status": "incomplete" if reply.cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if reply.cut else None,
        "output": [item | {"id": f"{exchange.id}-item-{at}", "status": "completed"} for at, item in enumerate(output)],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": exchange.request.get("tools", []),
        "instructions": exchange.request.get("instructions"),
        "usage": {
            "input_tokens": usage["input_tokens"],
            "output_tokens": usage["output_tokens"],
            "total_tokens": usage["input_tokens"] + usage["output_tokens"],
            "input_tokens_details": {"cached_tokens": usage["cached_tokens"]},
            "output_tokens_details": {"reasoning_tokens": usage["reasoning_tokens"]},
        },
    }


def response_events(exchange):
    return (event | {"sequence_number": at} for at, event in enumerate(_response_events(exchange)))


def _response_events(exchange):
    whole = response(exchange)
    yield {"type": "response.created", "response": whole | {"status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(whole["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        empty = {name: type(item[name])() for name in ("summary", "content", "arguments") if name in item}
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
        if item["type"] == "function_call":
            kind, text = "function_call_arguments", item["arguments"]
        else:
            is_text = item["type"] == "message"
            [part] = item["content" if is_text else "summary"]
            kind, text = "output_text" if is_text else "reasoning_summary_text", part["text"]
            place |= {"content_index": 0, "logprobs": []} if is_text else {"summary_index": 0}
            added = "response.content_part.added" if is_text else "response.reasoning_summary_part.added"
            yield {"type": added, "part": part | {"text": ""}, **place}
        yield from ({"type": f"response.{kind}.delta", "delta": piece, **place} for piece in _pieces(text))
        if exchange.reply.breaks and kind == "output_text":
            yield ERROR
            return
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{whole['status']}", "response": whole}


def message(exchange):
    reply, usage = exchange.reply, exchange.usage
    content = [{"type": "thinking", "thinking": reply.reasoning, "signature": "signed"}] if reply.reasoning else []
    content += [{"type": "text", "text": reply.text}] if reply.text else []
    content += [
        {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
        for call_id, name, arguments in exchange.tool_calls
    ]
    return {
        "id": exchange.id,
        "type": "message",
        "role": "assistant",
        "model": exchange.request["model"],
        "content": content,
        "stop_reason": "max_tokens" if reply.cut else "tool_use" if reply.tools else "end_turn",
        "stop_sequence": None,
        "usage": {  # Anthropic's input leaves out what the cache read or wrote.
            "input_tokens": usage["input_tokens"] - reply.cached - reply.cache_write,
            "output_tokens": usage["output_tokens"],
            "cache_read_input_tokens": reply.cached,
            "cache_creation_input_tokens": reply.cache_write,
        },
    }


def message_events(exchange):
    whole = message(exchange)
    opening = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": whole | opening}
    for index, block in enumerate(whole["content"]):
        if (kind := block["type"]) == "tool_use":
            empty, text, delta, name = {"input": {}}, json.dumps(block["input"]), "input_json_delta", "partial_json"
        else:
            empty, text, delta, name = {kind: ""}, block[kind], f"{kind}_delta", kind
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for piece in _pieces(text):
            yield {"type": "content_block_delta", "index": index, "delta": {"type": delta, name: piece}}
        if exchange.reply.breaks and kind == "text":
            yield ERROR
            return
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": whole["usage"]}
    yield {"type": "message_stop"}


BY_API = {
    "completions": (completion, completion_events),
    "responses": (response, response_events),
    "messages": (message, message_events),
}
