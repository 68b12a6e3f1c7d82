"""Messages and calls in `show`, `show --step`, `show --conversation` and `show --call`."""

import json
import re
import shlex
from contextlib import suppress

import pytest
from opentelemetry import trace
from rich.cells import cell_len

from tests.support.calls import model_call, system, tool_call, tool_request, user
from tests.support.langgraph import agent as langgraph_agent
from tests.support.spans import collected
from wavetrail import Graph, RunFailed, configure, instrument
from wavetrail.examples.demo import demo_chat
from wavetrail.examples.support import SYSTEM_PROMPT
from wavetrail.insight.usage_text import dollars

HOSTILE = "[bold red]hi[/] \x1b[2J\x1b]0;title\x07 \u202e"


@pytest.fixture(autouse=True)
def _spans():
    with collected():
        yield


@pytest.fixture
def turn():
    """The demo's first turn. Call 3 is the tool call that fails, in step 3."""
    return demo_chat()[0]


def one_node(fn, name="one"):
    return Graph(name).add_node("only", fn)


def calling(*prompts, **options):
    """A run whose one step makes a model call for each prompt, and keeps nothing in its state."""
    return one_node(lambda _: [model_call(prompt, **options) for prompt in prompts] and None).run({})


def words(text):
    return " ".join(text.split())


def test_a_run_shows_its_turns_its_failed_call_and_whose_it_was(wavetrail, turn):
    output = words(wavetrail("show", turn.id).stdout)

    assert f"session {turn.session} user maya@example.com" in output
    assert f"{turn.usage.input_tokens:,} in ({turn.usage.cached_tokens:,} cached)" in output
    assert f"cost {dollars(turn.usage.cost)} for 5 model calls" in output
    assert "messages user: I ordered a tent" in output
    assert "agent #2 · call 2" in output
    assert 'assistant → track_parcel(tracking_number="FH-20417")' in output
    assert '✗ call 3 track_parcel(tracking_number="FH-20417"): LookupError' in output


@pytest.mark.parametrize("options", ["", "--full", "--step 2", "--conversation", "--call 2", "--brief"])
def test_a_langgraph_agent_is_never_shown_as_reprs(wavetrail, options):
    instrument(langgraph_agent("tides")).invoke({"messages": [("user", "When?")]})
    output = wavetrail("show", *options.split()).stdout

    assert 'search(q="tides")' in output
    assert "Message(" not in output


def test_an_unknown_cost_is_never_zero(wavetrail):
    calling([user("Hi")], model="home-made")
    for options in ([], ["--call", 0], ["--brief"], ["--conversation"], ["--step", 0]):
        output = words(wavetrail("show", *options).stdout)
        assert "cost unknown" in output
        assert "$" not in output


def test_calls_that_leave_nothing_in_the_state_get_a_line(wavetrail):
    calling(*[[user("Hi")]] * 6, reply="Hello there.")

    assert "call 3  gpt-4o, assistant: Hello there.\n        ⋯ 2 more calls" in wavetrail("show").stdout
    assert "call 5  gpt-4o" in wavetrail("show", "--full").stdout


def test_a_step_lists_its_calls_and_folds_a_long_result(wavetrail):
    def look(state):
        request = model_call([user("Go")], tool_request("read", "c1", path="a.txt"))
        tool_call(request, lambda path: "\n".join(f"line {number}" for number in range(50)))

    outer = Graph("outer").add_node("inner", one_node(look))
    outer.run({})
    output = words(wavetrail("show", "--step", 0).stdout)

    assert "call 0 gpt-4o" in output
    assert "call 1 read" in output
    assert "arguments path: a.txt result line 0" in output
    assert "line 5 ⋯ 44 more lines" in output
    assert "line 49" in wavetrail("show", "--step", "0.0", "--full").stdout
    assert json.loads(wavetrail("show", "--step", 0, "--json").stdout)["calls"] == [0, 1]


def test_the_conversation_is_whole_and_leads_to_its_steps_and_calls(wavetrail, turn):
    output = wavetrail("show", turn.id, "--conversation").stdout
    titles = [line.split(" · gpt")[0] for line in output.splitlines() if line.startswith(("user", "assistant", "✗"))]

    assert titles[:3] == ["user  input", "assistant  #0 · call 0", "assistant  #2 · call 2"]
    assert titles[3].startswith("✗ tool track_parcel  #3 · call 3")
    assert output.count("Northway knows no parcel") == 1
    assert all(words(message.text) in words(output) for message in turn.conversation)

    entries = json.loads(wavetrail("show", turn.id, "--conversation", "--json").stdout)
    assert [entry["parts"] for entry in entries] == [message.parts for message in turn.conversation]
    [failed] = (entry for entry in entries if entry["failed"])
    assert (failed["tool"], failed["step"], failed["call"]) == ("track_parcel", "3", 3)


def test_a_sub_agent_is_indented(wavetrail):
    def delegate(question):
        return model_call([user(question)], "High at six.")["content"]

    def lead(state):
        tool_call(model_call([user("Plan my swim")], tool_request("expert", "c1", question="Tides?")), delegate)

    one_node(lead).run({})
    output = wavetrail("show", "--conversation").stdout

    assert "┌ expert\n  │ user  #0\n  │   Tides?\n" in output
    assert "\n  │   High at six.\n\ntool expert" in output
    assert "Calls inside\n  call 2" in wavetrail("show", "--call", 1).stdout


def test_a_model_call_that_failed_stands_where_it_happened(wavetrail):
    def ask_twice(state):
        attributes = {"gen_ai.request.model": "gpt-4o", "gen_ai.input.messages": json.dumps(state["messages"])}
        with pytest.raises(OSError), trace.get_tracer("client").start_as_current_span("chat", attributes=attributes):  # noqa: PT011
            raise OSError("429 Too Many Requests")
        model_call(state["messages"], "At last.")
        raise ValueError("and then this")

    with pytest.raises(RunFailed):
        one_node(ask_twice).run({"messages": [user("Hi")]})
    output = wavetrail("show", "--conversation").stdout

    places = [output.index(text) for text in ("  Hi", "✗ assistant", "429 Too Many", "At last.", "and then this")]
    assert places == sorted(places)


@pytest.mark.parametrize("option", ["--conversation", "--brief", "--call 0", "--step 0"])
def test_a_reply_that_was_cut_off_says_so_as_the_viewer_does(wavetrail, option):
    calling([user("When?")], reply="The tide is at", **{"gen_ai.response.finish_reasons": ["length"]})

    assert "Cut off at the token limit" in words(wavetrail("show", *option.split()).stdout)


@pytest.mark.parametrize("option", ["--conversation", "--call 0", "--step 0"])
@pytest.mark.parametrize("tokens", [{}, {"gen_ai.usage.input_tokens": 1000}], ids=["refused", "broke off"])
def test_a_failed_call_has_a_cost_only_if_it_was_billed(wavetrail, option, tokens):
    def ask(state):
        attributes = {"gen_ai.request.model": "own", **tokens}
        with suppress(OSError), trace.get_tracer("client").start_as_current_span("chat", attributes=attributes):
            raise OSError("The connection was lost")

    configure(prices={"own": {"input": 10, "output": 0}})
    one_node(ask).run({"messages": [user("Hi")]})
    lines = wavetrail("show", *option.split()).stdout.splitlines()
    about_the_call = words(" ".join(line for line in lines if "call 0" in line or line.startswith("cost")))

    assert re.findall(r"\$[\d.]+", about_the_call) == ["$0.01"] * len(tokens)


@pytest.mark.parametrize("options", ["--full", "--conversation", "--call 2", "--brief"])
def test_a_result_with_a_modality_of_its_own_is_not_taken_for_an_image(wavetrail, options):
    def look(state):
        request = model_call([user("Go")], tool_request("scans", "c1"))
        result = tool_call(request, lambda: "") | {"content": [{"type": "scan", "modality": "CT", "seen": "a cyst"}]}
        return {"messages": [request, result]}

    def look_again(state):
        model_call([user("Go"), *state["messages"]])

    one_node(look).add_node("again", look_again).add_edge("only", "again").run({})

    assert "a cyst" in wavetrail("show", *options.split()).stdout


def test_two_runs_of_a_sub_agent_in_a_row_are_told_apart(wavetrail):
    inner = one_node(lambda state: {"n": state["n"] + bool(model_call([user(f"Day {state['n']}?")], "At 6."))})
    Graph("g").add_node("ask", inner).add_edge("ask", "ask", cond=lambda state: state["n"] < 2).run({"n": 0})

    assert wavetrail("show", "--conversation").stdout.count("┌ ask") == 2


def test_a_run_with_no_messages_says_so(wavetrail):
    one_node(lambda _: {"x": 1}).run({})

    assert "no conversation" in wavetrail("show", "--conversation").stdout
    assert json.loads(wavetrail("show", "--conversation", "--json").stdout) == []
    assert "has no model call" in wavetrail("show", "--call", 0, code=1).stderr


def test_a_model_call_is_shown_whole(wavetrail, turn):
    output = words(wavetrail("show", turn.id, "--call", 4).stdout)

    assert words(SYSTEM_PROMPT) in output
    assert "Tools (5) list_orders List the customer's orders" in output
    assert "+ tool track_parcel [5] Error: Northway" in output
    assert "Since call 2 2 messages added" in output
    assert "Reply That was the order's id" in output
    assert "Led to call 5 get_order" in output
    assert "finish tool_calls tokens" in output
    assert output.endswith(f"cost {dollars(turn.calls[4].usage.cost)}")


def test_a_tool_call_is_shown_whole(wavetrail, turn):
    output = words(wavetrail("show", turn.id, "--call", 5).stdout)
    assert "asked for by call 4 Arguments order_id: FH-20417" in output
    assert output.endswith(f"Result {turn.calls[5].result}")

    call = json.loads(wavetrail("show", turn.id, "--call", 3, "--json").stdout)
    assert (call["arguments"], call["asked_by"], call["error"][:11]) == (
        {"tracking_number": "FH-20417"},
        2,
        "LookupError",
    )


def test_what_changed_since_the_call_before_is_marked(wavetrail):
    rules = "You are a careful guide to the tides of Brittany. Today is {}."

    def chat(state):
        model_call([system(rules.format("Monday")), user("First?"), user("Kept")], tools=[{"name": "old"}])
        model_call([system(rules.format("Tuesday")), user("Kept"), user("Anything new")], tools=[{"name": "new"}])

    one_node(chat).run({})
    output = words(wavetrail("show", "--call", 1).stdout)
    call = json.loads(wavetrail("show", "--call", 1, "--json").stdout)

    assert "1 message rewritten, 1 message dropped, 1 message added, 1 tool added, 1 tool dropped" in output
    assert "[-Monday" in output
    assert "- was [1] user: First?" in output
    assert [(change["kind"], change["position"]) for change in call["changes"]] == [
        ("rewritten", 0),
        ("dropped", 1),
        ("added", 2),
    ]
    assert (call["earlier_call"], call["changes"][1]["was"]["parts"][0]["content"]) == (0, "First?")


def test_a_prompt_that_was_not_recorded_says_so(wavetrail):
    configure(prompts=False)
    calling([user("Hi")])
    assert "Not on record" in wavetrail("show", "--call", 0).stdout


@pytest.mark.parametrize("number", [9, -1])
def test_a_call_that_is_not_there_is_refused(wavetrail, turn, number):
    error = wavetrail("show", turn.id, "--call", number, code=1).stderr
    assert f"There is no call {number}. The run has 9 calls, numbered from 0." in error


@pytest.mark.parametrize(
    "options", ["--call 0 --step 0", "--conversation --brief", "--call 0 --time", "--brief --full", "--field x --brief"]
)
def test_options_that_clash_are_both_named(wavetrail, options):
    error = wavetrail("show", *options.split(), code=2).stderr
    assert "not both" in error
    assert all(word in error for word in options.split() if word.startswith("--"))


@pytest.mark.parametrize(
    "command",
    [
        "list",
        "show",
        "show --full",
        "show --step 0",
        "show --conversation",
        "show --call 0",
        "show --call 1",
        "show --brief",
    ],
)
def test_what_people_and_models_wrote_stays_text(wavetrail, command):
    def chat(state):
        request = tool_request(HOSTILE, "c1", HOSTILE, **{HOSTILE: HOSTILE})
        reply = model_call(state["messages"], request, model=HOSTILE, tools=[{"name": HOSTILE, HOSTILE: HOSTILE}])
        return {"messages": [reply, tool_call(reply, lambda **_: HOSTILE)]}

    one_node(chat).run({"messages": [user(HOSTILE)]})
    output = wavetrail(*shlex.split(command)).stdout

    assert r"[bold red]hi[/] \x1b[2J" in output
    assert not {"\x1b", "\x07", "\u202e"} & set(output)


@pytest.mark.parametrize("text", ["潮の満ち引き" * 200, "word " * 400, "x" * 1000, "        indented " * 60])
def test_long_lines_are_wrapped_with_nothing_lost(wavetrail, text):
    calling([user(text)])
    output = wavetrail("show", "--conversation").stdout

    assert max(map(cell_len, output.splitlines())) <= 120
    assert "".join(text.split()) in "".join(output.split())


def test_images_reasoning_and_unknown_parts_are_shown(wavetrail):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 4000}}
    reply = {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hmm."}, {"type": "hologram", "n": 3}]}
    calling([{"role": "user", "content": [image]}], reply=reply)
    output = wavetrail("show", "--conversation").stdout

    assert "[image · image/png · 3,000 bytes]" in output
    assert '(reasoning) Hmm.\n  {"type": "hologram", "n": 3}' in output


@pytest.mark.parametrize(("kept", "left_out"), [(3, []), (1, ["One?", "Two?"]), (0, [])])
def test_a_first_call_lists_the_history_that_its_prompt_left_out(wavetrail, kept, left_out):
    history = [user("One?"), user("Two?"), user("Three?")]
    run = one_node(lambda _: model_call([system("Be brief."), *history[3 - kept :]]) and None).run({"said": history})

    call = json.loads(wavetrail("show", run.id, "--call", "0", "--json").stdout)
    assert [message["parts"][0]["content"] for message in call["left_out"]] == left_out
    assert ("- user: One? - user: Two?" in words(wavetrail("show", run.id, "--call", "0").stdout)) == bool(left_out)
