"""The options of the process: what `configure()` was given, and otherwise what the environment says."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

from wavetrail.errors import WavetrailError

MaskRule: TypeAlias = str | re.Pattern[str] | Callable[[str], Iterable[str] | None]


@dataclass(frozen=True, slots=True)
class Settings:
    store: str | Path | None = None
    otlp: str | bool | None = None
    service: str | None = None
    log: str | Path | None = None
    capture: str | None = None
    keep_days: float | None = None
    mask: tuple[MaskRule, ...] = ()
    prompts: bool = True
    prices: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.capture not in (None, "values", "keys"):
            raise WavetrailError(
                f"capture (or WAVETRAIL_CAPTURE) is {self.capture!r}. Use 'values' to send spans and logs "
                "the changed values, or 'keys' to send only their paths."
            )
        if type(self.prompts) is not bool:
            raise WavetrailError(f"prompts is {self.prompts!r}. Use True to record prompts and replies, or False.")
        if self.keep_days is not None and not (type(self.keep_days) in (int, float) and self.keep_days > 0):
            raise WavetrailError(
                f"keep_days is {self.keep_days!r}. Give a number of days above 0, or math.inf to keep every run."
            )


_configured = Settings()


def update(**options: Any) -> None:
    global _configured
    _configured = replace(_configured, **options)


def current() -> Settings:
    given, variable = _configured, os.environ.get
    return Settings(
        store=given.store or variable("WAVETRAIL_STORE") or None,
        otlp=given.otlp,
        service=given.service,
        log=given.log or variable("WAVETRAIL_LOG") or None,
        capture=given.capture or variable("WAVETRAIL_CAPTURE") or None,
        keep_days=given.keep_days,
        prompts=given.prompts,
        prices=given.prices,
        mask=(*given.mask, *re.findall(r"[^\s,][^,]*", names)) if (names := variable("WAVETRAIL_MASK")) else given.mask,
    )
