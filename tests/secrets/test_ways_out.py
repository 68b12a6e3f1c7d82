"""No planted secret is in a byte that is stored, logged, printed, exported or sent, whatever ran the workflow."""

import asyncio
import os
from pathlib import Path

import pydantic
import pytest
from click.testing import CliRunner

import wavetrail
from tests.support import planted_secrets
from tests.support.planted_secrets import MARK, call_model, quoted, secret
from tests.support.receivers import over_http
from wavetrail import END, Graph, Retry, RunFailed, ask, current
from wavetrail.cli import main


def own_graph(word):
    """It fails, is resumed, pauses, is forked, and is answered and edited."""
    os.environ["ACME_API_KEY"] = secret("environment")
    refusals = [f"{quoted(word)} {secret('environment')}"] * 2

    def draft(state):
        call_model(word)
        Graph("nested").add_node("echo", lambda s: {"echo": s["text"]}).run({"text": quoted(word)})
        return {"note": f"{quoted(word)} {current().context['token']}", "uses": {secret("named"): 1}}

    def send(state):
        if refusals:
            raise ValueError(refusals.pop())

    def approve(state):
        return {"answer": ask({"text": quoted(word), "password": secret("question")})}

    graph = (
        Graph("own")
        .add_node("draft", draft)
        .add_node("inside", Graph().add_node("copy", lambda s: {"copy": s["note"]}))
        .add_router("choose", lambda s: s["api_key"], {secret("named"): "approve", f"EMP-{MARK}": END})
        .add_node("send", send, retry=Retry(attempts=2, backoff=0))
        .add_node("approve", approve)
        .add_edge("draft", "inside", cond=lambda s: s["note"] != "hush-named-4711")
        .add_edge("inside", "choose", cond=lambda s: s.get("password") != "hushed")
        .add_edge("inside", "send")
    )
    options = {"context": {"token": secret("context")}}
    state = planted_secrets.state() | {"wrapped": pydantic.SecretStr(secret("type"))}
    with pytest.raises(RunFailed):
        graph.run(state, tags={"by": quoted(word), "secret": secret("tag")}, **options)
    planted_secrets.copy_store()
    paused = graph.resume(wavetrail.runs(name="own")[0].id, **options)
    planted_secrets.copy_store()
    answers = {paused.questions[0].id: {"api_key": secret("answer"), "text": quoted(word)}}
    edit = {"db_password": secret("edit"), "remark": f"{secret('edit')} {secret('answer')}"}
    forked = graph.fork(paused.id, step=1, answers=answers, edit=edit)
    done = graph.resume(paused.id, answers=answers, edit=edit, **options)
    for run in (forked, done):
        assert (run["answer"]["api_key"], run["copy"]) == (secret("answer"), f"{quoted(word)} {secret('context')}")
    Path(f"{word}.done").touch()


def plain_python(word):
    @wavetrail.node
    def draft(state):
        call_model(word)
        state["note"] = quoted(word)

    @wavetrail.node
    def send(state, access_token):
        raise ValueError(f"{quoted(word)} {access_token} {secret('argument')}")

    @wavetrail.workflow(tags={"by": quoted(word)})
    def work(state, password):
        draft(state)
        send(state, secret("node"))

    work(planted_secrets.state(), secret("argument"))


def langgraph(word):
    from langchain_core.messages import HumanMessage
    from langchain_core.tools import tool
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command, interrupt

    from tests.support.langgraph import agent, builder

    @tool
    def search(q: str) -> str:
        """Look something up."""
        call_model(word)
        return f"{q} {secret('config')}"

    def research(state):
        reply = agent(quoted(word), tools=[search]).invoke({"messages": [HumanMessage(quoted(word))]})
        return state | {"messages": reply["messages"]}

    def approve(state):
        return state | {"answer": interrupt({"text": quoted(word), "password": secret("question")})}

    def send(state):
        raise ValueError(f"{quoted(word)} {state['answer']}")

    graph = builder("research>approve", dict, research=research, approve=approve).add_node(send)
    graph.add_conditional_edges("approve", lambda state: secret("named"), {secret("named"): "send"})
    app = wavetrail.instrument(graph.compile(InMemorySaver()), tags={"by": quoted(word)})
    config = {"configurable": {"thread_id": f"EMP-{MARK}", "api_key": secret("config")}}
    app.invoke(planted_secrets.state(), config)
    app.invoke(Command(resume={"password": secret("answer")}), config)


def real_client(word):
    """Secrets are in a prompt, a reply, a tool's arguments and its result, which spans are asked to carry."""
    from langchain_core.tools import tool

    from tests.support.chat import ChatServer, Reply
    from tests.support.clients import chat_model, instrumented

    @tool
    def login(password: str) -> dict:
        """Sign in."""
        return {"access_token": secret("result"), "note": f"{quoted(word)} {password}"}

    def ask_model(state):
        with ChatServer(Reply(quoted(word), [("login", {"password": secret("argument")})]), "Done.") as server:
            model, prompt = chat_model(server).bind_tools([login]), [("system", f"api_key={secret('prompt')} {word}")]
            reply = model.invoke(prompt)
            model.invoke([*prompt, reply, login.invoke(reply.tool_calls[0])])
        planted_secrets.copy_store()
        raise ValueError(quoted(word))

    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"
    with instrumented("official"):
        wavetrail.workflow(lambda state: wavetrail.node(ask_model)(state))(planted_secrets.state())


def llamaindex(word):
    from workflows import Context, Workflow, step
    from workflows.events import StartEvent, StopEvent

    from tests.support.llamaindex_flows import Draft

    class Post(Workflow):
        @step
        async def draft(self, ctx: Context, ev: StartEvent) -> Draft:
            call_model(word)
            await ctx.store.set("login", {"password": secret("store"), "note": quoted(word)})
            return Draft(text=quoted(word))

        @step
        async def send(self, ev: Draft) -> StopEvent:
            raise ValueError(f"{ev.text} {secret('store')} {self.api_key}")

    async def run():
        post = Post()
        post.api_key = secret("attribute")
        await wavetrail.instrument(post, tags={"by": quoted(word)}).run(**planted_secrets.state())

    asyncio.run(run())


def test_no_secret_leaves_a_graph_that_fails_pauses_resumes_and_forks():
    ways = planted_secrets.ways_out(__file__, own_graph)

    assert len([*Path().glob("*.done")]) == 2
    planted_secrets.check(ways)
    assert {run.status for run in wavetrail.runs()} == {"completed"}
    assert [*Path(".wavetrail/secrets").glob("*.json")] == []
    run = wavetrail.runs(name="own")[-1]
    with over_http() as received:
        for how in (["-o", "run.html"], ["-o", "run.svg"], ["--otlp"]):
            endpoint = {"OTEL_EXPORTER_OTLP_ENDPOINT": received.url}
            assert CliRunner().invoke(main, ["export", run.id, *how], env=endpoint).exit_code == 0
    for exported in (Path("run.html").read_text("utf-8"), Path("run.svg").read_text("utf-8"), str(received.spans)):
        assert MARK not in exported
        assert "masked" in exported


@pytest.mark.parametrize("program", [plain_python, langgraph, llamaindex, real_client])
def test_no_secret_leaves_a_watched_workflow(program):
    planted_secrets.check(planted_secrets.ways_out(__file__, program))

    assert (wavetrail.load("last").status, wavetrail.load("last").error.type) == ("failed", "ValueError")
    assert [*Path(".wavetrail/secrets").glob("*.json")] == []
