from tests.dashboard.inspected import troubled
from tests.support.snapshots import shape, snapshot, step
from wavetrail.insight.steps import account, span_tree


def test_a_condition_sees_its_own_update_and_not_a_siblings():
    steps = [step("a", 1, sets={"x": 1, "sum": 1}), step("b", 1, sets={"y": 2, "sum": 3})]
    steps[1]["condition_reads"] = ["x", "y", "sum"]
    run = snapshot(shape("a b>c", reducers=["sum"]), steps, {"x": 0, "sum": 0})
    assert account(run, "1").tested == {"x": 0, "y": 2}


def test_only_the_item_that_fired_the_edges_has_exits():
    assert [[taken for _, taken in account(troubled(), name).exits] for name in "01"] == [[], [True]]


def test_spans_nest_in_the_order_that_they_began():
    tree = [(depth, span.name) for depth, span in span_tree(troubled().steps[1])]
    assert tree == [(0, "agent"), (1, "chat"), (1, "lookup")]
