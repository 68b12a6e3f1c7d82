"""Pure functions of a snapshot. Everything that the CLI and the dashboard show is worked out here."""
