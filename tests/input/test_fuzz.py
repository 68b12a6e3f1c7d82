"""A damaged snapshot or journal gives a run that everything can show, or an error that names it and the cause.

FUZZ_SEEDS sets how many are tried.
"""

import json
import os
import random
import shutil
from contextlib import chdir, suppress
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.support import sample_records
from tests.support.markers import seeds
from wavetrail import RunFailed, WavetrailError, load, runs
from wavetrail.cli import main
from wavetrail.insight.across import across, digest
from wavetrail.insight.replay.comparison import comparison
from wavetrail.insight.walk import walk

SEEDS = seeds(range(int(os.environ.get("FUZZ_SEEDS", "60"))), quick=15)
RUNS = ["completed", "failed", "paused", "edited", "fork"]
JOURNAL = Path(".wavetrail/live/failed.jsonl")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A store, and beside it a journal. A process of its own has the tracer provider that records model calls."""
    with chdir(tmp_path_factory.mktemp("specimens")):
        sample_records.record_apart()
        return Path.cwd()


def restore(recorded):
    shutil.rmtree(".wavetrail", ignore_errors=True)
    shutil.copytree(recorded / ".wavetrail", ".wavetrail")


def damaged(recorded, kind):
    """Puts each damaged record in the store, and gives its id."""
    for seed in SEEDS:
        restore(recorded)
        rng = random.Random(seed)
        run_id = "failed" if kind == "journal" else rng.choice(RUNS)
        path = Path(f".wavetrail/runs/{run_id}.json")
        if kind == "journal":
            document = [json.loads(line) for line in (recorded / "journal").read_bytes().splitlines()]
        else:
            document = json.loads(path.read_bytes())
        print(seed, run_id, [sample_records.mutate(document, rng) for _ in range(rng.choice([1, 1, 2, 4]))])
        if kind == "journal":
            path.unlink()
            JOURNAL.write_text("".join(json.dumps(line) + "\n" for line in document))
        else:
            path.write_text(json.dumps(document))
        yield run_id, rng


def refusal_of(run_id):
    try:
        load(run_id)
    except WavetrailError as error:
        return str(error)
    return None


@pytest.mark.parametrize("kind", ["snapshot", "journal"])
def test_a_damaged_record_is_shown_in_every_way_or_refused_by_name(recorded, kind):
    opened = 0
    for run_id, rng in damaged(recorded, kind):
        assert len(runs()) >= len(RUNS) - 1
        if refusal := refusal_of(run_id):
            assert run_id in refusal
            assert any(cause in refusal for cause in ("damaged snapshot (", "damaged journal (", "format"))
            continue
        opened += 1
        run, original = load(run_id), recorded / f".wavetrail/runs/{run_id}.json"
        assert run.state.keys() == run.snapshot.state.keys()
        assert all(finding.message for finding in run.findings)
        commands = [["show", run_id, "--full"], ["show", run_id, "--time"], ["diff", str(original), run_id]]
        commands += [["show", run_id, "--brief"], ["show", run_id, "--conversation"], ["list"]]
        commands += [["show", run_id, "--call", str(call.number)] for call in run.calls[:1]]
        commands += [["export", run_id, "--format", form] for form in ("html", "svg", "mermaid")]
        commands += [["show", run_id, "--step", visit.name] for visit in walk(run.snapshot) if rng.random() < 0.1]
        commands += [["show", run_id, "--field", "log"]] if "log" in run.state else []
        for command in commands:
            result = CliRunner().invoke(main, command, catch_exceptions=False)
            assert result.exit_code == 0, result.output
            assert "\x1b" not in result.output
        assert comparison(run.snapshot, load(original).snapshot)
        assert across(run.snapshot.graph, {run_id: digest(run.snapshot)})
    assert len(SEEDS) / 5 < opened < len(SEEDS)


@pytest.mark.parametrize("kind", ["snapshot", "journal"])
def test_a_damaged_record_goes_on_or_is_refused_and_left_as_it_was(recorded, kind):
    refused = 0
    for run_id, _ in damaged(recorded, kind):
        path = JOURNAL if kind == "journal" else Path(f".wavetrail/runs/{run_id}.json")
        before = path.read_bytes()
        try:
            with suppress(RunFailed):
                if run_id == "completed":
                    sample_records.graph.fork(run_id, step=-1, edit={"api_key": "fig-tree-0815"})
                else:
                    sample_records.graph.resume(run_id)
        except WavetrailError:
            refused += 1
            assert path.read_bytes() == before
    assert 0 < refused < len(SEEDS)


@pytest.mark.parametrize("line", [b"\0" * 40, b"[]", b'{"step":{}}', b"[" * 5000])
def test_a_journals_damaged_line_is_named_and_what_comes_before_it_resumes(recorded, line):
    restore(recorded)
    Path(".wavetrail/runs/failed.json").unlink()
    lines = (recorded / "journal").read_bytes().splitlines(keepends=True)
    JOURNAL.write_bytes(b"".join([*lines[:9], line + b"\n", *lines[9:]]))
    with pytest.raises(WavetrailError, match=r"failed\.jsonl is a damaged journal \(line 10: "):
        sample_records.graph.resume("failed")
    JOURNAL.write_bytes(b"".join(lines[:9]))
    assert sample_records.graph.resume("failed")["signed"]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda record: record["state"].update(topic="moon"), "'topic' in its `state` is not what its steps wrote"),
        (lambda record: record["steps"][0].update(writes=7), r"steps\.0\.writes: Input should be a valid list"),
        (lambda record: record.update(id="other", parent={"id": "failed", "step": 1}), "is a fork of failed"),
    ],
)
def test_resuming_a_file_that_was_edited_says_what_is_wrong(recorded, edit, cause):
    restore(recorded)
    path = Path(".wavetrail/runs/failed.json")
    edit(record := json.loads(path.read_bytes()))
    path.write_text(json.dumps(record))
    with pytest.raises(WavetrailError, match=cause):
        sample_records.graph.resume("failed")


@pytest.mark.parametrize("content", ["{", "[]", '{"[masked:1]": 7}'])
def test_a_run_whose_kept_secrets_are_damaged_asks_for_them(recorded, content):
    restore(recorded)
    Path(".wavetrail/secrets/failed.json").write_text(content)
    with pytest.raises(WavetrailError, match="Pass edit="):
        sample_records.graph.resume("failed")
