"""What a user is told when a run fails, and what is left of the run."""

import pickle
import threading
import traceback

import pytest

from tests.support.graphs import PATIENCE, both_ways, failure, sketch, statuses
from wavetrail import END, WavetrailError, load, runs

pytestmark = both_ways


def explode(state):
    raise ValueError("no model")


async def explode_later(state):
    raise ValueError("no model")


def yields(state):
    yield {"x": 1}


@pytest.mark.parametrize("node", [explode, explode_later])
def test_a_nodes_exception_is_the_cause_and_its_traceback_starts_in_the_node(go, node):
    error = failure(go, sketch("a>b>c", b=node))

    assert isinstance(error, RuntimeError)
    assert "Node 'b' raised ValueError in wave 2: no model" in str(error)
    assert type(error.__cause__) is ValueError
    assert [frame.name for frame in traceback.extract_tb(error.__cause__.__traceback__)] == [node.__name__]
    assert __file__ in error.run.error.traceback.splitlines()[1]


def test_a_failed_run_is_stored_and_shows_where_it_failed(go):
    stored = load(failure(go, sketch("a>b>c", a=lambda s: {"x": 1}, b=explode)).run.id)

    assert (stored.status, stored.error.node, stored.state) == ("failed", "b", {"x": 1})
    assert statuses(stored) == {"a": "ok", "b": "error"}


def test_siblings_of_a_failed_node_finish_and_are_recorded(go):
    failing = threading.Event()
    graph = sketch("slow>after", bad=lambda s: failing.set() or 1 / 0, slow=lambda s: {"x": failing.wait(PATIENCE)})
    run = failure(go, graph).run

    assert (statuses(run), run.state) == ({"bad": "error", "slow": "ok"}, {"x": True})


def test_of_two_failures_the_node_added_first_is_reported(go):
    failing = threading.Event()
    graph = sketch(first=lambda s: failing.wait(PATIENCE) and explode(s), second=lambda s: failing.set() or 1 / 0)

    assert failure(go, graph).run.error.node == "first"


@pytest.mark.parametrize(
    ("node", "told"),
    [
        (lambda s: "text", "type str. Return a dict"),
        (lambda s: [("x", 1)], "type list. Return a dict"),
        (lambda s: False, "type bool. Return a dict"),
        (yields, "cannot yield"),
        (lambda s: {1: "x"}, "must be text"),
        (lambda s: s["draft"], "The state has no field 'draft'"),
    ],
)
def test_a_misused_state_or_result_is_explained(go, node, told):
    message = str(failure(go, sketch(writer=node)))

    assert "Node 'writer'" in message
    assert told in message


def test_a_key_error_from_another_dict_is_not_blamed_on_the_state(go):
    assert "no field" not in str(failure(go, sketch(node=lambda s: {}["draft"])))


def test_a_condition_that_raises_is_named_by_its_edge(go):
    message = str(failure(go, sketch("a").add_edge("a", END, cond=lambda s: s["ok"])))

    assert "The condition on a → END raised KeyError" in message
    assert "state.get('ok')" in message


def test_a_secret_in_an_error_is_masked_in_the_message(go):
    error = failure(go, sketch(node=lambda s: int(s["api_key"])), {"api_key": "hunter2-hunter2"})

    assert "invalid literal" in str(error)
    assert "hunter2" not in str(error) + error.run.to_json().decode()


def test_a_failure_can_be_sent_to_another_process(go):
    error = failure(go, sketch(node=explode), {"x": 1})
    received = pickle.loads(pickle.dumps(error))

    assert (str(received), received.run.state) == (str(error), {"x": 1})


@pytest.mark.parametrize(
    ("given", "told"),
    [
        ({"state": "text"}, "input must be a dict"),
        ({"state": {1: 2}}, "must be text"),
        ({"max_waves": 0}, "max_waves must be"),
        ({"concurrency": None}, "concurrency must be"),
        ({"timeout": -1}, "timeout must be"),
        ({"on_node": "print"}, "on_node must be"),
        ({"on_node": lambda name: None}, "on_node must be"),
        ({"tags": ["a"]}, "tags must be"),
    ],
)
def test_a_wrong_input_or_option_is_refused_before_a_run_begins(go, given, told):
    with pytest.raises(WavetrailError, match=told):
        go(sketch("a"), **given)
    assert runs() == []


def test_a_misspelt_option_gets_the_list_of_options(go):
    with pytest.raises(TypeError, match=r"no option 'max_wave'.*max_waves"):
        go(sketch("a"), max_wave=3)
