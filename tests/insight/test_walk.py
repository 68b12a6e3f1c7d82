from tests.support.snapshots import shape, snapshot, step
from wavetrail.insight.walk import by_index, walk


def test_a_subgraphs_steps_follow_its_own_and_are_numbered_after_the_runs():
    inner = [step("x", 1, sets={"n": 2}), step("y", 2, sets={"n": 3})]
    steps = [step("a", 1, sets={"n": 1}), step("sub", 2, sets={"n": 3}, steps=inner), step("z", 3)]

    visits = walk(snapshot(shape("a>sub>z", sub=shape("x>y")), steps, {"n": 0}))

    assert [(v.name, v.index, v.nodes, v.before["n"], v.after["n"]) for v in visits] == [
        ("0", 0, ("a",), 0, 1),
        ("1", 1, ("sub",), 1, 3),
        ("1.0", 3, ("sub", "x"), 1, 2),
        ("1.1", 4, ("sub", "y"), 2, 3),
        ("2", 2, ("z",), 3, 3),
    ]
    assert [visit.top.name for visit in by_index(visits)] == ["0", "1", "2", "1", "1"]
    assert visits[2].graph.entries == ["x"]
