"""A fork with no edit ends as its parent did, whichever step it starts from."""

import os

from tests.support.crashes import check_same_states, noting, trials
from tests.support.markers import seeds
from wavetrail import load

SEEDS = seeds(range(*map(int, os.environ.get("SEEDS", "1:20").split(":"))), quick=5)


def starts(run):
    """A fork cannot begin after a step that failed."""
    failed = [position for position, step in enumerate(run.steps) if step.status != "ok"]
    return range(len(run.path))[: min(failed, default=len(run.path)) + 1]


def check_fork(trial, parent, first):
    """Gives the fork, which begins with step `first` of its parent."""
    fork = trial.outcome(trial.rng.choice([trial.graph.fork, trial.graph.afork]), parent.id, step=first)

    assert (fork.status, fork.path, fork.state) == (parent.status, parent.path[first:], parent.state), fork.error
    assert (fork.snapshot.parent.id, fork.snapshot.parent.step) == (parent.id, first)
    check_same_states(fork, parent, first)
    return fork


def test_a_fork_at_every_step_ends_as_its_parent_did():
    forks = 0
    for trial in trials(SEEDS, "store"):
        parent = trial.undisturbed
        with noting(trial):
            for first in starts(parent):
                check_fork(trial, parent, first)
                forks += 1
            assert load(parent.id, store="store").to_json() == parent.to_json()

    assert forks > 4 * len(SEEDS)


def test_so_does_a_fork_of_a_fork():
    for trial in trials(SEEDS, "store"):
        run = trial.undisturbed
        with noting(trial):
            for _ in range(3):
                run = check_fork(trial, run, trial.rng.choice(starts(run)))
