"""Starts a run from a stored one: to resume it, to fork it, or to answer a repeated request. Begin at `start`."""
