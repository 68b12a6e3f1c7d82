"""Take finished spans to an OTLP backend. These modules import the SDK, so nothing imports them until it is needed.

`processor` gets the spans of Wavetrail's own provider, `screening` masks those of other code, `fitting` makes each fit
to send, `backlog` holds them, and `sending` posts them. `retracing` makes the spans of a stored run again.
"""
