from tests.support.faulty_runs import span, two_branches
from tests.support.snapshots import MS, shape, snapshot, step
from wavetrail.insight.run_view import RunView


def timing(run):
    return RunView(run).timing


def by_node(times, part):
    return {node.title: getattr(node, part) / MS for node in times.nodes if getattr(node, part)}


def test_the_critical_path_goes_through_the_node_that_held_the_barrier():
    times = timing(snapshot(*two_branches()))
    assert by_node(times, "critical") == {"plan": 50, "crawl": 1000, "summarise": 800, "report": 50}
    assert by_node(times, "waiting") == {"summarise": 900}
    assert (times.duration, times.between) == (1900 * MS, 0)


def test_a_step_that_ran_ahead_follows_its_own_cause():
    steps = [step("a", 1, (0, 10)), step("b", 1, (0, 50)), step("c", 2, (10, 90), after=[0])]
    times = timing(snapshot(shape("a>c b"), steps))
    assert (by_node(times, "critical"), by_node(times, "waiting")) == ({"a": 10, "c": 80}, {})


def test_items_side_by_side_count_once_and_a_queue_is_not_the_nodes_time():
    steps = [step("get", 1, (0, 100), item=item) for item in range(3)]
    steps += [step("get", 1, (100, 200), item=3, queued_ns=100 * MS), step("sum", 2, (230, 240), after=[0])]
    times = timing(snapshot(shape("get>sum"), steps))
    assert by_node(times, "running") == {"get": 200, "sum": 10}
    assert by_node(times, "critical") == {"get": 100, "sum": 10}
    assert (by_node(times, "waiting"), times.queued, times.between) == ({"get": 100}, 100 * MS, 30 * MS)


def test_a_subgraph_keeps_only_the_time_and_tokens_that_its_nodes_do_not_have():
    chat = span("chat", (10, 80), (100, 10))
    inner = [step("a", 1, (5, 90), spans=[chat]), step("b", 1, (5, 40))]
    view = RunView(snapshot(shape("sub", sub=shape("a b")), [step("sub", 1, (0, 100), steps=inner, spans=[chat])]))
    times = view.timing
    assert by_node(times, "critical") == {"sub": 15, "sub / a": 85}
    assert by_node(times, "running") == {"sub": 15, "sub / a": 85, "sub / b": 35}
    assert {path: usage.input_tokens for path, usage in view.costs.by_node.items()} == {("sub", "a"): 100}


def test_a_span_counts_only_the_tokens_beyond_those_inside_it():
    spans = [
        span("first", (1, 3), (100, 10), "wrapper"),
        span("second", (4, 6), (200, 20), "agent"),
        span("wrapper", (1, 3), parent="agent"),
        span("agent", (0, 9), (350, 30)),
    ]
    view = RunView(snapshot(shape("a"), [step("a", 1, (0, 10), spans=spans)]))
    assert (view.usage.input_tokens, view.usage.output_tokens) == (350, 30)
    assert [(each.span.name, each.depth, each.usage.input_tokens) for each in view.timing.bars[0].spans] == [
        ("agent", 0, 50),
        ("wrapper", 1, 0),
        ("first", 2, 100),
        ("second", 1, 200),
    ]


def test_a_step_that_never_ended_lasts_until_the_last_moment_on_record():
    steps = [step("a", 1, (0, 70)), step("b", 1, (5, 5), status="running", end_ns=None)]
    assert by_node(timing(snapshot(shape("a b"), steps, status="crashed", end_ns=None)), "running")["b"] == 65


def test_a_branch_is_slow_only_if_it_ran_on_alone_for_long():
    assert "crawl ran on for 900 ms" in timing(snapshot(*two_branches())).slow_branch()[1]
    assert timing(snapshot(*two_branches(scale=0.1))).slow_branch() is None
    assert timing(snapshot(shape("a b"), [step("a", 1, (0, 900)), step("b", 1, (0, 1000))])).slow_branch() is None


def test_a_branch_that_is_a_little_slow_in_every_lap_adds_up():
    lengths = {"quick": 10, "slow": 100}
    steps = [step(node, n + 1, (n * 100, n * 100 + ms)) for n in range(5) for node, ms in lengths.items()]
    _, sentence = timing(snapshot(shape("quick slow"), steps)).slow_branch()
    assert "slow ran on for 450 ms after the rest of its 5 waves" in sentence
