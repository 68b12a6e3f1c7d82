"""Benchmarks. `python -m benchmarks` runs every module in `suites`, and `python -m benchmarks NAME` one."""
