"""Model and tool calls as an instrumentation reports them, without a client or a server."""

import json

from opentelemetry import trace

from wavetrail.agents.messages import as_message


def model_call(messages, reply="Done.", *, model="gpt-4o", tokens=(100, 10), tools=None, source="client", **more):
    """Report a call by the GenAI conventions, and give its reply as an OpenAI message. `reply` may be one already."""
    reply = {"role": "assistant", "content": reply} if isinstance(reply, str) else reply
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": model,
        "gen_ai.input.messages": json.dumps([*map(as_message, messages)]),
        "gen_ai.output.messages": json.dumps([as_message(reply)]),
        "gen_ai.response.finish_reasons": ["tool_calls" if reply.get("tool_calls") else "stop"],
        **({"gen_ai.usage.input_tokens": tokens[0], "gen_ai.usage.output_tokens": tokens[1]} if tokens else {}),
        **({"gen_ai.tool.definitions": json.dumps(tools)} if tools else {}),
        **more,
    }
    trace.get_tracer(source).start_span(f"chat {model}", attributes=attributes).end()
    return reply


def tool_request(name, call_id, text=None, **arguments):
    """An OpenAI message that asks for a tool."""
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return {"role": "assistant", "content": text, "tool_calls": [call]}


def tool_call(request, run):
    """Report the call that a `tool_request` asks for, and give its result as an OpenAI message."""
    [call] = request["tool_calls"]
    name, arguments = call["function"]["name"], call["function"]["arguments"]
    attributes = {"gen_ai.tool.name": name, "gen_ai.tool.call.id": call["id"], "gen_ai.tool.call.arguments": arguments}
    try:
        with trace.get_tracer("client").start_as_current_span(f"execute_tool {name}", attributes=attributes) as span:
            span.set_attribute("gen_ai.tool.call.result", result := run(**json.loads(arguments)))
    except Exception as error:
        result = f"Error: {error}"
    return {"role": "tool", "tool_call_id": call["id"], "content": result}


def user(text):
    return {"role": "user", "content": text}


def system(text):
    return {"role": "system", "content": text}
