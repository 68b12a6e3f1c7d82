"""What `wavetrail run` prints when the program has ended: its runs, their findings, and how to open them."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from wavetrail.agents.usage import Usage
from wavetrail.cli.views.demo import print_next_commands
from wavetrail.cli.views.run import print_finding
from wavetrail.cli.views.terminal import Terminal, padded, status, styled
from wavetrail.errors import RecordError
from wavetrail.insight.findings import Finding
from wavetrail.insight.text import count, took
from wavetrail.insight.usage_text import cost_phrase
from wavetrail.record.models import Summary
from wavetrail.run import from_json
from wavetrail.stores import open_store, shown

_READ = 200  # The most runs to read. A server may have made millions, and must still exit promptly.
_SHOWN = 10


class _Outcome(NamedTuple):
    run: Summary
    store: str
    findings: list[Finding]
    error: str | None

    @property
    def needs_attention(self) -> bool:
        return bool(self.findings) or self.run.status not in ("completed", "paused")


def print_launched(terminal: Terminal, noted: Sequence[tuple[str, str]], usual_store: str) -> None:
    """Prints the runs that the program made. `noted` has each run's id and store, oldest first."""
    terminal.line()
    if not noted:
        terminal.paragraph(
            "",
            "Wavetrail saw no workflow run. It watches LangGraph, LlamaIndex Workflows, CrewAI Flows, AutoGen "
            "GraphFlow, its own graphs, and functions marked with @wavetrail.workflow.",
        )
        return
    newest = noted[-_READ:]
    outcomes = [outcome for run_id, store in newest if (outcome := _read(run_id, store))]
    spent = cost_phrase(Usage.total(outcome.run.usage for outcome in outcomes)) if len(outcomes) > 1 else ""
    of = "in all" if len(outcomes) == len(noted) else f"for the {len(outcomes):,} that were read"
    terminal.line(
        styled(f"Wavetrail saw {count(len(noted), 'run')}", "bold"), styled(spent and f"  {spent} {of}", "dim")
    )
    ranked = sorted(outcomes, key=lambda outcome: outcome.needs_attention)[-_SHOWN:]
    told: set[tuple[str, str]] = set()
    for outcome in ranked:
        _print_outcome(terminal, outcome, told)
    rest = [outcome for outcome in outcomes if outcome not in ranked]
    needs_attention = sum(outcome.needs_attention for outcome in rest)
    remarks = {
        f"{len(rest):,} more, {needs_attention or 'none'} of them with a finding or cut short": len(rest),
        f"{len(newest) - len(outcomes):,} not kept: the store is off, in memory, or cannot be read": len(newest)
        - len(outcomes),
        f"{len(noted) - len(newest):,} earlier, not looked at": len(noted) - len(newest),
    }
    for remark in filter(remarks.get, remarks):
        terminal.line(styled(f"⋯ {remark}", "dim"))
    if ranked:
        telling = ranked[-1]
        where = [] if telling.store == usual_store else ["--store", shown(telling.store)]
        purposes = {("show", telling.run.id): "read it here", ("dashboard",): "replay it in the browser"}
        if len(noted) > len(ranked):
            purposes["list", "--finding", "any"] = "list the runs with findings"
        terminal.line()
        print_next_commands(
            terminal, {shlex.join(["wavetrail", *words, *where]): purposes[words] for words in purposes}
        )


def _read(run_id: str, store: str) -> _Outcome | None:
    try:
        run = from_json(open_store(store).read(run_id), f"Run {run_id}")
    except RecordError:
        return None
    return _Outcome(run.summary, store, run.findings, run.error.message if run.error else None)


def _print_outcome(terminal: Terminal, outcome: _Outcome, told: set[tuple[str, str]]) -> None:
    run = outcome.run
    size = ", ".join(filter(None, [count(run.step_count, "step"), took(run), cost_phrase(run.usage)]))
    terminal.line(run.id, "  ", padded(status(run.status), 13), styled(run.name, "bold"), styled(f"  {size}", "dim"))
    if run.preview:
        terminal.line("  ", styled("└ ", "dim"), run.preview)
    if outcome.error:
        terminal.line("  ", styled(outcome.error, "red"))
    for finding in outcome.findings:
        if (finding.kind, finding.what) in told:
            terminal.line("  ", styled(finding.kind, "yellow"), styled("  as above", "dim"))
        else:
            print_finding(terminal, finding)
        told.add((finding.kind, finding.what))
