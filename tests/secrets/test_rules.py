"""`mask=` adds the user's own names, patterns and functions to the built-in rules."""

import re
from datetime import date
from pathlib import Path

import pytest

from tests.support.graphs import recorded_state
from wavetrail import Graph, ModelChoice, WavetrailError, ask, configure, load
from wavetrail.otel import provider


@pytest.fixture(autouse=True)
def no_global_provider(monkeypatch):
    monkeypatch.setattr(provider, "install", lambda: None)


def test_a_name_masks_its_values_at_any_depth_in_any_case_style_and_wherever_they_turn_up():
    configure(mask=["ssn", "密码"])
    state = {"note": "for 078-05-1120", "people": [{"customerSSN": "078-05-1120"}], "密码": "芝麻", "lessn": "kept"}

    assert recorded_state(state) == {
        "note": "for [masked:1]",
        "people": [{"customerSSN": "[masked:1]"}],
        "密码": "[masked:2]",
        "lessn": "kept",
    }


def test_a_name_is_known_inside_text():
    configure(mask="pin")

    assert recorded_state({"call": '{"card": {"pin": "0042"}, "spin": 3} ?pin=77&x=1'}) == {
        "call": '{"card": {"pin": "[masked:1]"}, "spin": 3} ?pin=[masked:2]&x=1'
    }


def test_numbers_and_dates_under_a_name_are_masked_and_come_back_on_resuming():
    configure(mask="patient")
    patient = {"number": 90210471, "weight": 71.25, "born": date(1987, 6, 5)}
    graph = Graph().add_node("ask", lambda s: {"ok": ask("Go?"), "same": s["patient"] == patient})

    paused = graph.run({"patient": patient})

    assert not re.search(r"90210471|71\.25|1987-06", paused.to_json().decode())
    assert load(paused.id).state["patient"].keys() == patient.keys()
    assert graph.resume(paused.id, answers={paused.questions[0].id: True})["same"] is True


def test_a_pattern_masks_each_match_however_short_also_in_keys():
    configure(mask=re.compile(r"(EMP|CON)-\d"))

    assert recorded_state({"text": "EMP-1 met CON-2", "by": {"EMP-1": 1}}) == {
        "text": "[masked:1] met [masked:2]",
        "by": {"[masked:1]": 1},
    }


def test_a_group_named_secret_is_masked_alone_and_then_everywhere():
    configure(mask=re.compile(r"account (?P<secret>\d+)"))

    assert recorded_state({"a": "(1234567)", "b": "account 1234567"}) == {
        "a": "([masked:1])",
        "b": "account [masked:1]",
    }


def test_a_function_gives_the_secret_parts():
    configure(mask=lambda text: [name for name in ("Ada", "Babbage") if name in text])

    assert recorded_state({"text": "Ada wrote to Babbage"}) == {"text": "[masked:1] wrote to [masked:2]"}


@pytest.mark.parametrize("fault", [lambda text: [1 / 0], lambda text: text.upper(), lambda text: ["absent"]])
def test_text_that_a_function_fails_on_is_masked_whole_with_one_warning(fault, caplog):
    configure(mask=lambda text: fault(text) if "odd" in text else None)

    assert recorded_state({"a": "odd one", "b": "odd two", "c": "fine"}) == {
        "a": "[masked:1]",
        "b": "[masked:2]",
        "c": "fine",
    }
    assert len(caplog.messages) == 1
    assert "odd" not in caplog.text


@pytest.mark.parametrize(
    "rule", [3, "", r"\d{4}", b"ssn", re.compile(b"x"), [None], lambda name, value: True, str.upper, str.isdigit]
)
def test_a_rule_that_could_not_work_is_refused_at_once(rule):
    with pytest.raises(WavetrailError, match="mask="):
        configure(mask=rule)


def test_rules_stay_until_they_are_replaced_and_never_turn_off_the_built_in_ones():
    state = {"ssn": "a", "password": "b"}
    configure(mask="ssn")
    configure(capture="keys")
    assert recorded_state(state) == {"ssn": "[masked:1]", "password": "[masked:2]"}
    configure(mask=[])
    assert recorded_state(state) == {"ssn": "a", "password": "[masked:1]"}


def test_the_environment_adds_names(monkeypatch):
    monkeypatch.setenv("WAVETRAIL_MASK", "ssn, home address")

    assert recorded_state({"ssn": "a", "homeAddress": "b"}) == {"ssn": "[masked:1]", "homeAddress": "[masked:2]"}


def test_a_model_that_chooses_a_route_is_not_shown_them():
    configure(mask="ssn")
    prompts = []
    choice = ModelChoice(lambda text: prompts.append(text) or "end")
    Graph().add_router("choose", choice, ["end"]).add_node("end", lambda s: None).run({"ssn": "078-05-1120"})

    assert prompts[0].startswith("The state:\n{}\n")


def test_a_field_whose_name_was_masked_is_never_given_to_a_node_under_its_mask():
    configure(mask=re.compile(r"EMP-\d"))
    graph = Graph().add_node("ask", lambda s: {"ok": ask("Go?"), "fields": sorted(s)})
    paused = graph.run({"EMP-1": 1})

    with pytest.raises(WavetrailError, match="name of a field"):
        graph.resume(paused.id, answers={paused.questions[0].id: True})
    assert "EMP-1" not in Path(f".wavetrail/runs/{paused.id}.json").read_text("utf-8")
