import pytest

from wavetrail import Graph
from wavetrail.stores import open_store


@pytest.fixture
def blobs(address):
    return open_store(address).blobs


def test_blobs_are_kept_by_run_and_name_and_are_no_run(address, blobs):
    blobs.put("one", {"a": b"\0\xff", "b": b"old"})
    blobs.put("one", {"b": b"new"})
    blobs.put("two", {"c": b"other"})
    assert blobs.get("one", ["a", "b", "c"]) == {"a": b"\0\xff", "b": b"new"}
    assert open_store(address).summaries() == []


def test_one_blob_or_all_of_a_runs_can_be_dropped(blobs):
    blobs.put("one", {"a": b"1", "b": b"2", "c": b"3"})
    blobs.put("two", {"a": b"4"})
    blobs.drop("one", "a")
    assert blobs.get("one", ["a", "b"]) == {"b": b"2"}
    blobs.drop("one")
    blobs.drop("one")
    assert (blobs.get("one", ["b", "c"]), blobs.get("two", ["a"])) == ({}, {"a": b"4"})


def test_a_latecomer_leaves_nothing_behind(blobs):
    blobs.put("one", {"request": b"1"})
    blobs.put("one", {"early": b"2"}, beside="request")
    assert blobs.get("one", ["early"]) == {"early": b"2"}
    blobs.drop("one")
    blobs.put("one", {"late": b"3"}, beside="request")
    assert blobs.get("one", ["late"]) == {}


def test_blobs_go_with_their_run(address, blobs):
    run = Graph().add_node("only", lambda state: None).run(store=address)
    blobs.put(run.id, {"a": b"1"})
    open_store(address).delete(run.id)
    assert blobs.get(run.id, ["a"]) == {}
