"""A stand-in for the support agent's model, so that the demo needs no key and no network.

It is not a model. It waits a moment and gives the next reply of the script below. Its token counts are made up, at
four characters to a token, with all of the previous prompt counted as cached. So the costs are made up too.
"""

import json
import time
from typing import Any

from wavetrail.examples.genai_spans import Json

USER = "maya@example.com"

Reply = tuple[str | None, dict[str, Json]]
"""What the model says, and the arguments of each tool that it calls."""

SCRIPT: dict[str, list[Reply]] = {
    "I ordered a tent ten days ago and it still hasn't come. Where is it?": [
        (None, {"list_orders": {}}),
        (None, {"track_parcel": {"tracking_number": "FH-20417"}}),  # A mistake: this is the order's id.
        (
            "That was the order's id, not its tracking number. I'll get the number from the order.",
            {"get_order": {"order_id": "FH-20417"}},
        ),
        (None, {"track_parcel": {"tracking_number": "NW4471902238"}}),
        (
            "I'm sorry about the wait. Your Ridgeline 2 tent (order FH-20417) left our warehouse on 3 May, but "
            "Northway has held it in Sacramento since 5 May because its label is damaged.\n\n"
            "It has not moved for a week. Shall I look at other ways to get a tent to you?",
            {},
        ),
    ],
    "Yes please. We leave for a trip on Saturday, so I need it by Friday.": [
        (None, {"search_help": {"query": "lost parcels"}, "get_order": {"order_id": "FH-20417"}}),
        (None, {"search_help": {"query": "express shipping"}}),
        (
            "After 5 days with no scan we count a parcel as lost, so you can choose:\n\n"
            "1. A new tent by express, free of charge. It takes 2 working days, so you would have it on Thursday.\n"
            "2. A full refund of $289.00.\n\n"
            "Which would you like? A new tent would go to 18 Alder Street, Portland.",
            {},
        ),
    ],
    "Send a new one by express, same address. Thanks!": [
        (None, {"send_replacement": {"order_id": "FH-20417", "shipping": "express"}}),
        (
            "Done. Your new tent is order FH-20562, and arrives at 18 Alder Street on Thursday 14 May. You will get "
            "its tracking number by email tonight. Enjoy the trip!",
            {},
        ),
    ],
}


def stand_in_chat(*, model: str, messages: list[Json], tools: list[Json]) -> Json:
    """The scripted response to `messages`, in the shape of an OpenAI chat completion."""
    asked_at = max(at for at, message in enumerate(messages) if message["role"] == "user")
    if (question := messages[asked_at]["content"]) not in SCRIPT:
        raise LookupError(f"The stand-in has no reply to {question!r}. For other questions, pass a real model.")
    replied_at = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
    text, calls = SCRIPT[question][sum(at > asked_at for at in replied_at)]
    reply: Json = {"role": "assistant", "content": text}
    if calls:
        reply["tool_calls"] = [
            {
                "id": f"call_{len(messages)}_{name}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            for name, arguments in calls.items()
        ]
    usage = {
        "prompt_tokens": _tokens([tools, messages]),
        "completion_tokens": _tokens(reply),
        "prompt_tokens_details": {"cached_tokens": _tokens([tools, messages[: replied_at[-1]]]) if replied_at else 0},
    }
    time.sleep(0.05 + _tokens(reply) / 1500)
    choice = {"message": reply, "finish_reason": "tool_calls" if calls else "stop"}
    return {"model": model, "choices": [choice], "usage": usage}


def _tokens(value: Any) -> int:
    return len(json.dumps(value)) // 4
