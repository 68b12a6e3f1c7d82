"""Small runs, written straight to a store."""

from contextlib import contextmanager

import orjson

from wavetrail.record import journal
from wavetrail.stores import open_store

BODY = {"graph": {}, "input": {"n": 0}}
STEP = orjson.dumps({"node": "a", "wave": 1, "span_id": "1", "patch": [{"op": "replace", "path": "/n", "value": 1}]})
STEP_LINE = journal.line(b"step", STEP)


def summary(run_id, status, start_ns=0):
    return {"id": run_id, "trace_id": f"ff{run_id}", "name": "汉字", "status": status, "start_ns": start_ns}


def first_line(run_id, start_ns=0, **more):
    return journal.line(b"run", orjson.dumps({"summary": summary(run_id, "running", start_ns) | more, "body": BODY}))


def begin(store, run_id, start_ns=0, **more):
    writing = store.begin(run_id)
    writing.append(first_line(run_id, start_ns, **more))
    return writing


def snapshot(run_id, start_ns=0, **more):
    return journal.assemble(summary(run_id, "completed", start_ns) | more, BODY | {"state": {"n": 1}}, [STEP])


def keep(store, run_id, start_ns=0, **more):
    begin(store, run_id, start_ns).finish(snapshot(run_id, start_ns, **more))


def statuses(store):
    return {run.id: run.status for run in store.summaries()}


@contextmanager
def opened(url):
    """A PostgreSQL store whose connections are closed afterwards, or the tests would use up the server's."""
    store = open_store(url)
    try:
        yield store
    finally:
        store.backend.close()
