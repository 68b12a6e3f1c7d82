import ast

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wavetrail.insight.text import count, duration, failure, glance, listed, long, safe, short

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text().filter(lambda key: key != "$type"), inner),
    max_leaves=12,
)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ({"ok": True, "next": None}, '{"ok": True, "next": None}'),
        ({"$type": "tuple", "$value": [1]}, "(1,)"),
        ({"$type": "set", "$value": []}, "set()"),
        ({"$type": "frozenset", "$value": [1, 2]}, "frozenset({1, 2})"),
        ({"$type": "dict", "$value": [[1, "a"]]}, '{1: "a"}'),
        ({"$type": "decimal", "$value": "1.50"}, 'Decimal("1.50")'),
        ({"$type": "timedelta", "$value": [0, 90, 0]}, "timedelta(seconds=90)"),
        ({"$type": "fraction", "$value": [1, 3]}, "Fraction(1, 3)"),
        ({"$type": "float", "$value": "nan"}, "nan"),
        ({"$type": "enum", "$class": "app:Colour", "$value": "RED"}, "Colour.RED"),
        ({"$type": "object", "$class": "app:main.<locals>.Point", "x": 1, "y": 2}, "Point(x=1, y=2)"),
        ({"$type": "live", "$class": "httpx:Client"}, "<Client>"),
        ("你好 🌊", '"你好 🌊"'),
    ],
)
def test_a_value_reads_as_the_python_that_it_was(value, text):
    assert short(value) == text


@settings(derandomize=True, database=None)
@given(st.lists(json_values, max_size=3), st.integers(1, 90))
def test_long_text_loses_nothing_and_short_text_fits(value, width):
    assert ast.literal_eval(long(value, width)) == value
    assert len(short(value, width)) <= width


def test_a_wide_value_is_broken_only_where_it_has_to_be():
    assert long({"a": [1, 2], "b": "x" * 10}, 20) == '{\n  "a": [1, 2],\n  "b": "xxxxxxxxxx",\n}'


def test_what_is_cut_ends_in_an_ellipsis():
    assert short("x" * 100, 6) == '"xxxx…'
    assert short(list(range(100)), 10) == "[0, 1, 2,…"


def test_control_codes_are_spelled_out():
    assert safe("a\x1b[2J\r\n\x9b\u202e\ud800中") == r"a\x1b[2J\r\n\x9b\u202e\ud800中"
    assert safe("a\r\nb\x07", lines=True) == "a\nb\\x07"


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(85e-6, "85 µs"), (0.0042, "4.2 ms"), (0.9999, "1 s"), (1.25, "1.25 s"), (200, "3 min 20 s")],
)
def test_a_duration_has_the_unit_that_suits_it(seconds, text):
    assert duration(round(seconds * 1e9)) == text


def test_counts_and_names_read_as_english():
    assert (count(1, "lap"), count(1200, "lap")) == ("1 lap", "1,200 laps")
    assert [listed("abc"[:n]) for n in range(4)] == ["", "`a`", "`a` and `b`", "`a`, `b` and `c`"]
    assert listed("abcde", most=2) == "`a`, `b` and 3 more"


def test_a_failure_names_its_type_once():
    assert failure("KeyError", "'draft'") == "KeyError: 'draft'"
    assert failure("KeyError", "Node 'a' raised KeyError in wave 1") == "Node 'a' raised KeyError in wave 1"
    assert failure("Error", "after a KeyError\x1b") == "Error: after a KeyError\\x1b"


SEARCH = {"id": "c1", "type": "function", "function": {"name": "search", "arguments": '{"q": "tides"}'}}
AI_MESSAGE = {"$type": "object", "$class": "langchain_core.messages.ai:AIMessage", "type": "ai", "content": ""}


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ({"role": "user", "content": "When is\n\nhigh tide?\x1b"}, "user: When is high tide?\\x1b"),
        ({"role": "assistant", "content": None, "tool_calls": [SEARCH]}, 'assistant → search(q="tides")'),
        (
            {"role": "assistant", "content": "Looking.", "tool_calls": [SEARCH]},
            'assistant: Looking. → search(q="tides")',
        ),
        (AI_MESSAGE | {"tool_calls": [{"name": "now", "args": {}, "id": "c1"}]}, "assistant → now()"),
        (AI_MESSAGE, "assistant: (empty)"),
        ({"role": "tool", "tool_call_id": "c1", "content": "High tide is at 6"}, "tool: High tide is at 6"),
        ({"type": "tool", "status": "error", "content": "No such port"}, "tool (error): No such port"),
        ({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "6"}]}, "user: 6"),
        ({"role": "user", "content": [{"type": "image_url", "image_url": {"url": "a.png"}}]}, "user: [image]"),
        ({"type": "TextMessage", "source": "critic", "content": "Fine."}, "critic: Fine."),
        (
            {
                "type": "AssistantMessage",
                "source": "pilot",
                "content": [{"id": "c1", "name": "now", "arguments": "{}"}],
            },
            "pilot → now()",
        ),
        ({"history": [{"role": "user", "content": "Hi"}]}, '{"history": [user: Hi]}'),
        ({"role": "admin", "content": "Hi"}, '{"role": "admin", "content": "Hi"}'),
    ],
)
def test_a_message_on_one_line_says_who_said_what(value, text):
    assert short(value) == text


def test_a_long_remark_gives_way_to_the_call_that_follows_it():
    message = {"role": "assistant", "content": "Let me look that up for you. " * 9, "tool_calls": [SEARCH]}
    assert short(message, 50) == 'assistant: Let me look that u… → search(q="tides")'
    assert short(message, 32) == 'assistant → search(q="tides")'


def test_a_glance_at_a_history_shows_its_last_message():
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "tool_calls": [SEARCH]}]
    assert glance(history) == '2 messages, last assistant → search(q="tides")'


def test_the_whole_form_of_a_message_leaves_nothing_out():
    assert long({"role": "user", "content": "Hi", "id": 7}) == '{"role": "user", "content": "Hi", "id": 7}'
