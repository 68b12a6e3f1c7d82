"""One module a suite. Each has `main(rounds)`, which measures and prints."""
