"""The Recorder, and the spans and log events that it sends.

Start at `recorder`: a run has `levels`, a level has `steps`, and they share one `outlets`, which leads to the store
(`keeping`), the `spans`, the `logs` and the `metrics`. `provider` chooses the tracer provider. `exporting` takes spans
to a backend, and `importing` rebuilds runs from them.
"""
