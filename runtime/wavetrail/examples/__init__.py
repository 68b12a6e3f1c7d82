"""What `wavetrail demo` runs. `support` and `research` are the two agents, and the places to start reading."""
