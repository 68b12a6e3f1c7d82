"""How conditions are named in the record, and so in diagrams."""

from functools import partial

from tests.support.graphs import sketch
from wavetrail import END


def above(limit, state):
    return state["x"] > limit


def labels(*conditions):
    graph = sketch("a")
    for condition in conditions:
        graph.add_edge("a", END, cond=condition)
    return [edge.label for edge in graph.run({"x": 1}).snapshot.graph.edges]


def test_a_function_goes_by_its_name():
    assert labels(bool, partial(above, 0)) == ["bool", "above"]


def test_lambdas_on_one_line_each_go_by_their_own_text():
    assert labels(lambda s: s["x"] > 0, lambda s: not s["x"]) == ["s['x'] > 0", "not s['x']"]


def test_a_lambda_with_no_source_has_no_label():
    assert labels(eval("lambda s: True")) == [""]
