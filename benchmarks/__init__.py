"""Benchmarks. `python -m benchmarks NAME` runs a module of `suites`, whose `main(rounds)` yields blocks of Markdown."""
