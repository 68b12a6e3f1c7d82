"""Record workflows that run without Wavetrail's engine. Importing this package imports no framework.

Each adapter tells a `watch.Watch` of the steps that it sees, and the watch turns them into the Recorder's events.
`frameworks` lists the adapters, and `patching` attaches them to their frameworks.
"""
