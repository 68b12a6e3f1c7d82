"""The published JSON Schema is the models', and real snapshots follow it."""

import json
from pathlib import Path

import jsonschema
import pytest

from wavetrail import Graph, RunFailed, load
from wavetrail.record.models import Snapshot

SCHEMA = json.loads((Path(__file__).parents[2] / "docs/snapshot.schema.json").read_text())


def test_the_published_schema_is_current():
    assert Snapshot.model_json_schema() == SCHEMA, "Write it again with the command in docs/record.md."
    jsonschema.Draft202012Validator.check_schema(SCHEMA)


def test_snapshots_of_every_ending_follow_the_schema():
    def look(state):
        seen.append(load("last"))
        return {"odd": (b"\xff", {1})}

    seen = []
    graph = Graph().add_node("look", look).add_edge("look", "look", cond=lambda state: 1 / state["n"] > 0)
    seen += [graph.run({"n": -1}, tags={"a": 1})]
    for n in (0, 1):
        with pytest.raises(RunFailed) as failure:
            graph.run({"n": n})
        seen.append(failure.value.run)

    assert {run.status for run in seen} == {"running", "stopped", "completed", "failed"}
    for run in seen:
        jsonschema.validate(json.loads(run.to_json()), SCHEMA)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(json.loads(run.to_json()) | {"steps": [{"node": "look"}]}, SCHEMA)
