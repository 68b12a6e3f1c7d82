from tests.support.snapshots import shape, snapshot, step
from wavetrail import Graph
from wavetrail.insight.run_view import RunView


def history(run, name):
    return RunView(run).field_named(name).writes


def writes(steps, graph=None, input=None):
    return history(snapshot(graph or shape("a>b>c"), steps, input), "x")


def test_a_value_that_another_node_replaces_unread_is_lost():
    first, second = writes([step("a", 1, sets={"x": 1}, reads=["y"]), step("b", 2, sets={"x": 2})])
    assert (first.kind, first.overwritten_by.name, first.lost) == ("set", "1", True)
    assert (second.kind, second.overwritten_by) == ("replaced", None)


def test_a_value_read_by_its_overwriter_or_by_a_condition_is_not_lost():
    for tests, reads in [([], ["x"]), (["x"], [])]:
        first, _ = writes(
            [step("a", 1, sets={"x": 1}, condition_reads=tests), step("b", 2, sets={"x": 2}, reads=reads)]
        )
        assert (first.overwritten_by.name, first.lost) == ("1", False)


def test_a_run_that_records_no_reads_loses_nothing():
    first, _ = writes([step("a", 1, sets={"x": 1}), step("b", 2, sets={"x": 2})])
    assert (first.overwritten_by.name, first.lost) == ("1", False)


def test_a_sibling_reads_the_value_from_before_its_wave():
    given, written = writes([step("a", 1, sets={"x": 1}), step("b", 1, reads=["x"])], input={"x": 0})
    assert ([reader.name for reader in given.readers], written.readers) == (["1"], [])


def test_a_reducer_overwrites_nothing():
    steps = [step("a", 1, sets={"x": 1}, reads=["y"]), step("b", 2, sets={"x": 3})]
    found = writes(steps, shape("a>b", reducers=["x"]))
    assert [(write.kind, write.overwritten_by) for write in found] == [("set", None), ("merged", None)]


def test_a_write_in_a_subgraph_is_counted_once():
    steps = [step("a", 1, sets={"x": 1}, steps=[step("in", 1, sets={"x": 1})]), step("b", 2, reads=["x"])]
    (only,) = writes(steps, shape("a>b", a=shape("in")))
    assert (only.visit.name, [reader.name for reader in only.readers]) == ("0.0", ["1"])


def test_one_key_of_a_field_can_be_overwritten():
    graph = Graph().add_node("a", lambda s: s["x"].update(k1=1)).add_node("b", lambda s: s["x"].update(k1=2))
    found = history(graph.add_edge("a", "b").run({"x": {"other": 0}}).snapshot, "x")
    assert [write.overwritten_by and write.overwritten_by.name for write in found] == [None, "1", None]
