import random

from tests.support.snapshots import shape, snapshot, step
from wavetrail.insight.walk import walk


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
    assert [visit.top.name for visit in sorted(visits, key=lambda visit: visit.index)] == ["0", "1", "2", "1", "1"]
    assert visits[2].graph.entries == ["x"]


def test_a_subgraph_begins_with_the_state_at_its_base_patched_with_its_opening():
    opening = [{"op": "add", "path": "/item", "value": 7}]
    inner = step("sub", 1, steps=[step("x", 1)], base=0, opening=opening)

    *_, first_inside = walk(snapshot(shape("a sub", sub=shape("x")), [step("a", 1, sets={"n": 1}), inner], {"n": 0}))

    assert first_inside.before == {"n": 0, "item": 7}


def test_the_states_of_a_long_run_are_right_in_any_order():
    steps = [step("a", n + 1, patch=[{"op": "add", "path": "/log/-", "value": n}]) for n in range(700)]
    visits = walk(snapshot(shape("a>a"), steps, {"log": []}))

    for at in random.Random(1).choices(range(700), k=400):
        assert (visits[at].before["log"], visits[at].after["log"]) == ([*range(at)], [*range(at + 1)])
