from tests.dashboard.inspected import retried_item
from tests.support.snapshots import shape, snapshot, step
from wavetrail.insight.run_view import RunView


def test_a_condition_sees_its_own_update_and_not_a_siblings():
    steps = [step("a", 1, sets={"x": 1, "sum": 1}), step("b", 1, sets={"y": 2, "sum": 3})]
    steps[1]["condition_reads"] = ["x", "y", "sum"]
    run = snapshot(shape("a b>c", reducers=["sum"]), steps, {"x": 0, "sum": 0})
    assert RunView(run).step_named("1").tested == {"x": 0, "y": 2}


def test_only_the_item_that_fired_the_edges_has_exits():
    assert [[*RunView(retried_item()).step_named(name).exits] for name in "01"] == [[], [0]]


def test_tokens_that_an_agents_span_repeats_are_counted_once():
    fetch = retried_item().steps[1]
    chat, agent, _ = fetch.spans
    repeated = fetch.model_copy(update={"spans": [chat, agent.model_copy(update={"input_tokens": 1200})]})
    run = retried_item().model_copy(update={"steps": [repeated]})
    assert RunView(run).step_named("0").model_use == "1 model call · tokens 1,200 in · 85 out · cost unknown"
