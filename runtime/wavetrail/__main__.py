"""`python -m wavetrail` is the `wavetrail` command."""

from wavetrail.cli import main

main(prog_name="wavetrail")
