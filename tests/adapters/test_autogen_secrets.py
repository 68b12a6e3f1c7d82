"""No planted secret is in a byte that leaves an AutoGen GraphFlow, nor in the spans that AutoGen itself makes."""

import asyncio
import json

from tests.support import planted
from tests.support.autogen_flows import Says, flow, searcher
from tests.support.planted import call_model, quoted, secret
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
    asyncio.run(instrument(team, tags=planted.state()).run(task=json.dumps([word, planted.state()])))


def test_no_secret_leaves_a_flow():
    planted.check(planted.ways_out(__file__, program))

    assert load("last").error.node == "send"
