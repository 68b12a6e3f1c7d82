"""Graphs that wait for people, fail and loop, for commands to name as `tests.support.command_graphs:refund`."""

import time
from pathlib import Path

from wavetrail import END, Graph, ask, current

MARKUP = "<img src=x> [red]it's $(here)"
clients = {"bank": "the bank"}


def quote(state):
    print("quoting")
    return {"amount": state["price"] * 2}


def pay(state):
    while state.get("gate") and not Path(state["gate"]).exists():
        time.sleep(0.01)
    if state["account"] == "closed":
        raise ValueError("The account is closed.")
    return {"paid": state["amount"] if state["approved"] is True else 0, "by": (current().context or {}).get("bank")}


refund = (
    Graph("refund")
    .add_node("quote", quote)
    .add_node("approve", lambda state: {"approved": ask(f"Refund {state['amount']} to {state['account']}?", type=bool)})
    .add_node("pay", pay)
    .add_edge("quote", "approve")
    .add_edge("approve", "pay")
)

signatures = (
    Graph("signatures")
    .add_node("legal", lambda state: {"legal": ask({"sign": "the contract", "as": "legal"})})
    .add_node(MARKUP, lambda state: {"finance": ask(MARKUP)})
)

stalling = (
    Graph("stalling")
    .add_node("start", lambda state: {"go": ask("Start?", choices=["Go", "wait"])})
    .add_node("try", lambda state: {"ok": state.get("mended", False)})
    .add_edge("start", "try")
    .add_edge("try", "try", cond=lambda state: not state["ok"])
    .add_edge("try", END, cond=lambda state: state["ok"])
)

essay = (
    Graph("essay")
    .add_node("plan", lambda state: {"draft": "", "notes": "Keep it short.\nName the moon."})
    .add_node("write", lambda state: {"draft": state["draft"] + state["word"]})
    .add_node("review", lambda state: {"ok": len(state["draft"]) >= state["length"]})
    .add_node("publish", lambda state: {"published": state["draft"]})
    .add_edge("plan", "write")
    .add_edge("write", "review")
    .add_edge("review", "write", cond=lambda state: not state["ok"])
    .add_edge("review", "publish", cond=lambda state: state["ok"])
)
