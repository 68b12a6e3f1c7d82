"""Secrets in commands, files and errors that have no sign between the name and the value."""

import pytest

from tests.support.graphs import recorded_state


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("redis-cli -h cache -a <> ping", "plum"),
        ("machine example.com\n  login ada\n  password <>\n", "plum"),
        ("The password for admin is <>", "Summer2026!"),
        ("Incorrect API key provided: <>", "a8F3k2Lm9Qx7Zp1T"),
        ("API_KEY\t<>", "a8F3k2Lm9Qx7Zp1T"),
    ],
)
def test_the_secret_is_masked(template, secret):
    assert recorded_state({"text": template.replace("<>", secret)})["text"] == template.replace("<>", "[masked:1]")


@pytest.mark.parametrize(
    "text", ["The password for admin is incorrect.", "The key is customer-10234.", "redis-cli -h a"]
)
def test_ordinary_text_stays(text):
    assert recorded_state({"text": text})["text"] == text
