"""No planted secret is in a byte that leaves a CrewAI Flow."""

from crewai.flow import Flow, listen, router, start

from tests.support import planted_secrets
from tests.support.planted_secrets import call_model, quoted, secret
from wavetrail import instrument, load


def program(word):
    class Post(Flow):
        @start()
        def draft(self):
            call_model(word)
            self.state["note"] = quoted(word)

        @router(draft)
        def choose(self):
            return secret("named")

        @listen(secret("named"))
        def send(self):
            raise ValueError(quoted(word))

    instrument(Post(), tags={"by": quoted(word)}).kickoff(planted_secrets.state())


def test_no_secret_leaves_a_flow():
    planted_secrets.check(planted_secrets.ways_out(__file__, program))

    assert load("last").error.node == "send"
