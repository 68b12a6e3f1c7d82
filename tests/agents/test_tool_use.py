from itertools import combinations
from xml.etree import ElementTree

import pytest

from tests.support.calls import model_call, tool_call, tool_request, user
from tests.support.tool_agents import chat_using, harbour_agent, replayed
from wavetrail import Graph
from wavetrail.insight.diagram import diagram
from wavetrail.insight.mermaid import run_to_mermaid
from wavetrail.insight.svg import to_svg


def tools_in(picture):
    nodes = (node for node in picture["nodes"] if "tools" in node)
    return {node["name"]: [f"{row['text']} {row['times']}" for row in node["tools"]["rows"]] for node in nodes}


def tools_of(run):
    return tools_in(diagram(run.snapshot))


def in_one_step(work, name="work", state=None):
    return Graph().add_node(name, work).run(state or {}, store="memory")


def test_a_langgraph_agents_tools_are_counted_once_though_calls_and_messages_both_tell_of_them():
    run = harbour_agent()
    assert tools_of(run) == {"tools": ["tides ×3 · 1 failed", "weather ×1"]}
    texts = [element.text for element in ElementTree.fromstring(to_svg(run.snapshot)).findall(".//{*}text")]
    assert {"tides", "×3 · 1 failed", "weather", "×1"} <= {*texts}
    assert '"tools<br>tides ×3 · 1 failed<br>weather ×1"' in run_to_mermaid(run.snapshot)


def test_messages_alone_tell_of_tools_but_not_those_of_an_earlier_run():
    run = replayed(chat_using(["earlier", "search", "fetch", "fetch"]), given=3)
    assert (run.calls, tools_of(run)) == ([], {"tools": ["fetch ×2", "search ×1"]})


def test_anthropics_results_are_counted_and_a_request_with_no_answer_is_not():
    asked = [{"type": "tool_use", "id": name, "name": name, "input": {}} for name in ("good", "bad", "unanswered")]
    answers = [
        {"type": "tool_result", "tool_use_id": n, "content": "", "is_error": n == "bad"} for n in ("good", "bad")
    ]
    messages = [{"role": "assistant", "content": asked}, {"role": "user", "content": answers}]
    assert tools_of(in_one_step(lambda s: {"messages": messages})) == {"work": ["bad ×1 · 1 failed", "good ×1"]}


def test_results_that_were_only_in_a_prompt_did_not_run_here(spans):
    assert tools_of(in_one_step(lambda s: {"reply": model_call([*chat_using(["old"]), user("And now?")])})) == {}


def test_a_node_that_is_its_tool_does_not_list_itself(spans):
    def work(state):
        tool_call(tool_request("search", "c1"), lambda: "hit")

    assert (tools_of(in_one_step(work, "search")), tools_of(in_one_step(work))) == ({}, {"work": ["search ×1"]})


def test_a_folded_subgraph_lists_the_tools_inside_it():
    inner = Graph().add_node("act", lambda s: {"messages": chat_using(["search"])})
    [node] = (picture := diagram(in_one_step(inner, "agent").snapshot))["nodes"]
    assert (tools_in(picture), tools_in(node["inside"])) == ({"agent": ["search ×1"]}, {"act": ["search ×1"]})


@pytest.mark.parametrize("many", [1, 8, 9, 17, 30, 45])
def test_the_rows_fit_their_box_and_account_for_every_call(many):
    run = in_one_step(lambda s: {"messages": chat_using([f"{'工具' * (at % 9)}tool_{at}" for at in range(many)])})
    [node] = diagram(run.snapshot)["nodes"]
    table, boxes = node["tools"], [row["box"] for row in node["tools"]["rows"]]
    assert (len(boxes), sum(int(row["times"][1:]) for row in table["rows"])) == (min(many, 30), many)
    assert all(b["x"] + b["width"] < table["width"] <= node["box"]["width"] < 640 for b in boxes)
    assert all(b["y"] + b["height"] < table["height"] < node["box"]["height"] < 240 for b in boxes)
    assert all(a["x"] + a["width"] < b["x"] or a["y"] + a["height"] <= b["y"] for a, b in combinations(boxes, 2))


def test_a_tools_name_stays_text():
    snapshot = replayed(chat_using(['"]<b>`x`\n</text>'])).snapshot
    texts = [element.text for element in ElementTree.fromstring(to_svg(snapshot)).findall(".//{*}text")]
    assert '"]<b>`x`\\n</text>' in texts
    assert '"tools<br>#34;#93;#60;b#62;#96;x#96;#92;n#60;#47;text#62; ×1"' in run_to_mermaid(snapshot)
