"""Keep count of what a trace lacks, and put it into words."""

from __future__ import annotations

from dataclasses import dataclass, field

_ONLY_SURE = "Findings that could depend on what is missing are left out."


@dataclass(slots=True)
class Gaps:
    no_run_span: bool = False
    lost_steps: int = 0
    damaged: bool = False
    keys_only: bool = False
    cut: dict[str, None] = field(default_factory=dict)
    mismatch: dict[str, None] = field(default_factory=dict)
    lost_calls: int = 0
    masked: int = 0

    @property
    def in_path(self) -> bool:
        return bool(self.no_run_span or self.lost_steps or self.damaged)

    def as_json(self) -> list[dict[str, str]]:
        messages = {
            "no_run_span": "The run's last span is not in the trace, so how it ended is not known, and steps may be "
            "missing. It crashed, is still going, or its span was lost.",
            "lost_steps": f"{_are(self.lost_steps, 'step')} missing, as spans were lost or not sampled. Fields that "
            "may have changed there are unknown until they are set again.",
            "damaged": "Parts of its graph, input or steps are missing, as attributes were dropped or cut short.",
            "keys_only": 'It was captured with capture="keys", so its values and the texts of its errors are unknown.',
            "cut": f"Values were cut to fit a span, and are unknown from there on, in {_some(self.cut)}.",
            "mismatch": f"The steps' diffs do not add up for {_some(self.mismatch)}, so values there are unknown.",
            "lost_calls": f"{_are(self.lost_calls, 'span')} missing inside steps, so tokens may be undercounted.",
            "masked": f"{_are(self.masked, 'secret')} masked.",
        }
        found = [{"kind": kind, "message": message} for kind, message in messages.items() if getattr(self, kind)]
        if unsure := [gap for gap in found if gap["kind"] not in ("lost_calls", "masked")]:
            unsure[-1]["message"] += f" {_ONLY_SURE}"
        return found


def _are(number: int, noun: str) -> str:
    return f"1 {noun} is" if number == 1 else f"{number:,} {noun}s are"


def _some(fields: dict[str, None]) -> str:
    more = f" and {len(fields) - 5:,} more" if len(fields) > 5 else ""
    return ", ".join(f"`{name[:60]}`" for name in [*fields][:5]) + more
