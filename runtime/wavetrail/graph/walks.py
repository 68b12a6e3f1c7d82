"""Walks over a directed graph. None recurses, so a graph may be of any length."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence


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


def find_loops(entries: Iterable[str], successors: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Each loop's nodes by its head, outer loops first.

    A head is the first node of its loop in a depth-first walk, and the nodes are in that walk's order. The
    cycles that are left when a head is taken away are the loops inside its loop.
    """
    order: dict[str, int] = {}
    below: dict[str, range] = {}
    heads: set[str] = set()
    stack = [("", iter(entries))]
    while stack:
        node, rest = stack[-1]
        following = next(rest, None)
        if following is None:
            stack.pop()
            if stack:
                below[node] = range(order[node], len(order))
        elif following not in order:
            order[following] = len(order)
            stack.append((following, iter(successors[following])))
        elif following not in below:  # It is still on the stack, so this edge closes a cycle.
            heads.add(following)

    predecessors: dict[str, list[str]] = {node: [] for node in order}
    for node in order:
        for following in successors[node]:
            predecessors[following].append(node)

    def body(head: str) -> list[str]:
        nodes = reach([head], lambda node: (p for p in predecessors[node] if order[p] in below[head]))
        return sorted(nodes, key=order.__getitem__)

    return {head: body(head) for head in order if head in heads}
