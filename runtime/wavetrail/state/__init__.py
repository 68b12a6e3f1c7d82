"""Keeps each node's edits apart from the run's own state: copies, views and updates. It knows nothing of runs."""
