"""The HTTP routes from which the page gets its data, beside Streamlit's own.

They are not Streamlit reruns, because a rerun replaces the one before it: a poll would swallow a click. The server
keeps nothing for a tab. A request names its run with `run`, `file` or `upload` in the query, and an upload's bytes
are the body. All are POSTs, so that browsers always say which site is asking.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, Final

from pydantic import BaseModel, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from wavetrail import stores
from wavetrail.errors import WavetrailError
from wavetrail.insight import input_parsing
from wavetrail.insight.across import across
from wavetrail.insight.replay import heading, replay
from wavetrail.insight.replay.comparison import comparison
from wavetrail.insight.text import safe
from wavetrail.otel.importer.jaeger import fetch, named_trace
from wavetrail.record.models import Snapshot
from wavetrail.record.states import States
from wavetrail.viewer.export import to_html
from wavetrail_dashboard.actions import Actions
from wavetrail_dashboard.library import Library
from wavetrail_dashboard.sources import Source, Sources, SourceVersion, explained
from wavetrail_dashboard.transcripts import Transcripts

UPLOAD_LIMIT: Final = 100_000_000

Query = Mapping[str, str]


class Action(BaseModel):
    """The body of a request to resume or fork. Edits and answers are names with the texts that were entered."""

    key: str
    step: int | None = None
    edit: list[tuple[str, str]] = []
    answers: list[tuple[str, str]] = []


class Api:
    def __init__(self, sources: Sources, actions: Actions, jaeger: str) -> None:
        self._sources = sources
        self._actions = actions
        self._jaeger = jaeger
        self._library = Library(sources.store)
        self._transcripts = Transcripts(sources.store)
        location = sources.store.location
        usual = stores.shown(stores.absolute(os.environ.get("WAVETRAIL_STORE") or stores.DEFAULT_FOLDER))
        self._about = {
            "location": safe(location),
            "store": None if location == usual else location,  # for a command's --store
            "graphs": [*map(safe, actions.graphs)],
            "upload_limit": UPLOAD_LIMIT,
            "jaeger": jaeger,
        }
        self._opened = lru_cache(maxsize=8)(self._derive)

    def routes(self) -> list[Route]:
        answers = (self.runs, self.open, self.compare, self.across, self.download, self.values, self.resume, self.fork)
        return [
            Route(f"/wavetrail/{one.__name__}", partial(_respond, one), methods=["POST"])
            for one in (*answers, self.trace, self.session)
        ]

    def runs(self, query: Query, _body: bytes) -> bytes:
        news = self._library.news(query.get("epoch", ""), int(query.get("tick", 0)), fresh="fresh" in query)
        return _json({**self._about, **news})

    def open(self, query: Query, body: bytes) -> bytes:
        """A run's replay. Null if there are no runs, or if the asker already has this `revision`."""
        version = self._named(query, body) if query else self._sources.default(self._library.ids())
        if version is None or _stamp(version) == query.get("revision"):
            return _json(None)
        return self._opened(version)

    def trace(self, query: Query, _body: bytes) -> bytes:
        """A trace for the page to open as an upload. The page names only its id, never where it comes from."""
        if (named := named_trace(query.get("id", ""))) is None:
            raise WavetrailError("A trace id is 16 to 32 hex digits.")
        return fetch(self._jaeger, named[0], UPLOAD_LIMIT)

    def compare(self, query: Query, body: bytes) -> bytes:
        versions = self._named(query, body), self._sources.find(Source("run", query["with"]))
        view = comparison(*map(self._sources.snapshot, versions))
        return _json({"compare": versions[1].source.name, "comparison": view})

    def across(self, query: Query, body: bytes) -> bytes:
        """Adds up the runs whose ids the body lists, on the graph of the stored run that the query names."""
        graph = self._sources.snapshot(self._named(query, b"")).graph
        return _json(across(graph, self._library.digests(set(json.loads(body)))))

    def session(self, query: Query, _body: bytes) -> bytes:
        """The transcript of the session that has this `id`."""
        return _json(self._transcripts.of(name := query.get("id", ""), self._library.session(name)))

    def download(self, query: Query, body: bytes) -> bytes:
        version = self._named(query, body)
        snapshot = self._sources.snapshot(version)  # Also for JSON: no other kind of file may be fetched.
        if query["format"] == "json":
            return self._sources.json(version)
        return to_html(snapshot).encode()

    def values(self, query: Query, body: bytes) -> bytes:
        """Each field as text to edit, or null if it has none: before `step`, or with no step, at the run's end."""
        run = self._sources.snapshot(self._named(query, body))
        state = States(run.input, run.steps).before(int(query.get("step") or len(run.steps)))
        return _json([[name, input_parsing.spell(value)] for name, value in state.items()])

    def resume(self, query: Query, body: bytes) -> bytes:
        run, _, given = self._action(query, body)
        return _json({"id": self._actions.resume(run, **given)})

    def fork(self, query: Query, body: bytes) -> bytes:
        run, step, given = self._action(query, body)
        return _json({"id": self._actions.fork(run, step=step, **given)})

    def _action(self, query: Query, body: bytes) -> tuple[Snapshot, int | None, dict[str, Any]]:
        """Checks and parses a request to resume or fork. Only a stored run is acted on, never a file or an upload."""
        try:
            action = Action.model_validate_json(body)
        except ValidationError as error:
            raise WavetrailError("The request is not one that this page sends. Reload the page.") from error
        self._actions.admit(action.key)
        version = self._sources.find(Source("run", query.get("run", "")))
        # A file that was copied into the store goes by its name there, not by the id inside it.
        run = self._sources.snapshot(version).model_copy(update={"id": version.source.name})
        answers = input_parsing.read_answers(run, action.answers)
        return run, action.step, {"edit": input_parsing.read_all(action.edit), "answers": answers}

    def _named(self, query: Query, body: bytes) -> SourceVersion:
        for kind in ("run", "file", "upload"):
            if kind in query:
                return self._sources.find(Source(kind, query[kind], body, query.get("pick", "")))
        raise WavetrailError("No run is named. Give `run`, `file` or `upload` in the query.")

    def _derive(self, version: SourceVersion) -> bytes:
        source, view = version.source, replay(self._sources.snapshot(version))
        view["siblings"] = [heading(run.snapshot) for run in self._sources.traced(version)]
        named = {source.kind: source.name} | ({"pick": source.pick} if source.pick else {})
        return _json({"source": named, "revision": _stamp(version), "replay": view})


async def _respond(answer: Callable[[Query, bytes], bytes], request: Request) -> Response:
    try:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > UPLOAD_LIMIT:
                raise WavetrailError(f"An upload may have {UPLOAD_LIMIT // 10**6} MB. Open the file by its path.")
        with explained("this run"):
            content = await run_in_threadpool(answer, request.query_params, bytes(body))
    except WavetrailError as error:
        return Response(_json(safe(str(error), lines=True)), 422, media_type="application/json")
    return Response(content, media_type="application/octet-stream")


def _stamp(version: SourceVersion) -> str:
    return ascii(version.revision)


def _json(value: Any) -> bytes:
    # A file's name may hold a lone surrogate, whose backslash escape is also JSON's.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
