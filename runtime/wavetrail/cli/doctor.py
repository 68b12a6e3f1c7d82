"""`wavetrail doctor`: say where runs and spans go, try both, and name what is wrong."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

import click

from wavetrail import settings
from wavetrail.cli.options import chosen_store, store_option
from wavetrail.insight.text import count

if TYPE_CHECKING:
    from wavetrail.cli.checks import Section

_MARKS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "problem": ("✗", "red")}


@click.command()
@click.option("--otlp", metavar="URL", help="The endpoint, if your program gives it to configure(otlp=).")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@store_option
def doctor(otlp: str | None, as_json: bool) -> None:
    """Check the store and the export of spans.

    Run it in your program's folder, with its variables. A test span is sent only if an endpoint is configured.
    Exits with 1 if there is a problem.
    """
    from wavetrail.cli.checks import endpoint, store, variables

    if otlp:
        settings.update(otlp=otlp)
    report = {
        "store": store.examine(chosen_store()),
        "spans": endpoint.examine(by_option=bool(otlp)),
        "environment": variables.examine(),
    }
    seen = set()
    for section in reversed(report.values()):  # A wrong setting stops every check that reads the settings.
        section.checks = [check for check in section.checks if check.message not in seen]
        seen |= {check.message for check in section.checks}
    ok = not any(check.level == "problem" for section in report.values() for check in section.checks)
    if as_json:
        checks = [{"about": name, **check._asdict()} for name, section in report.items() for check in section.checks]
        facts = {name: section.facts for name, section in report.items()}
        click.echo(json.dumps({"ok": ok, **facts, "checks": checks}, indent=2))
    else:
        _show(report)
    click.get_current_context().exit(0 if ok else 1)


def _show(report: dict[str, Section]) -> None:
    from wavetrail.cli.views.terminal import Terminal, joined, sentence, styled

    store, spans, environment = (section.facts for section in report.values())
    sent = spans["endpoint"] and [
        spans["protocol"],
        spans["service"] and f"service {spans['service']}",
        spans["set_by"],
    ]
    headings = [
        (store["location"] or "unknown", [store["set_by"]]),
        (spans["endpoint"] or "not exported", sent or []),
        (", ".join(environment["variables"]) or "no OTEL_* or WAVETRAIL_* variable is set", []),
    ]
    terminal = Terminal()
    for (name, section), (subject, details) in zip(report.items(), headings, strict=True):
        terminal.whole(
            styled(f"{name.title()}  ", "bold"),
            subject,
            styled("".join(f" · {each}" for each in details if each), "dim"),
        )
        for check in section.checks:
            terminal.paragraph(joined("  ", styled(*_MARKS[check.level]), " "), sentence(check.message))
        terminal.line()
    levels = [check.level for section in report.values() for check in section.checks]
    found = [count(levels.count(level), level) for level in ("problem", "warning") if level in levels]
    terminal.line(f"Found {' and '.join(found) or 'no problems'}.")
