import re

import pytest

from wavetrail.insight.mermaid import to_mermaid
from wavetrail.record.models import Edge, Node, Shape


def test_every_kind_of_node_and_edge_is_drawn():
    inner = Shape(nodes=[Node(name="fetch_all")], entries=["fetch_all"])
    shape = Shape(
        nodes=[Node(name="end", kind="subgraph", graph=inner), Node(name="pick", kind="router")],
        edges=[
            Edge(source="end", target="pick"),
            Edge(source="pick", target=None, kind="route", label="done"),
        ],
        entries=["end"],
    )
    assert [line.strip() for line in to_mermaid(shape).splitlines()] == [
        "flowchart TD",
        'nStart(["START"])',
        'subgraph n0["end"]',
        'n0_Start(["START"])',
        'n0_0["fetch_all"]',
        "n0_Start --> n0_0",
        "end",
        'n1{"pick"}',
        'nEnd(["END"])',
        "nStart --> n0",
        "n0 --> n1",
        'n1 -.->|"done"| nEnd',
    ]


@pytest.mark.parametrize("name", ['a"] --> b["', "<b>x</b>", "`**x**`", "%%{init: {}}%%", "#35;", "_x_", "写作|"])
def test_a_name_stays_text(name):
    _, line = to_mermaid(Shape(nodes=[Node(name=name)])).splitlines()
    label = re.fullmatch(r' *n0\["((?:[\w -]|#\d+;)*)"\]', line)[1]
    assert re.sub(r"#(\d+);", lambda match: chr(int(match[1])), label) == name
