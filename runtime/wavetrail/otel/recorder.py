"""The Recorder: the one way from a running workflow to the store, the spans and the logs.

Whatever runs the workflow reports steps and laps to `Recorder.top`, with their real values and from any thread.
All that leaves has been encoded and masked.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

import orjson
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags, use_span

from wavetrail.errors import RecordError
from wavetrail.otel.levels import Level
from wavetrail.otel.outlets import Outlets
from wavetrail.record import exceptions, journal
from wavetrail.record.answers import accepted_in
from wavetrail.record.differ import StateDiffer
from wavetrail.record.links import first_free_number
from wavetrail.record.masking import mask_numbers
from wavetrail.record.remasking import relabelled
from wavetrail.record.saving import saved_objects
from wavetrail.record.scalars import clean
from wavetrail.stores import Journal


class Earlier(NamedTuple):
    """What a resumed run's record goes on from. All but `edit` and `answers` is JSON, and masked."""

    record: dict[str, Any]
    steps: list[dict[str, Any]]
    state: dict[str, Any]
    results: list[dict[str, Any]]
    secrets: Mapping[str, str]
    edit: tuple[int, Mapping[str, Any], Mapping[str, int | None]]
    """The unfinished wave, the edited fields, and the wave that each subgraph had reached."""
    answers: Mapping[str, Any]
    objects: Mapping[int, Any]
    """The plain objects that were restored, by number."""


class Recorder:
    def __init__(
        self,
        name: str,
        shape: dict[str, Any],
        state: Mapping[str, Any],
        *,
        source: str = "wavetrail",
        tags: Mapping[str, Any] | None = None,
        store: str | Path | None = None,
        context: Any = None,
        run_id: str | None = None,
        owned: Journal | None = None,
        parent: Mapping[str, Any] | None = None,
        answers: Mapping[str, Any] | None = None,
        earlier: Earlier | None = None,
        secrets: Iterable[str] = (),
    ) -> None:
        """Begin a run. `shape` is a `record.models.Shape` as JSON. Of `context`, only secrets are noted.

        With a `source` other than Wavetrail the run is only being watched, so no store is relied on. `owned` is the
        run's journal, if the caller has claimed it, and `parent` a `record.models.Parent` with real values.
        `secrets` are those of its parent, which its state may hold under any name.
        """
        self.id = run_id or os.urandom(6).hex()
        self.snapshot = b""
        """The run's snapshot, once it has ended."""
        start_ns = self._taken_up_ns = time.time_ns()
        with _in_trace_of(earlier.record) if earlier else nullcontext():
            out = self._out = Outlets(self.id, clean(name), source, start_ns, store, owned)
        if run_id and source == "wavetrail":  # A repeated request is told from a new one only by the record.
            out.keeper.rely()
        # Taken before the stored secrets are recalled, since a crashed run's journal may still hold some of them.
        self._masked_for = out.masker.version
        if earlier and out.encoder.objects:
            recorded = orjson.dumps([earlier.record, [*earlier.secrets]])
            out.masker.recall(earlier.secrets, max(mask_numbers(recorded), default=0))
            out.encoder.objects.adopt(earlier.objects, first_free_number(recorded))
        out.masker.inherit(secrets)
        if context is not None:
            out.masker.learn_from(context)
        mirror = StateDiffer(out.encoder, state)
        self.top = Level(out, shape, mirror, out.spans.context)
        self.summary: dict[str, Any] = {
            "id": self.id,
            "trace_id": out.spans.trace_id,
            "name": clean(name),
            "status": "running",
            "source": source,
            "start_ns": start_ns,
            "end_ns": None,
            "step_count": 0,
            "tags": self._encoded(tags),
        }
        self._body: dict[str, Any] = {
            "span_id": out.spans.span_id,
            "parent_span_id": out.spans.parent_span_id,
            "graph": relabelled(shape, out.masker.text),
            "input": dict(mirror.state),  # The mirror edits only lists that it has first copied.
        }
        if parent:
            self.summary["parent_id"] = parent["id"]
            self._body["parent"] = {**parent, "edit": self._encoded(parent["edit"])}
            self._body["answers"] = self._encoded(answers)
        if earlier:
            self._go_on(earlier)
        else:
            if not out.spans.span.get_span_context().trace_flags.sampled:
                self._body["sampled"] = False
            self.top.write(b"run", {"summary": self.summary, "body": self._body})

    def _encoded(self, fields: Mapping[str, Any] | None) -> dict[str, Any]:
        return (
            StateDiffer(self._out.encoder, {str(key): value for key, value in fields.items()}).state if fields else {}
        )

    def _go_on(self, earlier: Earlier) -> None:
        record, top, (wave, edit, subgraphs) = earlier.record, self.top, earlier.edit
        self.summary |= {part: record[part] for part in ("trace_id", "start_ns", "parent_id") if part in record}
        self.summary["tags"] = record.get("tags", {}) | self.summary["tags"]
        as_begun = ("span_id", "parent_span_id", "sampled", "input", "parent")
        self._body |= {part: record[part] for part in as_begun if part in record}
        self._body["answers"] = record.get("answers", {}) | self._encoded(earlier.answers)
        if accepted := {key: parts for key, each in accepted_in(record).items() if (parts := each.as_json())}:
            self._body["accepted"] = accepted
        self._body["edits"] = [e | {"step": min(e["step"], len(earlier.steps))} for e in record.get("edits", ())]
        if edit:
            entry = {"wave": wave, "step": len(earlier.steps), "values": self._encoded(edit)}
            self._body["edits"].append(entry | {"subgraphs": subgraphs} if subgraphs else entry)
        top.write(b"run", {"summary": self.summary, "body": self._body})
        for step in earlier.steps:
            top.write(b"step", step, step["span_id"].encode())
        # In no level, so that they show as steps only once they have been committed again.
        self._out.keeper.entries += [(b"result", orjson.dumps(result), b"kept", b"") for result in earlier.results]
        for step in (*earlier.steps, *earlier.results):
            self._out.spans.unique_id(step.get("span_id", ""))  # No new step may take the id of an earlier one.
        top.mirror.go_on_from(earlier.state)
        top.ended = len(earlier.steps)
        if self._out.spans.are_sent:
            self._out.spans.go_on_after(earlier.steps)
        if self._out.metrics is not None:
            self._out.metrics.go_on_from(record, len(earlier.steps))
        self._out.keeper.rely(rewrite=True)

    @property
    def is_kept(self) -> bool:
        """Whether the run is reaching a store."""
        return self._out.keeper.is_kept

    def flush(self) -> None:
        """Hand the store all that has happened. Raises `RecordError` if a store that is relied on fails."""
        with self._out.lock:
            self._out.keeper.flush()

    def save_objects(self, replaced: Mapping[str, Any]) -> tuple[dict[str, Any], Mapping[str, str]]:
        """Add the run's plain objects to its record. Gives the values that a resume would read, and their secrets.

        `replaced` are earlier values of fields that it would read too.
        """
        out = self._out
        with out.lock:
            values = {"state": self.top.mirror.state, "replaced": self._encoded(replaced)}
            if objects := saved_objects(out.encoder):
                self._body["objects"] = objects
            results = journal.Contents(out.keeper.entries).results()
            return {"objects": {}, **self._body, **values, "results": results}, out.masker.secrets

    def finish(
        self, status: str, questions: Mapping[str, Any] | None = None, accepts: Mapping[str, Any] | None = None
    ) -> None:
        """End the run. If that raises `RecordError`, the run has not ended, and `fail` is what is left.

        `questions` are those that a paused run waits on, by id, and `accepts` has a `record.models.Accepted` for each.
        Steps that have not ended are cancelled.
        """
        if status == "paused" and self.summary["source"] == "wavetrail":
            self._out.keeper.rely()
        try:
            accepts = accepts or {}
            self._store(
                status, questions={key: {"question": q, **accepts.get(key, {})} for key, q in (questions or {}).items()}
            )
        except RecordError:
            if status != "cancelled":  # What cancelled the run matters more.
                raise
        self._close()

    def fail(self, message: str, cause: BaseException, node: str | None = None) -> str:
        """End the run as failed. Gives `message` with its secrets masked."""
        masker = self._out.masker
        error = exceptions.describe(cause, masker)
        message = exceptions.safe_text(message, masker)
        error |= {"message": message, "node": node and clean(node)}
        with suppress(RecordError):  # The first failure is the one to report.
            self._store("failed", error)
        self._close()
        return message

    def halt(self) -> None:
        """End the run as cancelled, from any thread, in a process that is about to die. Nothing can write again."""
        self._out.lock.acquire()
        if not self.snapshot:
            self.finish("cancelled")

    def warn(self, message: str, error: BaseException | None = None) -> None:
        self._out.warn(message, error)

    def _store(self, status: str, error: Any = None, questions: Mapping[str, Any] | None = None) -> None:
        out, body = self._out, self._body
        with out.lock:
            self.top.close()
            asked = {
                clean(key): {part: out.encoder.encode(value) for part, value in question.items()}
                for key, question in (questions or {}).items()
            }
            graph = relabelled(self.top.shape, out.masker.text)
            state = self.top.mirror.state
            if out.masker.version != self._masked_for:
                out.keeper.mask_again()
                began = orjson.loads(out.keeper.entries[0][1])
                self.summary["tags"] = began["summary"]["tags"]
                body |= began["body"]
                state, graph = out.masker.again(state), relabelled(graph, out.masker.again)
                if "objects" in body:
                    body["objects"] = out.masker.again(body["objects"])
                asked = {key: out.masker.again(question) for key, question in asked.items()}
            if asked:
                body["questions"] = [{"id": key, **question} for key, question in asked.items()]
            contents = journal.Contents(out.keeper.entries)
            body |= {"graph": graph, "state": state, "loops": contents.loops, "error": error}
            self.summary |= {"status": status, "end_ns": time.time_ns(), "step_count": len(contents.steps)}
            if resumable := journal.is_resumable(self.summary):
                body["results"] = contents.results()
            self.snapshot = journal.assemble(self.summary, body, contents.steps)
            out.keeper.finish(self.snapshot, resumable=resumable, objects=body.get("objects"))

    def _close(self) -> None:
        out = self._out
        out.spans.close(self.summary, self._body)
        if out.metrics is not None:
            out.metrics.end_run(self.summary, self._body["error"], self._taken_up_ns, out.spans.span)
        if out.log is not None:
            out.emit("info", "run", name=self.summary["name"], status=self.summary["status"])


def _in_trace_of(record: Mapping[str, Any]) -> AbstractContextManager[Any]:
    """Below the span with which the run began, so that a sampler can make the same choice as it did then."""
    flags = TraceFlags(TraceFlags.SAMPLED if record.get("sampled", True) else TraceFlags.DEFAULT)
    began = SpanContext(int(record["trace_id"], 16), int(record["span_id"], 16), True, flags)
    return use_span(NonRecordingSpan(began))
