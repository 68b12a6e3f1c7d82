"""The parts of a live run's snapshot other than its steps: the summary, the graph, the input and how it ended."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import orjson

from wavetrail.record import exceptions
from wavetrail.record.answers import accepted_in
from wavetrail.record.differ import StateDiffer
from wavetrail.record.encoder import Encoder
from wavetrail.record.events import EarlierRecord, Json, RunEnded, RunStarted
from wavetrail.record.remask import relabelled
from wavetrail.record.scalars import clean
from wavetrail.record.sinks import Tracing


def encode_fields(encoder: Encoder, fields: Mapping[str, Any] | None) -> Json:
    """Named values, such as tags or an edit, as masked JSON."""
    return StateDiffer(encoder, {str(name): value for name, value in fields.items()}).state if fields else {}


class Header:
    """`summary` is a `record.models.Summary`, and `body` has the rest of a `record.models.Snapshot` but its steps."""

    def __init__(
        self, run: RunStarted, run_id: str, start_ns: int, state: Json, encoder: Encoder, tracing: Tracing
    ) -> None:
        self._encoder = encoder
        self.summary: Json = {
            "id": run_id,
            "trace_id": tracing.trace_id,
            "name": clean(run.name),
            "status": "running",
            "source": run.source,
            "start_ns": start_ns,
            "end_ns": None,
            "step_count": 0,
            "tags": encode_fields(encoder, run.tags),
        }
        if run.session or run.user:
            named = {"session": run.session, "user": run.user}
            self.summary |= {part: clean(encoder.masker.text(name)) for part, name in named.items() if name}
        self.body: Json = {
            "span_id": tracing.span_id,
            "parent_span_id": tracing.parent_span_id,
            "graph": relabelled(run.shape, encoder.masker.text),
            "input": dict(state),  # The differ edits only lists that it has first copied.
        }
        if run.earlier:
            self._go_on_from(run.earlier, encode_fields(encoder, run.answers))
        elif not tracing.is_sampled:
            self.body["sampled"] = False
        if run.parent:
            self.summary["parent_id"] = run.parent["id"]
            self.body["parent"] = {**run.parent, "edit": encode_fields(encoder, run.parent["edit"])}
            self.body["answers"] = encode_fields(encoder, run.answers)

    def _go_on_from(self, earlier: EarlierRecord, answers: Json) -> None:
        """A resumed run keeps its identity and its input, and adds to its tags, answers and edits."""
        record, settled = earlier.record, len(earlier.steps)
        identity = ("trace_id", "start_ns", "parent_id", "session", "user")
        self.summary |= {part: record[part] for part in identity if record.get(part) is not None}
        self.summary["tags"] = record.get("tags", {}) | self.summary["tags"]
        as_begun = ("span_id", "parent_span_id", "sampled", "input", "parent")
        self.body |= {part: record[part] for part in as_begun if part in record}
        self.body["answers"] = record.get("answers", {}) | answers
        if accepted := {key: parts for key, each in accepted_in(record).items() if (parts := each.as_json())}:
            self.body["accepted"] = accepted
        self.body["edits"] = [edit | {"step": min(edit["step"], settled)} for edit in record.get("edits", ())]
        if earlier.edit:
            edit = {"wave": earlier.wave, "step": settled, "values": encode_fields(self._encoder, earlier.edit)}
            self.body["edits"].append(edit | {"subgraphs": earlier.subgraphs} if earlier.subgraphs else edit)

    def end(self, event: RunEnded, shape: Json, state: Json, end_ns: int) -> None:
        """Add how the run ended, with its last graph and state."""
        encoder, masker, error = self._encoder, self._encoder.masker, None
        if event.error:
            message, cause, node = event.error
            error = exceptions.describe(cause, masker)
            error |= {"message": exceptions.safe_text(message, masker), "node": node and clean(node)}
        self.body.pop("questions", None)  # A pause that could not be stored ends again, as a failure.
        if event.questions:
            self.body["questions"] = [
                {"id": clean(key), **{part: encoder.encode(value) for part, value in question.items()}}
                for key, question in event.questions.items()
            ]
        self.body |= {"graph": relabelled(shape, masker.text), "state": state, "error": error}
        self.summary |= {"status": event.status, "end_ns": end_ns}
        self.summary.pop("stalled_loop", None)
        if event.stalled_loop:
            self.summary["stalled_loop"] = clean(event.stalled_loop)

    def mask_again(self, first_entry: bytes) -> None:
        """Mask the secrets that were recognised late. `first_entry` is the journal's, which has been masked again."""
        masker, body, began = self._encoder.masker, self.body, orjson.loads(first_entry)
        self.summary |= {
            part: began["summary"][part] for part in ("tags", "session", "user") if part in began["summary"]
        }
        body |= began["body"] | {"graph": relabelled(body["graph"], masker.again)}
        body |= {part: masker.again(body[part]) for part in ("state", "objects") if part in body}
        if "questions" in body:
            body["questions"] = [masker.again(question) | {"id": question["id"]} for question in body["questions"]]
