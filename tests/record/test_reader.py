"""A file that is no snapshot gets a message with its name, the cause and the fix."""

import json
from pathlib import Path

import pytest

from wavetrail import WavetrailError, load

GOOD = {"format": 1, "id": "a", "trace_id": "b", "name": "汉字", "status": "completed"}
GOOD |= {"graph": {}, "input": {}, "state": {}, "steps": []}


def having(**parts):
    return json.dumps(GOOD | parts).encode()


def with_step(**parts):
    return having(steps=[{"node": "n", "wave": 1, **parts}])


MISFIT = [{"op": "remove", "path": "/gone"}]
BAD = {
    "empty": (b" \n", "is empty", "Snapshots are the files in"),
    "text": (b"hello", "is not JSON", "copy it again"),
    "binary": (b"\x89PNG\xff\x00", "is not JSON", "copy it again"),
    "cut short": (having()[:40], "cut short", "copy it again"),
    "list": (b"[]", "no run snapshot", "wavetrail show RUN --json"),
    "other JSON": (b'{"format": "pdf"}', "no run snapshot", "wavetrail show RUN --json"),
    "newer": (having(format=3), "format 3", "Upgrade Wavetrail"),
    "status": (having(status="fine"), "(status: ", "unedited copy"),
    "wave": (with_step(wave="x"), "steps.0.wave", "unedited copy"),
    "after": (with_step(after=[0]), "steps.0.after", "unedited copy"),
    "edges": (with_step(edges=[0]), "steps.0.edges", "unedited copy"),
    "patch": (with_step(patch=MISFIT), "steps.0.patch does not fit", "unedited copy"),
    "inner": (with_step(steps=[{"node": "m", "wave": 1, "patch": MISFIT}]), "steps.0.steps.0.patch", "unedited copy"),
    "journal": (b'{"run":{}}\n{"began":{}}\n', "is the journal of a run", "live/ folder"),
    "deep": (having(state={"a": "X"}).replace(b'"X"', b"[" * 900 + b"]" * 900), "too deeply", "unedited copy"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_file_is_refused_with_the_cause_and_the_fix(case):
    content, cause, fix = BAD[case]
    Path("bad.json").write_bytes(content)
    with pytest.raises(WavetrailError) as refusal:
        load("bad.json")
    message = str(refusal.value)
    assert message.startswith("bad.json ")
    assert cause in message
    assert fix in message


@pytest.mark.parametrize("path", ["missing.json", "./", "nul\0.json", "~nobody-by-this-name/a.json"])
def test_a_path_that_cannot_be_opened_is_refused(path):
    with pytest.raises(WavetrailError, match=r"cannot be read: \w.*Snapshots are"):
        load(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_snapshot_opens_however_a_shell_saved_it(encoding):
    Path("run.json").write_text(json.dumps(GOOD, ensure_ascii=False), encoding)
    assert json.loads(load("run.json").to_json().decode()) == GOOD
