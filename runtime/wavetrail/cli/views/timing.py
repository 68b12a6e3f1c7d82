"""Where a run's time and tokens went, in a terminal: a lane for each node, and then the longest waits."""

from __future__ import annotations

from rich.text import Text

from wavetrail.agents.usage import Usage
from wavetrail.cli.views.terminal import Terminal, joined, left_out, padded, status, styled
from wavetrail.insight.costs import Costs, node_title
from wavetrail.insight.run_view import RunView
from wavetrail.insight.text import count, duration
from wavetrail.insight.timing import NodeTime, Timing
from wavetrail.insight.usage_text import cost_text, usage_text

_MOST_NODES = 30
_MOST_WAITS = 5
_SHORTEST_WAIT_NS = 1_000_000
_MARKS = {
    "critical path": ("█", "blue"),
    "off the path": ("▒", "dim"),
    "barrier wait": ("─", "yellow"),
    "queue": ("·", "yellow"),
}


def print_timing(terminal: Terminal, view: RunView, *, full: bool) -> None:
    run, times = view.snapshot, view.timing
    terminal.line(styled(run.name, "bold"), "  ", status(run.status), "  ", duration(times.duration))
    if not times.bars or not times.duration:
        terminal.line("No step of this run has a time on record.")
        return
    longest = sorted(times.nodes, key=lambda node: (-node.critical, -node.running))
    kept = {node.nodes for node in (longest if full else longest[:_MOST_NODES])}
    _print_nodes(terminal, times, view.costs, [node for node in times.nodes if node.nodes in kept])
    if hidden := len(times.nodes) - len(kept):
        terminal.line(left_out(count(hidden, "quicker node")))
    terminal.line()
    terminal.paragraph("", *(joined(styled(*mark), styled(f" {name}  ", "dim")) for name, mark in _MARKS.items()))
    _print_totals(terminal, view)
    _print_waits(terminal, times, full=full)


def _print_nodes(terminal: Terminal, times: Timing, costs: Costs, nodes: list[NodeTime]) -> None:
    used = [costs.by_node.get(node.nodes, Usage()) for node in nodes]
    columns = {
        "Steps": [f"{len(node.bars):,}" for node in nodes],
        "Time": [duration(node.running) for node in nodes],
        "Of run": [times.share(node.critical) if node.critical else "" for node in nodes],
        "Waited": [duration(node.waiting) if node.waiting >= _SHORTEST_WAIT_NS else "" for node in nodes],
        "Tokens": [
            f"{use.input_tokens:,} → {use.output_tokens:,}" if use.input_tokens or use.output_tokens else ""
            for use in used
        ],
        "Cost": [cost_text(use, short=True) for use in used],
    }
    filled = [[title, *cells] for title, cells in columns.items() if any(cells)]
    aligned = [[cell.rjust(max(map(len, column))) for cell in column] for column in filled]
    titles, *figures = ("  ".join(row) for row in zip(*aligned, strict=True))
    names = min(max(4, *(styled(node.title).cell_len for node in nodes)), terminal.width // 4)
    width = max(min(terminal.width - names - len(titles) - 4, 60), 0)
    terminal.heading(f"{'Node':<{names}}  {titles}")
    for node, row in zip(nodes, figures, strict=True):
        terminal.line(padded(styled(node.title), names), f"  {row}  ", _lane(node, times.duration, width))


def _lane(node: NodeTime, whole: int, width: int) -> Text:
    """Draws a node's lane. Running time is drawn over waits, and the critical path over both."""
    waits = [wait for bar in node.bars for wait in bar.waits if wait.length * width >= whole]
    stretches = [("barrier wait" if wait.blocker else "queue", wait.start, wait.end) for wait in waits]
    stretches += [("off the path", bar.start, bar.end) for bar in node.bars if not bar.critical]
    stretches += [("critical path", bar.start, bar.end) for bar in node.bars if bar.critical]
    cells: dict[int, str] = {}
    for name, start, end in stretches:
        first = min(round(start * width / whole), width - 1)
        cells |= dict.fromkeys(range(first, max(round(end * width / whole), first + 1)), name)
    return joined(*(styled(*_MARKS[cells[at]]) if at in cells else " " for at in range(width)))


def _print_totals(terminal: Terminal, view: RunView) -> None:
    times = view.timing
    parts = {"in nodes": sum(n.critical for n in times.nodes), "queued": times.queued, "between steps": times.between}
    spent = ", ".join(f"{duration(ns)} {where}" for where, ns in parts.items() if ns)
    terminal.line()
    terminal.paragraph(styled("Critical path  ", "bold"), spent)
    if used := usage_text(view.usage):
        terminal.paragraph(styled("Models         ", "bold"), used)
    timed = {node.nodes for node in times.nodes}
    for path, usage in view.costs.by_node.items():
        if path not in timed:
            terminal.paragraph(styled("  of which     ", "dim"), f"{node_title(path)}: {usage_text(usage)}")
    if slow := times.slow_branch():
        terminal.paragraph(styled("Slow branch    ", "bold"), slow[1])


def _print_waits(terminal: Terminal, times: Timing, *, full: bool) -> None:
    waits = [wait for bar in times.bars for wait in bar.waits if wait.length >= _SHORTEST_WAIT_NS]
    longest_first = sorted(waits, key=lambda wait: -wait.length)
    if longest_first:
        terminal.heading("Longest waits")
    shown: set[object] = set()
    for wait in longest_first:
        visit = wait.bar.visit
        where = f"for {wait.blocker.visit.step.node}" if wait.blocker else "in a queue"
        # The longest wait stands for all the items of a fan-out.
        key = (visit.parent, visit.step.node, visit.step.wave, where)
        if full or (key not in shown and len(shown) < _MOST_WAITS):
            shown.add(key)
            text = f"  {visit.step.node} waited {duration(wait.length)} {where}"
            terminal.line(text, styled(f"  #{visit.name}", "dim"))
