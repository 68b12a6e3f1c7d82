"""The header of a run's page."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import dashboard
from tests.support.calls import model_call, user
from wavetrail import Graph, session

pytestmark = pytest.mark.usefixtures("spans")


def test_a_long_name_gives_way_to_the_id_and_the_facts(page, tmp_path):
    graph = Graph("agent-tools-pre_model_hook-post_model_hook").add_node("ask", lambda _: model_call([user("Hi")]))
    with session("long-name", user="al"):
        run = graph.run({}, store=tmp_path)
    page.set_viewport_size({"width": 1280, "height": 720})
    with dashboard(tmp_path) as served:
        page.goto(served.url)
        expect(page.locator(".head-id")).to_have_text(run.id, timeout=20_000)
        for part in (".head-id", ".head-facts"):
            assert page.locator(part).evaluate("part => part.scrollWidth <= part.clientWidth")
