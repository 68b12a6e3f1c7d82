"""The scheduler alone: given outcomes by hand, it gives out waves and states. No node runs, and nothing is recorded."""

import operator

import pytest

from tests.support.graphs import nothing
from wavetrail import END, Graph
from wavetrail.engine.scheduler import Scheduler
from wavetrail.engine.tasks import Outcome
from wavetrail.errors import ConflictError, RuleError
from wavetrail.graph.plan import Plan
from wavetrail.state.state import State
from wavetrail.state.writes import Write


def graph_of(*edges, **options):
    """A graph from edges such as "ab". An edge that ends in "?" has a condition."""
    graph = Graph(**options)
    for name in dict.fromkeys("".join(edges).replace("?", "")):
        graph.add_node(name, nothing)
    for edge in edges:
        graph.add_edge(edge[0], edge[1], cond=bool if edge.endswith("?") else None)
    return graph


def scheduler_of(graph, max_waves=None, **state):
    plan = Plan(graph._declared)
    return Scheduler(plan, State(state), plan.reducers, max_waves)


def play(scheduler, writes=lambda node, state: {}, takes=lambda source, target, state: True, waves=1000):
    """Commit up to `waves` waves, and give the nodes of each as one string."""
    played = []
    while len(played) < waves and (tasks := scheduler.next_wave()):
        played.append("".join(task.planned.node.name for task in tasks))
        for task in tasks:
            node, state = task.planned.node.name, task.state.values
            written = [Write(field, value, fed=field == "log") for field, value in writes(node, state).items()]
            taken = [edge for edge in task.planned.edges if not edge.cond or takes(node, edge.target, state)]
            scheduler.commit(task, Outcome(writes=written, taken=taken, decided=True))
    return played


def counting(node, state):
    return {"n": state["n"] + 1}


def test_a_join_waits_for_its_longer_branch():
    assert play(scheduler_of(graph_of("ab", "ac", "cd", "be", "de"))) == ["a", "bc", "d", "e"]


def test_a_join_does_not_wait_for_a_branch_that_was_not_taken():
    scheduler = scheduler_of(graph_of("ab?", "ac?", "cd", "be", "de"))

    assert play(scheduler, takes=lambda source, target, state: target == "b") == ["a", "b", "e"]


def test_a_task_names_the_steps_that_led_directly_to_it():
    scheduler = scheduler_of(graph_of("ab", "ac", "cd", "be", "de"))
    play(scheduler, waves=3)

    assert [(task.wave, task.after) for task in scheduler.next_wave()] == [(4, [1, 3])]


def test_siblings_see_one_state_and_feed_a_reducer_in_the_order_of_their_nodes():
    scheduler = scheduler_of(graph_of("ab", "ac", reducers={"log": operator.add}), log=[])

    play(scheduler, lambda node, state: {"log": [(node, len(state["log"]))]})

    assert scheduler.state.values == {"log": [("a", 0), ("b", 1), ("c", 1)]}


def test_parallel_writes_conflict_even_from_different_waves():
    scheduler = scheduler_of(graph_of("ab", "ac", "cd"))

    with pytest.raises(ConflictError, match="'b' and 'd'"):
        play(scheduler, lambda node, state: {"x": node} if node in "bd" else {})


def test_an_edit_settles_a_conflict():
    scheduler = scheduler_of(graph_of("ab", "ac", "bd", "cd"))
    play(scheduler, lambda node, state: {"x": node}, waves=2)
    assert scheduler.has_conflict

    scheduler.edit({"x": "mine"})

    assert (play(scheduler), scheduler.state.values) == (["d"], {"x": "mine"})


@pytest.mark.parametrize(
    ("writes", "reason"),
    [
        (lambda node, state: {"n": 1}, "converged"),
        (lambda node, state: {"n": 1 - state["n"]}, "oscillating"),
        (counting, "max_laps"),
    ],
)
def test_a_loop_that_is_stopped_goes_on_at_its_exit(writes, reason):
    scheduler = scheduler_of(graph_of("aa").add_node("z", nothing).set_loop("a", max_laps=30, exit_to="z"), n=0)

    *laps, last = play(scheduler, writes)

    assert (set(laps), last, scheduler.stops) == ({"a"}, "z", [])
    assert [news.reason for news in scheduler.news] == [None] * len(laps) + [reason]


def test_the_fuse_fails_a_loop_with_no_limit():
    with pytest.raises(RuleError, match="gone round 100 times"):
        play(scheduler_of(graph_of("aa"), n=0), counting)


def test_max_waves_takes_the_place_of_the_fuse():
    scheduler = scheduler_of(graph_of("aa"), max_waves=150, n=0)

    with pytest.raises(RuleError, match="max_waves of 150"):
        play(scheduler, counting)

    assert scheduler.state.values == {"n": 150}


def test_a_node_none_of_whose_conditions_hold_stops_the_run():
    scheduler = scheduler_of(graph_of("ab?", "ac?"))

    assert play(scheduler, takes=lambda source, target, state: False) == ["a"]
    assert "no condition held on the edges out of 'a'" in scheduler.stops[0]


def test_a_refused_update_changes_nothing():
    scheduler = scheduler_of(graph_of("ab", reducers={"log": operator.add}), log=[], n=0)
    (task,) = scheduler.next_wave()

    with pytest.raises(RuleError):
        scheduler.commit(task, Outcome(writes=[Write("n", 1), Write("log", 5, fed=True)], taken=task.planned.edges))

    assert (scheduler.state.values, scheduler.next_wave()) == ({"log": [], "n": 0}, [])


@pytest.mark.parametrize("waves", range(12))
def test_a_copy_goes_its_own_way_and_the_original_can_be_restored_from_one(waves):
    def writes(node, state):
        return counting(node, state) if node == "b" else {}

    graph = graph_of("ab", "ac", "cd", "be", "de", "ea").set_loop("a", max_laps=3, exit_to=END)
    whole = play(scheduler_of(graph, n=0), writes)
    scheduler = scheduler_of(graph, n=0)
    play(scheduler, writes, waves=waves)
    twin, saved = scheduler.copy(), scheduler.copy()

    assert play(twin, writes) == play(scheduler, writes) == whole[waves:]
    scheduler.restore(saved)
    assert (play(scheduler, writes), scheduler.state.values) == (whole[waves:], {"n": 3})
