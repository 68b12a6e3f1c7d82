"""Derives everything that the CLI and the dashboard show, from snapshots alone. `run_view.RunView` is the entry."""
