import pytest

from wavetrail import Graph
from wavetrail.stores import open_store


@pytest.fixture
def parcels(address):
    return open_store(address).parcels


def test_parcels_are_kept_by_run_and_name_and_are_no_run(address, parcels):
    parcels.put("one", {"a": b"\0\xff", "b": b"old"})
    parcels.put("one", {"b": b"new"})
    parcels.put("two", {"c": b"other"})
    assert parcels.get("one", ["a", "b", "c"]) == {"a": b"\0\xff", "b": b"new"}
    assert open_store(address).summaries() == []


def test_one_parcel_or_all_of_a_runs_can_be_dropped(parcels):
    parcels.put("one", {"a": b"1", "b": b"2", "c": b"3"})
    parcels.put("two", {"a": b"4"})
    parcels.drop("one", "a")
    assert parcels.get("one", ["a", "b"]) == {"b": b"2"}
    parcels.drop("one")
    parcels.drop("one")
    assert (parcels.get("one", ["b", "c"]), parcels.get("two", ["a"])) == ({}, {"a": b"4"})


def test_a_latecomer_leaves_nothing_behind(parcels):
    parcels.put("one", {"request": b"1"})
    parcels.put("one", {"early": b"2"}, beside="request")
    assert parcels.get("one", ["early"]) == {"early": b"2"}
    parcels.drop("one")
    parcels.put("one", {"late": b"3"}, beside="request")
    assert parcels.get("one", ["late"]) == {}


def test_parcels_go_with_their_run(address, parcels):
    run = Graph().add_node("only", lambda state: None).run(store=address)
    parcels.put(run.id, {"a": b"1"})
    open_store(address).delete(run.id)
    assert parcels.get(run.id, ["a"]) == {}
