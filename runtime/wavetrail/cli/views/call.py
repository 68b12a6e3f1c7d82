"""A call in a terminal: whole for `show --call`, and in a few lines among its step's calls."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from wavetrail.agents.messages import Message
from wavetrail.cli.views.changes import marked_lines
from wavetrail.cli.views.messages import ROLE_STYLES, Passage, argument_lines, passages, value_passages
from wavetrail.cli.views.terminal import Terminal, left_out, styled
from wavetrail.insight.call_details import (
    CallView,
    call_cost,
    call_outline,
    cut_off,
    prompt_speakers,
    tool_fields,
    tool_name,
)
from wavetrail.insight.calls import Call
from wavetrail.insight.text import count, dotted, duration, long, message_line, safe, short
from wavetrail.insight.usage_text import tokens_text
from wavetrail.insight.word_diff import revision

_MOST_CALLS = 20
_MOST_LINES = 6
_MARKS = {"added": ("+", "green"), "rewritten": ("~", "yellow"), "dropped": ("-", "red")}


def call_facts(call: Call, *, briefly: bool = False) -> list[str]:
    """How long a call took, and for a model, what it used and why its reply is not whole, if it is not."""
    took = duration(call.end_ns - call.start_ns)
    if call.kind != "model":
        return [took]
    tokens = "" if briefly else tokens_text(call.usage)
    return [call.name if briefly else "", cut_off(call) or "", took, tokens and f"tokens {tokens}", call_cost(call)]


def print_step_calls(terminal: Terminal, calls: Sequence[Call], *, full: bool) -> None:
    """Prints a step's calls with their numbers, arguments and results. A failed call is never folded."""
    if calls:
        terminal.heading("Calls")
    shown = [call for at, call in enumerate(calls) if full or at < _MOST_CALLS or call.error]
    is_mixed = len({call.visit for call in calls}) > 1
    for call in shown:
        step = f"#{call.visit.name}" if is_mixed and call.visit else ""
        facts = dotted(step, _inside(call), *call_facts(call))
        name = styled(f"✗ {call.name}", "bold red") if call.error else styled(call.name, "bold")
        terminal.paragraph(styled(f"  call {call.number}  ", "dim"), name, styled(f"  {facts}", "dim"))
        room = terminal.room(" " * 15)
        contents = _contents(call, room)
        if not full and "arguments" in contents and argument_lines(call.arguments, room).count("\n") > _MOST_LINES:
            contents["arguments"] = [(short(call.arguments, room * _MOST_LINES * 3 // 4), "")]  # More fits this way.
        for label, said in contents.items():
            terminal.block(" " * 15, said, label=f"    {label}", most_lines=None if full else _MOST_LINES)
    if hidden := len(calls) - len(shown):
        terminal.line("  ", left_out(count(hidden, "more call")))


def _inside(call: Call) -> str:
    return f"inside call {call.inside.number}" if call.inside else ""


def _contents(call: Call, room: int) -> dict[str, Iterable[Passage]]:
    """The labelled parts of a call that are on record. A prompt is given only by its size."""
    contents: dict[str, Iterable[Passage]] = {}
    if call.message_numbers:
        size = dotted(count(len(call.message_numbers), "message"), count(len(call.tools), "tool") * bool(call.tools))
        contents["prompt"] = [(f"{size} (--call {call.number} shows them)", "dim")]
    if call.reply:
        contents["reply"] = passages(call.reply, room)
    if call.kind != "model" and call.arguments is not None:
        contents["arguments" if call.kind == "tool" else "query"] = [(argument_lines(call.arguments, room), "")]
    if call.span["result"] is not None:
        contents["result" if call.kind == "tool" else "documents"] = value_passages(call.result, room)
    if call.error:
        contents["error"] = [(safe(call.error, lines=True), "red")]
    return contents


def print_call(terminal: Terminal, view: CallView) -> None:
    """Prints one call whole. What came back is last, because that is what stays on the screen."""
    call = view.call
    place = f"in {' / '.join(call.visit.nodes)} #{call.visit.name}" if call.visit else ""
    facts = dotted(
        f"{call.kind} call {call.number}",
        place,
        duration(call.end_ns - call.start_ns),
        f"asked for by call {call.asked_by.number}" if call.asked_by else "",
        _inside(call),
    )
    terminal.paragraph("", styled(call.name, "bold red" if call.error else "bold"), styled(f"  {facts}", "dim"))
    if call.kind == "model":
        _print_tools(terminal, call)
        _print_prompt(terminal, view)
        _print_changes(terminal, view)
    contents = _contents(call, terminal.room("  "))
    contents.pop("prompt", None)
    for label, said in contents.items():
        terminal.heading(label.title(), "red" if label == "error" else "")
        terminal.block("  ", said)
    if call.kind != "model" and not contents:
        terminal.line()
        terminal.paragraph("", styled("Its arguments and its result are not on record.", "dim"))
    for title, calls in [("Led to", view.asked_for), ("Calls inside", view.inner)]:
        if calls:
            terminal.heading(title)
        for each in calls:
            print_call_line(terminal, each, "  ")
    if call.kind == "model":
        _print_usage(terminal, call)


def print_call_line(terminal: Terminal, call: Call, indent: str) -> None:
    lead = f"{indent}{'✗ ' if call.error else ''}call {call.number}  "
    style = "yellow" if call.error else ""
    terminal.line(styled(lead, style or "dim"), styled(call_outline(call, terminal.room(lead)), style))


def _print_tools(terminal: Terminal, call: Call) -> None:
    if tools := call.tools:
        terminal.heading(f"Tools ({len(tools):,})")
    for tool in tools:
        terminal.whole("  ", styled(tool_name(tool), "cyan"))
        fields, room = tool_fields(tool), terminal.room("    ")
        said = [(long(fields["description"], room), "")] if fields.get("description") else []
        rest = {name: part for name, part in fields.items() if name not in ("name", "description")}
        terminal.block("    ", [*said, *([(argument_lines(rest, room), "dim")] if rest else [])])


def _print_prompt(terminal: Terminal, view: CallView) -> None:
    messages = view.call.messages
    terminal.heading(f"Prompt ({count(len(messages), 'message')})" if messages else "Prompt")
    if not messages:
        why = "Not on record. The call's instrumentation did not report it, or `configure(prompts=False)` left it out."
        terminal.paragraph("  ", styled(why, "dim"))
    kinds = {change.position: change.kind for change in view.changes if change.kind != "dropped"}
    for position, (message, speaker) in enumerate(zip(messages, prompt_speakers(messages), strict=True)):
        mark = styled(*_MARKS[kinds[position]]) if position in kinds else " "
        terminal.line(
            mark, " ", styled(speaker, ROLE_STYLES.get(message.role, "bold")), styled(f"  [{position}]", "dim")
        )
        terminal.block("    ", passages(message, terminal.room("    ")))


def _print_changes(terminal: Terminal, view: CallView) -> None:
    """Prints how the prompt differs from the one before: a line for each message, and a rewritten one word by word."""
    if view.left_out:
        terminal.heading(f"Left out of the run's input ({count(len(view.left_out), 'message')})")
    for message in view.left_out:
        terminal.line("  ", styled(*_MARKS["dropped"]), " ", message_line(message, terminal.width))
    if (earlier := view.earlier) is None:
        return
    terminal.line()
    terminal.paragraph("", styled(f"Since call {earlier.number}", "bold"), styled(f"  {view.change_summary}", "dim"))
    for kind, position, was in view.changes:
        old = None if was is None else earlier.message(was)
        message = old if old and kind == "dropped" else view.call.message(position)
        place = f" was [{was}]  " if kind == "dropped" else f" [{position}]  "
        terminal.line("  ", styled(*_MARKS[kind]), styled(place, "dim"), message_line(message, terminal.width))
        if old and kind == "rewritten" and (edits := revision(_as_text(old), _as_text(message))):
            for line in marked_lines(edits, full=False):
                terminal.paragraph("      ", line)
    for change, names in view.tool_changes.items():
        for name in names:
            terminal.line("  ", styled(*_MARKS[change]), styled(" tool  ", "dim"), name)


def _as_text(message: Message) -> str:
    return "\n".join(text for text, _ in passages(message, 100))


def _print_usage(terminal: Terminal, call: Call) -> None:
    terminal.line()
    finish, cost = dotted(call.finish_reason, cut_off(call)), call_cost(call).removeprefix("cost ")
    facts = {"finish": finish, "tokens": tokens_text(call.usage) or "not reported", "cost": cost}
    for label, fact in facts.items():
        if fact:
            terminal.paragraph(styled(f"{label:<8}", "dim"), fact)
