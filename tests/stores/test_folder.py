"""The folder store: its files, who can read them, and what happens when it cannot be written."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.stores.written import STEP_LINE, begin, snapshot
from wavetrail import Graph, WavetrailError, load, runs
from wavetrail.stores import Unreadable, locks, open_store, posix

ROOT = Path(".wavetrail")


def run(node=lambda state: {"n": 1}, **options):
    return Graph().add_node("a", node).run(**options)


def test_a_finished_run_is_one_file():
    finished = run()
    assert list(ROOT.rglob("*.json*")) == [ROOT / f"runs/{finished.id}.json"]
    assert (ROOT / f"runs/{finished.id}.json").read_bytes() == finished.to_json()


def test_only_the_owner_can_read_the_folder_the_journal_and_the_snapshot():
    def modes(state=None):
        paths = [ROOT, ROOT / "runs", ROOT / "live", *ROOT.rglob("*.json*")]
        return {"modes": [path.stat().st_mode & 0o777 for path in paths]}

    assert run(modes).state == modes() == {"modes": [0o700, 0o700, 0o700, 0o600]}


def test_git_ignores_the_runs_and_none_of_the_users_files():
    subprocess.run(["git", "init", "-q"], check=True)
    Path("mine").mkdir()
    Path("mine/notes.txt").touch()
    run()
    run(store="mine")
    assert subprocess.check_output(["git", "status", "--porcelain", "-uall"], text=True) == "?? mine/notes.txt\n"


def test_a_gitignore_of_the_users_is_not_overwritten():
    Path("runs").mkdir()
    Path("runs/.gitignore").write_text("*.log\n")
    run(store=".")
    assert Path("runs/.gitignore").read_text() == "*.log\n"


@pytest.mark.parametrize("open_journals", [0, 32])
@pytest.mark.parametrize("cleared", [ROOT, ROOT / "runs", ROOT / "live"], ids=str)
def test_a_run_is_kept_although_a_folder_was_deleted_under_it(cleared, open_journals, monkeypatch):
    monkeypatch.setattr(locks, "MOST_OPEN_JOURNALS", open_journals)
    finished = run(lambda state: shutil.rmtree(cleared))
    assert load(finished.id).status == "completed"


def test_a_run_that_changes_hands_while_a_third_party_claims_it_has_one_owner(monkeypatch, tmp_path):
    monkeypatch.setattr(locks, "MOST_OPEN_JOURNALS", 0)
    path, try_lock = f"{tmp_path}/run.jsonl", posix.try_lock
    owners = [locks.claim(path)]

    def change_hands_as_the_lease_is_checked(file, *, shared=False):
        if shared:
            monkeypatch.setattr(posix, "try_lock", try_lock)
            owners[0].release(delete=True)
            owners.append(locks.claim(path))
        return try_lock(file, shared=shared)

    monkeypatch.setattr(posix, "try_lock", change_hands_as_the_lease_is_checked)
    assert locks.claim(path) is None
    assert [owner.is_held for owner in owners] == [False, True]
    owners[1].release(delete=True)


def test_runs_go_on_after_one_warning_if_the_default_folder_cannot_be_written(caplog):
    ROOT.touch()  # A file in its place stops root too, which a folder's mode would not.
    assert [run()["n"], run().steps[0].node] == [1, "a"]
    (warning,) = caplog.messages
    assert "cannot be written" in warning
    assert "WAVETRAIL_STORE" in warning


def test_no_node_runs_if_a_named_store_cannot_be_written():
    Path("named").touch()
    calls = []
    with pytest.raises(WavetrailError, match=r"named cannot be written: Not a directory.*name another"):
        run(calls.append, store="named")
    assert calls == []
    with pytest.raises(WavetrailError, match=r"named cannot be read: Not a directory.*name another"):
        runs(store="named")


@pytest.mark.parametrize("name", ["runs/bad.json", "live/bad.jsonl"])
def test_a_damaged_run_is_listed_as_such_and_hides_no_other(name):
    good = run()
    (ROOT / name).write_text("{oops\n")
    first, second = open_store().summaries()
    assert (first.id, second.id, type(second)) == (good.id, "bad", Unreadable)
    assert [each.id for each in runs()] == [load("last").id] == [good.id]
    with pytest.raises(WavetrailError, match=r"copy it again|delete it"):
        load("bad")


def test_what_a_killed_owner_half_wrote_does_not_hinder_the_next():
    store = open_store()
    begin(store, "a1").abandon()
    with (ROOT / "live/a1.jsonl").open("ab") as journal:
        journal.write(STEP_LINE[:20])
    (ROOT / "runs/a1.json.tmp").write_text("x" * 9999)
    writing = store.take_over("a1")
    writing.append(STEP_LINE)
    assert load("a1").state == {"n": 1}
    writing.finish(snapshot("a1"))
    assert store.read("a1") == snapshot("a1")


def test_only_the_owner_can_read_a_runs_secrets():
    writing = begin(open_store(), "a1")
    writing.keep_secrets(b"plum-tree")
    writing.abandon()
    assert [(ROOT / name).stat().st_mode & 0o777 for name in ("secrets", "secrets/a1.json")] == [0o700, 0o600]


def test_a_snapshot_that_was_reformatted_and_copied_in_goes_by_its_files_name():
    finished = run()
    (ROOT / "runs/copy.json").write_text(json.dumps(json.loads(finished.to_json()), indent=2))
    assert {each.id: each["n"] for each in runs()} == {finished.id: 1, "copy": 1}


@pytest.mark.parametrize(("store", "kept"), [("memory", True), ("off", False)])
def test_memory_and_off_write_no_file(store, kept, monkeypatch):
    monkeypatch.setenv("WAVETRAIL_STORE", store)
    finished = run()
    assert finished.path == [(1, "a")]
    assert (finished.id in [each.id for each in runs()]) is kept
    assert list(Path().iterdir()) == []


def test_an_unknown_address_is_refused_without_its_password():
    with pytest.raises(WavetrailError, match="no store for ftp://") as refusal:
        open_store("ftp://ada:plum-tree@localhost/runs")
    assert "plum-tree" not in str(refusal.value)
