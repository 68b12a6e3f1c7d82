"""What `wavetrail demo` runs. `research` is the agent, and the place to start reading."""
