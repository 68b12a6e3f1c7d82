"""The server's list of runs: summaries first, findings later, and only news after that."""

from tests.dashboard.workflows import article
from wavetrail.stores import open_store
from wavetrail_dashboard import library
from wavetrail_dashboard.library import Library


def follow(store):
    runs, seen = Library(open_store(store)), {}

    def news():
        answer = runs.news(**seen, fresh=True)
        seen.update(epoch=answer["epoch"], tick=answer["tick"])
        return answer

    return news


def test_findings_follow_the_list_and_are_worked_out_again_only_for_a_changed_run(tmp_path):
    run = article("a").run({"drafts": ["poor"] * 9}, store=tmp_path)
    news = follow(tmp_path)
    first, second = news(), news()
    assert (first["pending"], first["rows"][0]["findings"]) == (1, [])
    assert second["pending"] == 0
    assert "stalled_loop" in second["rows"][0]["findings"]
    assert news()["rows"] == []
    (tmp_path / f"runs/{run.id}.json").write_bytes(run.to_json()[:-40])
    assert "cut short" in news()["rows"][0]["reason"]


def test_a_deleted_run_makes_the_list_start_again(tmp_path):
    gone, kept = (article("a").run({"drafts": ["good"]}, store=tmp_path) for _ in range(2))
    news = follow(tmp_path)
    before = news()
    (tmp_path / f"runs/{gone.id}.json").unlink()
    after = news()
    assert after["epoch"] != before["epoch"]
    assert [row["id"] for row in after["rows"]] == [kept.id]


def test_a_fault_in_the_analysis_of_one_run_hides_no_other(tmp_path, monkeypatch):
    for name in ("odd", "plain"):
        article(name).run({"drafts": ["good"]}, store=tmp_path)
    digest = library.digest
    monkeypatch.setattr(library, "digest", lambda run: 1 / 0 if run.name == "odd" else digest(run))
    news = follow(tmp_path)
    news()
    rows = news()["rows"] + news()["rows"]
    assert [row["status"] for row in rows] == ["completed", "unreadable"]
