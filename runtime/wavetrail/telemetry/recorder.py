"""The Recorder: the one way from a running workflow to the store, the spans and the logs.

Whatever runs the workflow reports steps and laps to `Recorder.top`, with their real values and from any thread.
All that leaves has been encoded and masked.
"""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from wavetrail.errors import RecordError
from wavetrail.record import journal
from wavetrail.record.mirror import Mirror
from wavetrail.record.scalars import clean
from wavetrail.telemetry import failures
from wavetrail.telemetry.levels import Level
from wavetrail.telemetry.outlets import Outlets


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
    ) -> None:
        """Begin a run. `shape` is a `record.models.Shape` as JSON. Of `context`, only secrets are noted.

        With a `source` other than Wavetrail the run is only being watched, so no store is relied on.
        """
        self.id = os.urandom(6).hex()
        self.snapshot = b""
        """The run's snapshot, once it has ended."""
        start_ns = time.time_ns()
        out = self._out = Outlets(self.id, clean(name), source, start_ns, store)
        if context is not None:
            out.masker.learn_from(context)
        mirror = Mirror(out.encoder, state)
        tags = Mirror(out.encoder, {str(key): value for key, value in tags.items()}).state if tags else {}
        self._secrets_at_start = out.masker.sought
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
            "tags": tags,
        }
        self._body: dict[str, Any] = {
            "span_id": out.spans.span_id,
            "parent_span_id": out.spans.parent_span_id,
            "graph": shape,
            "input": orjson.Fragment(orjson.dumps(mirror.state)),
        }
        self.top.write(b"run", {"summary": self.summary, "body": self._body})

    def flush(self) -> None:
        """Hand the store all that has happened. Raises `RecordError` if a store that is relied on fails."""
        with self._out.lock:
            self._out.keeper.flush()

    def finish(self, status: str, questions: Mapping[str, Any] | None = None) -> None:
        """End the run. If that raises `RecordError`, the run has not ended, and `fail` is what is left.

        `questions` are those that a paused run waits on, by id. Steps that have not ended are cancelled.
        """
        try:
            self._store(status, questions=questions)
        except RecordError:
            if status != "cancelled":  # What cancelled the run matters more.
                raise
        self._close()

    def fail(self, message: str, cause: BaseException, node: str | None = None) -> str:
        """End the run as failed. Gives `message` with its secrets masked."""
        masker = self._out.masker
        message = failures.safe_text(message, masker)
        error = failures.describe(cause, masker) | {"message": message, "node": node and clean(node)}
        with suppress(RecordError):  # The first failure is the one to report.
            self._store("failed", error)
        self._close()
        return message

    def warn(self, message: str, error: BaseException | None = None) -> None:
        self._out.warn(message, error)

    def _store(self, status: str, error: Any = None, questions: Mapping[str, Any] | None = None) -> None:
        out, body = self._out, self._body
        with out.lock:
            self.top.close()
            if questions:
                asked = {clean(key): out.encoder.encode(question) for key, question in questions.items()}
                body["questions"] = [{"id": key, "question": question} for key, question in asked.items()]
            state = self.top.mirror.state
            if out.masker.sought is not self._secrets_at_start:
                out.keeper.mask_again()
                began = orjson.loads(out.keeper.entries[0][1])
                self.summary["tags"], body["input"] = began["summary"]["tags"], began["body"]["input"]
                state = out.masker.again(state)
            contents = journal.Contents(out.keeper.entries)
            body |= {"graph": self.top.shape, "state": state, "loops": contents.loops, "error": error}
            self.summary |= {"status": status, "end_ns": time.time_ns(), "step_count": len(contents.steps)}
            self.snapshot = journal.assemble(self.summary, body, contents.steps)
            out.keeper.finish(self.snapshot)

    def _close(self) -> None:
        out = self._out
        out.spans.close(self.summary, self._body)
        if out.log is not None:
            out.emit("info", "run", name=self.summary["name"], status=self.summary["status"])
