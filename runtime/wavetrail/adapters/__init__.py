"""Record workflows that run without Wavetrail's engine. Each adapter is a thin translation into a `Watch`.

Importing this package imports no framework.
"""
