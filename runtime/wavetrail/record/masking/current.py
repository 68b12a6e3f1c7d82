"""Reach the secrets of the step that is running, from code that the step calls."""

from __future__ import annotations

from typing import Any, Final

from opentelemetry import context

from wavetrail.record.masking.masker import Masker

STEP_KEY: Final = context.create_key("wavetrail-step")
"""OpenTelemetry's context has the running step's record under this key. That record has a `masker`."""


def masker_below_step(rules: tuple[Any, ...]) -> Masker:
    """A new masker, with numbers of its own, that also seeks the secrets of the running step's run, if there is one."""
    masker = Masker(rules)
    step: Any = context.get_value(STEP_KEY)
    if step is not None:
        masker.share(step.masker)
    return masker
