"""The support agent's tools, over a made-up shop with one customer. The model reads each tool's docstring."""

import time
from typing import Any

ORDERS: dict[str, dict[str, Any]] = {
    "FH-20417": {
        "placed": "2 May",
        "status": "shipped",
        "items": [{"sku": "TNT-RL2", "name": "Ridgeline 2 tent", "price": "$289.00"}],
        "carrier": "Northway",
        "tracking_number": "NW4471902238",
        "ship_to": "18 Alder Street, Portland, OR",
    },
    "FH-19880": {
        "placed": "11 April",
        "status": "delivered",
        "items": [
            {"sku": "STV-EM1", "name": "Ember stove", "price": "$64.00"},
            {"sku": "POT-T09", "name": "Titanium pot, 0.9 l", "price": "$38.00"},
        ],
        "carrier": "Northway",
        "tracking_number": "NW4468113075",
        "ship_to": "18 Alder Street, Portland, OR",
    },
}

SCANS = {
    "NW4471902238": [
        {"on": "3 May", "at": "Reno, NV", "event": "Picked up"},
        {"on": "4 May", "at": "Sacramento, CA", "event": "Arrived at the hub"},
        {"on": "5 May", "at": "Sacramento, CA", "event": "Held: the label is damaged. No scan for 7 days since"},
    ],
    "NW4468113075": [{"on": "15 April", "at": "Portland, OR", "event": "Delivered"}],
}

HELP = {
    "Late or lost parcels": "A parcel with no scan for 5 days counts as lost. We replace it free, or refund it.",
    "Express shipping": "Express takes 2 working days. It costs $18, and is free for the replacement of a lost parcel.",
    "Returns": "Unused gear can be returned within 60 days. We send a prepaid label.",
}


def list_orders() -> list[dict[str, Any]]:
    """List the customer's orders, newest first."""
    time.sleep(0.03)  # Each tool waits a moment, as a real service would.
    return [
        {"order_id": order_id, "status": order["status"], "items": [item["name"] for item in order["items"]]}
        for order_id, order in ORDERS.items()
    ]


def get_order(order_id: str) -> dict[str, Any]:
    """Get an order's items, address and tracking number."""
    time.sleep(0.03)
    return ORDERS[order_id]


def track_parcel(tracking_number: str) -> list[dict[str, str]]:
    """Get the carrier's scans of a parcel, oldest first."""
    time.sleep(0.09)
    if tracking_number not in SCANS:
        raise LookupError(f"Northway knows no parcel {tracking_number}. Its tracking numbers begin with NW.")
    return SCANS[tracking_number]


def search_help(query: str) -> list[dict[str, str]]:
    """Search the shop's policies on shipping, returns and refunds."""
    time.sleep(0.05)
    words = set(query.lower().split())
    return [{"title": title, "text": text} for title, text in HELP.items() if words & set(title.lower().split())]


def send_replacement(order_id: str, shipping: str) -> dict[str, str]:
    """Send an order's items again, free of charge. `shipping` is standard or express."""
    time.sleep(0.07)
    arrives = "Thursday 14 May" if shipping == "express" else "Tuesday 19 May"
    return {"order_id": "FH-20562", "replaces": order_id, "ship_to": ORDERS[order_id]["ship_to"], "arrives": arrives}
