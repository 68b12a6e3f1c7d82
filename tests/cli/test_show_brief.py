"""`show --brief`: what it says, and that it fits whatever the run."""

import json
import operator
import shlex
from itertools import pairwise
from typing import get_args

import pytest

from tests.support.calls import model_call, tool_call, tool_request, user
from tests.support.spans import collected
from wavetrail import END, Graph, RunFailed, ask, session
from wavetrail.insight import brief as briefs
from wavetrail.insight.findings import Finding
from wavetrail.insight.findings.finding import Kind
from wavetrail.insight.run_view import RunView
from wavetrail.record.models import Error, Gap, Question


@pytest.fixture(autouse=True)
def _spans():
    with collected():
        yield


@pytest.fixture
def brief(wavetrail):
    """Gives the text and the JSON, and checks the size of each."""

    def read(*arguments):
        text, data = (wavetrail("show", *arguments, "--brief", *form).stdout_bytes for form in ([], ["--json"]))
        assert max(len(text), len(data)) < 8000
        return text.decode(), json.loads(data)

    return read


def chat_that_fails(laps, result="Nothing found."):
    """An agent that searches `laps` times, and then raises."""

    def model(state):
        if (lap := len(state["messages"]) // 2) == laps:
            raise ValueError(f"no more ideas {result}")
        return {"messages": [model_call(state["messages"][-2:], tool_request("search", f"c{lap}", page=lap))]}

    graph = (
        Graph("agent", reducers={"messages": operator.add})
        .add_node("model", model)
        .add_node("tools", lambda state: {"messages": [tool_call(state["messages"][-1], lambda page: result)]})
        .add_edge("model", "tools")
        .add_edge("tools", "model")
        .set_loop("model", max_laps=laps + 5)
    )
    with pytest.raises(RunFailed) as failure:
        graph.run({"messages": [user("Find my keys")]})
    return failure.value.run


def test_it_has_the_error_the_folded_path_and_the_turns_before_it(brief, wavetrail):
    chat_that_fails(40)
    text, data = brief()

    assert "Error (#80 model)" in text
    assert "no more ideas" in data["error"]["message"]
    assert "#0-80 loop of 41 laps, not finished: (model → tools) x40 → model [error]" in text
    assert "user: Find my keys\n  … " in text
    assert "assistant (#78, call 78): → search(page=39)" in text
    assert "page=3)" not in text
    assert (data["turns"]["total"], data["fault"]["step"]) == (81, "80")
    for options in data["more"].keys() - {"--field NAME"}:
        assert options in text
        assert wavetrail(*shlex.split(f"{data['command']} {options}")[1:]).stdout


def test_the_turns_are_those_around_a_failed_call_in_the_middle(brief):
    def search(state):
        for page in range(60):
            request = model_call([user("Go")], tool_request("search", f"c{page}", page=page))
            tool_call(request, lambda page: f"{1 / (page - 30):.2f}")

    Graph("g").add_node("search", search).run({})
    text, data = brief()

    assert "tool search (#0, call 61, FAILED): ZeroDivisionError" in text
    assert all(f"page={page})" in text for page in (29, 30, 31))
    assert "page=45)" not in text
    assert "--call 61" in data["more"]


def test_a_finding_comes_with_its_fix_and_the_state(brief):
    graph = Graph("stuck").add_node("a", lambda s: {"draft": "Same."}).add_edge("a", "a", cond=lambda s: s["draft"])
    [finding] = graph.set_loop("a").run({}).findings
    text, data = brief()

    assert f"{finding.what}\n    Fix: {finding.fix}" in text
    assert (data["fault"]["why"], data["state"]["shown"]) == ("finding", ['draft: "Same."'])


def test_the_path_shows_fan_outs_and_the_step_that_failed_inside_a_subgraph(brief):
    inner = Graph("inner").add_node("read", lambda s: None).add_node("sum", lambda s: 1 / 0).add_edge("read", "sum")
    graph = Graph("g").add_node("get", lambda s, item: item, each="items", into="got").add_node("digest", inner)
    with pytest.raises(RunFailed):
        graph.add_edge("get", "digest").run({"items": [1, 2, 3]})
    _, data = brief()

    assert [each["text"] for each in data["path"]] == ["get*3", "digest{read → sum [error]} [error]"]
    assert (data["fault"]["step"], data["fault"]["node"]) == ("3.1", "digest / sum")


def test_a_paused_run_has_its_question_and_a_file_is_named_in_the_command(brief, tmp_path):
    file = Graph("g").add_node("approve", lambda s: {"ok": ask("Refund $40?")}).run({}).save(tmp_path / "run.json")
    text, data = brief(file)

    assert "Refund $40?" in text
    assert shlex.split(data["command"]) == ["wavetrail", "show", str(file)]


@pytest.mark.parametrize("unit", ["x", "潮", "🌊", '"\\', "\x1b", "\n", "a\n"])
def test_huge_texts_fit_in_any_script(brief, unit):
    with session(unit * 5000, user=unit * 5000):
        chat_that_fails(12, result=unit * 50_000)
    text, _ = brief()

    assert "no more ideas" in text
    assert "search(page=11)" in text


def test_a_long_irregular_path_fits(brief):
    graph = Graph("walk").add_node("pick", lambda s: {"n": s["n"] + 1})
    for at in range(3):
        graph.add_node(name := f"{'路' * 40}{at}", lambda s: None).add_edge(name, "pick")
        graph.add_edge("pick", name, cond=lambda s, at=at: s["n"] < 500 and s["n"].bit_count() % 3 == at)
    graph.add_edge("pick", END, cond=lambda s: s["n"] >= 500).set_loop("pick", max_laps=600)
    graph.run({"n": 0}, max_waves=2000)

    assert "#0-998 loop of 500 laps" in brief()[0]


def test_a_long_chain_keeps_its_ends(brief):
    graph = Graph("chain").add_node("n0", lambda s: None)
    for at in range(1, 300):
        graph.add_node(f"n{at}", lambda s: None).add_edge(f"n{at - 1}", f"n{at}")
    graph.run({}, max_waves=400)
    text, _ = brief()

    assert all(part in text for part in ("#0 n0\n", "… left out", "#299 n299\n"))


@pytest.mark.parametrize("unit", ['"', "潮", "\n."])
def test_a_run_with_too_much_of_everything_fits_even_at_the_lowest_scale(monkeypatch, unit):
    huge = unit * 1000

    def talk(state):
        for at in range(8):
            request = model_call([user(huge), user(f"{at}{huge}")], tool_request(huge, f"c{at}", huge, key=huge))
            tool_call(request, lambda key: {}[key])
        return {f"{at}{huge}": huge + str(len(state)) for at in range(9)}

    names = [f"{at}{huge[:100]}".replace("\n", "_") for at in range(30)]
    graph = Graph("g").add_node(names[0], talk)
    for before, name in pairwise(names):
        graph.add_node(name, talk if name == names[15] else lambda s: None).add_edge(before, name)
    with session(huge, user=huge):
        snapshot = graph.run({f"given {at}{huge}": huge for at in range(9)}).snapshot
    more = {
        "name": huge,
        "error": Error(type=huge, message=huge, traceback=f"{huge}\n" * 50),
        "questions": [Question.model_construct(id=huge, question=huge)] * 50,
        "gaps": [Gap(kind="cut", message=huge)] * 50,
    }
    view = RunView(snapshot.model_copy(update=more))
    view.findings = [Finding(kind, huge, huge, 15) for kind in get_args(Kind) for _ in range(50)]

    written = briefs.brief(view, huge * 5)
    assert "50 barrier_wait" in written.text
    assert max(len(form.encode()) for form in written) < 7999

    monkeypatch.setattr(briefs, "_SCALES", briefs._SCALES[-1:])
    assert max(len(form.encode()) for form in briefs.brief(view, '"' * 600)) < 6000
