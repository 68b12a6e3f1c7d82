"""The part of the graph check that looks at one argument at a time: its type, its range, and what it takes."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from typing import Any

from wavetrail.convergence.base import Predicate
from wavetrail.graph.parts import Declaration, LoopRules, Node
from wavetrail.graph.policies import Limit, Retry, is_seconds


def bad_options(declared: Declaration) -> Iterator[str]:
    for node in declared.nodes.values():
        yield from _function(node)
        yield from (f"Node {node.name!r}: {fault}" for fault in _node_options(node))
    for head, rules in declared.loops.items():
        yield from _loop_options(f"of the loop at {head!r}", rules)
    yield from _not_callable(declared)


def _function(node: Node) -> Iterator[str]:
    if node.subgraph is not None or takes(node.fn, 1 if node.each is None else 2):
        return
    wanted = "It must be a function of the state: fn(state)."
    if node.each is not None:
        wanted = "With each=, it must be a function of the state and one item: fn(state, item)."
    elif node.routes is None and takes(node.fn, 2):
        wanted += " To call it for every item of a list, add each='field'."
    yield f"Node {node.name!r} is {_describe(node.fn)}. {wanted}"


def _node_options(node: Node) -> Iterator[str]:
    if not isinstance(node.retry, Retry | None):
        yield f"retry= is {node.retry!r}. It must be a Retry, such as Retry(attempts=3)."
    elif node.retry and inspect.isroutine(node.retry.on) and not takes(node.retry.on, 1):
        yield "on= of its Retry must be exception classes, or a sync function of the exception: fn(error)."
    if not isinstance(node.limit, Limit | None):
        yield f"limit= is {node.limit!r}. It must be a Limit, such as Limit(concurrency=4)."
    if node.timeout is not None and not (is_seconds(node.timeout) and node.timeout > 0):
        yield f"timeout= is {node.timeout!r}. It must be a number of seconds above 0."
    if node.fallback is not None and not takes(node.fallback, 2):
        item = "" if node.each is None else " The item is current().item."
        yield f"fallback= is {_describe(node.fallback)}. It must be a function fn(state, error).{item}"
    if node.join not in ("all", "any"):
        yield f"join= is {node.join!r}. It must be 'all' or 'any'."
    for option, field in (("each", node.each), ("into", node.into)):
        if field is not None and not (isinstance(field, str) and field):
            yield f"{option}= is {field!r}. It must be the name of one field, such as {option}='items'."
    if node.into is not None and node.each is None:
        yield f"into= collects what each= returns, and there is no each=. Add it, or return {{{node.into!r}: value}}."


def _loop_options(where: str, rules: LoopRules) -> Iterator[str]:
    if rules.max_laps is not None and (type(rules.max_laps) is not int or rules.max_laps < 1):
        yield f"max_laps {where} is {rules.max_laps!r}. It must be a whole number, 1 or more."
    if rules.poll_interval is not None:
        if not is_seconds(rules.poll_interval):
            yield f"poll_interval {where} is {rules.poll_interval!r}. It must be a number of seconds, 0 or more."
        if rules.max_laps is None:
            yield f"poll_interval {where} needs max_laps, or the loop could wait for ever. Add max_laps=."
    if not all(isinstance(field, str) for field in rules.reset):
        yield f"reset= {where} is {list(rules.reset)!r}. It must be the names of fields."


def _not_callable(declared: Declaration) -> Iterator[str]:
    for edge in declared.edges:
        if edge.cond is not None and not takes(edge.cond, 1):
            yield (
                f"The condition on {edge.source} → {edge.target or 'END'} is {_describe(edge.cond)}. "
                "It must be a function of the state, such as lambda s: s['ok']."
            )
    for field, reducer in declared.reducers.items():
        if not takes(reducer, 2):
            yield (
                f"The reducer of {field!r} is {_describe(reducer)}. It must be a function of the old value "
                "and the update, such as operator.add."
            )
        elif inspect.iscoroutinefunction(reducer):
            yield f"The reducer of {field!r} is async. A reducer only merges two values, so write it with def."
    for head, rules in declared.loops.items():
        for fn in [detector.fn for detector in rules.detectors if isinstance(detector, Predicate)]:
            if not takes(fn, 2) or inspect.iscoroutinefunction(fn):
                yield (
                    f"converge= of the loop at {head!r} must be a sync function fn(before, after). To ask a model, "
                    "do so in a node, and let converge= or a condition read its answer."
                )


def takes(fn: Any, arguments: int) -> bool:
    if not callable(fn):
        return False
    try:
        inspect.signature(fn, follow_wrapped=False).bind(*range(arguments))
    except ValueError:  # Some built-in functions do not say what they take.
        return True
    except TypeError:
        return False
    return True


def _describe(fn: Any) -> str:
    return f"a function of {inspect.signature(fn)}" if callable(fn) else f"of type {type(fn).__name__}"
