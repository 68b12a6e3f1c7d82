"""No planted secret is in a byte that leaves an AutoGen GraphFlow, nor in the spans that AutoGen itself makes."""

import asyncio
import json

from tests.support import planted_secrets
from tests.support.autogen_flows import Says, flow, searcher
from tests.support.planted_secrets import call_model, quoted, secret
from wavetrail import instrument, load


def program(word):
    async def draft(token):
        call_model(word)
        return quoted(word)

    team = flow(
        [Says("draft", draft), searcher([quoted(word)], "search"), Says("send", ValueError(quoted(word)))],
        ("draft", "search", {"condition": secret("named")}),
        ("search", "send"),
    )
    asyncio.run(instrument(team, tags=planted_secrets.state()).run(task=json.dumps([word, planted_secrets.state()])))


def test_no_secret_leaves_a_flow():
    planted_secrets.check(planted_secrets.ways_out(__file__, program))

    assert load("last").error.node == "send"
