"""kill -9 loses nothing: a resumed run ends as an undisturbed one does, and no recorded step runs twice.

To hunt further, set SEEDS to a range, such as SEEDS=1000:5000.
"""

import os
from collections import Counter

from tests.support.crashes import Trial, noting, seeded_crashes, survive, trials
from tests.support.markers import seeds

SEEDS = seeds(range(*map(int, os.environ.get("SEEDS", "0:120").split(":"))), quick=30)


def test_generated_runs_survive_being_killed_at_seeded_points(store):
    rare = ["before finish", "before rewrite", "after rewrite", "before finish", "after finish"]
    deaths = Counter(survive(Trial(0, store), rare) + survive(Trial(0, store), ["after finish"]))
    for trial in trials(SEEDS, store):
        with noting(trial):
            deaths.update(survive(trial, seeded_crashes(trial)))

    assert deaths.total() >= len(SEEDS) * 5 / 3
    points = [f"{side} {what}" for side in ("before", "after") for what in ("append", "finish", "node")]
    assert {(point, life) for point in points for life in ("running", "resuming")} - set(deaths) == set()
    assert {("before rewrite", "resuming"), ("after rewrite", "resuming")} <= set(deaths)


def test_a_run_that_is_killed_again_and_again_still_gets_there():
    trial = Trial(0, "store")

    deaths = survive(trial, [len(trial.points) // 15] * 40)

    assert 5 < len(deaths) < 40
