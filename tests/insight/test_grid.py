from tests.dashboard.inspected import essay
from tests.support.snapshots import shape, snapshot, step
from wavetrail.insight.replay import replay


def only_grid(run):
    (grid,) = replay(run)["grids"]
    return grid


def test_a_grid_says_how_each_field_moved_and_leads_with_those_that_decide_the_exit():
    grid = only_grid(essay())
    assert [field["name"] for field in grid["fields"]] == ["ok", "draft", "译文", "tries", "log"]
    assert [move for _, move, _, _ in grid["laps"][1]["cells"]] == ["same", "changed", "changed", "counted", "repeated"]
    assert [writer for _, _, writer, _ in grid["laps"][1]["cells"]] == [5, 4, 4, 4, 5]


def test_a_loop_in_a_subgraph_has_a_grid():
    inner = shape("tick>tick", loops=[{"head": "tick", "nodes": ["tick"]}])
    ticks = [step("tick", lap, sets={"n": lap}) for lap in (1, 2)]
    outer = step("a", 1, sets={"n": 2}, steps=ticks, loops=[{"head": "tick", "laps": 2, "waves": [1, 2]}])
    grid = only_grid(snapshot(shape("a", a=inner), [outer], {"n": 0}))
    assert [lap["cells"] for lap in grid["laps"]] == [[[0, "counted", 1, "1"]], [[0, "counted", 2, "2"]]]
