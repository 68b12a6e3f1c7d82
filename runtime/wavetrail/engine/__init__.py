"""The scheduler, which decides what runs, and the code that runs nodes for it."""
