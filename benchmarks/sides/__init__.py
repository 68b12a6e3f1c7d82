"""One module for each thing that can run a workload. Graphs are built before the clock starts."""
