"""Snapshots whose paths have every shape that the diagram and the waves must show."""

from tests.support.snapshots import shape, snapshot, step


def laps(number, reason="exited", failing_lap=None):
    """write ⇄ check, then publish. A loop that is stopped has asked for one more lap."""
    graph = shape("write>check>write check>publish", loops=[{"head": "write", "nodes": ["write", "check"]}])
    steps = []
    for lap in range(1, number + 1):
        trouble = {"attempts": 2, "errors": [{"type": "OSError", "message": "again"}]} if lap == failing_lap else {}
        onward = 2 if lap == number and reason == "exited" else 1
        steps += [
            step("write", 2 * lap - 1, lap=lap, edges=[0], **trouble),
            step("check", 2 * lap, lap=lap, edges=[onward]),
        ]
    if reason == "exited":
        steps.append(step("publish", 2 * number + 1))
    stay = {
        "head": "write",
        "laps": number,
        "reason": reason,
        "waves": [*range(1, 2 * number, 2)],
        "last_wave": 2 * number,
    }
    return snapshot(graph, steps, loops=[stay])


def nested():
    """A router, then a subgraph with a subgraph in it, which has a loop."""
    deep = laps(3)
    middle = shape("search>draft>cite search>核对事实>cite", draft=deep.graph.model_dump())
    graph = shape("route>research>send route>decline", research=middle)
    graph["nodes"][0]["kind"] = "router"
    graph["edges"][0] |= {"kind": "route", "label": "on topic"}
    graph["edges"][2] |= {"kind": "route", "label": "off topic"}
    draft = step("draft", 2, edges=[1], **deep.model_dump(include={"steps", "loops"}))
    inner = [step("search", 1, edges=[0, 2]), draft, step("核对事实", 2, edges=[3]), step("cite", 3)]
    return snapshot(graph, [step("route", 1, edges=[0]), step("research", 2, edges=[1], steps=inner), step("send", 3)])


def wide(siblings=12, items=2000):
    """Many sibling nodes, then many items, of which number 700 fails."""
    names = [f"search_{at}" for at in range(siblings)]
    graph = shape(" ".join(f"plan>{name}>merge" for name in names) + " merge>fetch>report")
    steps = [step("plan", 1, edges=[*range(0, 2 * siblings, 2)])]
    steps += [step(name, 2, edges=[2 * at + 1]) for at, name in enumerate(names)]
    steps.append(step("merge", 3, edges=[2 * siblings]))
    steps += [step("fetch", 4, item=at, status="error" if at == 700 else "ok") for at in range(items)]
    return snapshot(graph, steps)


def mesh(layers=30, across=10):
    """Layers of nodes, each joined to two in the next layer, so that none stack."""
    pairs = [(row, at, (at + by) % across) for row in range(layers - 1) for at in range(across) for by in (0, 1)]
    graph = shape(" ".join(f"n{row}_{at}>n{row + 1}_{to}" for row, at, to in pairs))
    steps = [step(f"n{row}_0", row + 1, edges=[2 * across * row] if row < layers - 1 else []) for row in range(layers)]
    return snapshot(graph, steps)
