import pytest

from wavetrail import Graph, WavetrailError
from wavetrail.insight.input_parsing import read, read_all, spell


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("true", True),
        ("False", False),
        ("None", None),
        ("12", 12),
        ('"12"', "12"),
        ("01234", "01234"),
        ("NaN", "NaN"),
        ("yes, go on", "yes, go on"),
        ("", ""),
        ('{"a": [1]}', {"a": [1]}),
    ],
)
def test_a_value_is_json_or_else_text(text, value):
    assert (read("x", text), type(read("x", text))) == (value, type(value))


@pytest.mark.parametrize("text", ["{'a': 1}", "[1, 2", '"open'])
def test_broken_json_is_not_taken_for_text(text):
    with pytest.raises(WavetrailError, match="'x' begins like JSON"):
        read("x", text)


def test_a_name_is_given_once():
    with pytest.raises(WavetrailError, match="twice"):
        read_all([("x", "1"), ("x", "2")])


@pytest.mark.parametrize("value", ["two\nlines", "12", "True", "[draft]", "", "a\r\nb", 10**18 + 1, 1.0, [{"a": None}]])
def test_what_is_offered_for_editing_reads_back_as_it_was(value):
    assert repr(read("x", spell(value))) == repr(value)
    assert "\r" not in spell(value)


def test_a_mask_or_a_type_that_json_lacks_is_not_offered():
    state = {"api_key": "a secret that is long", "pair": [(1, 2)], "word": "tide"}
    recorded = Graph().add_node("a", lambda state: None).run(state).snapshot.state
    assert {name: spell(value) for name, value in recorded.items()} == {"api_key": None, "pair": None, "word": "tide"}
