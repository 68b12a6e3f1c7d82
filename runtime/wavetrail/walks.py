"""Walks over a directed graph. None recurses, so a graph may be of any length."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

Node = TypeVar("Node")


def reach(starts: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    """`starts`, and all that can be reached from them."""
    found = set(starts)
    todo = list(found)
    while todo:
        for node in neighbours(todo.pop()):
            if node not in found:
                found.add(node)
                todo.append(node)
    return found


def depth_first(starts: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]]) -> dict[Node, range]:
    """The nodes in the order that a depth-first walk leaves them.

    The walk numbers nodes as it enters them. Each node's range has its own number and those of the nodes below it.
    """
    numbers: dict[Node, int] = {}
    below: dict[Node, range] = {}
    path: list[Node] = []
    untried = [iter(starts)]
    while untried:
        if (node := next((node for node in untried[-1] if node not in numbers), None)) is not None:
            numbers[node] = len(numbers)
            path.append(node)
            untried.append(iter(neighbours(node)))
        else:
            untried.pop()
            if path:
                node = path.pop()
                below[node] = range(numbers[node], len(numbers))
    return below


def find_loops(entries: Iterable[str], successors: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Each loop's nodes by its head, outer loops first.

    A head is the first node of its loop in a depth-first walk, and the nodes are in that walk's order. The
    cycles that are left when a head is taken away are the loops inside its loop.
    """
    below = depth_first(entries, successors.__getitem__)
    order = {node: below[node].start for node in below}
    predecessors: dict[str, list[str]] = {node: [] for node in order}
    for node in order:
        for following in successors[node]:
            predecessors[following].append(node)

    def body(head: str) -> list[str]:
        nodes = reach([head], lambda node: (p for p in predecessors[node] if order[p] in below[head]))
        return sorted(nodes, key=order.__getitem__)

    heads = [node for node in order if any(order[p] in below[node] for p in predecessors[node])]
    return {head: body(head) for head in sorted(heads, key=order.__getitem__)}
