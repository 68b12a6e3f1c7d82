"""The manual is true: its examples run, its links lead somewhere, and its reference is what the code has.

Every `python` block runs, and prints any `text` block below it. A `py` block is a fragment, or needs a framework or a
server, and then that one's tests run it.
"""

import ast
import dataclasses
import inspect
import re
from pathlib import Path
from typing import get_args

import pytest
from markdown_it import MarkdownIt

import wavetrail
from tests.support.servers import python
from wavetrail import Graph
from wavetrail.agents.conventions import FROM_CACHE
from wavetrail.cli import main
from wavetrail.engine.options import Options
from wavetrail.insight.findings.finding import Kind
from wavetrail.otel.attributes import WHOSE_RUN, particulars
from wavetrail.temporal import Temporal

ROOT = Path(__file__).parent.parent
MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "examples/README.md", *MANUAL]
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
OUTPUT = re.compile(r"^```python\n(?:(?!```).)*```\n\n```text\n(.*?)^```", re.MULTILINE | re.DOTALL)
MARKDOWN = MarkdownIt().enable("table")


def read(page):
    return (ROOT / "docs" / page).read_text("utf-8")


def short(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(read(page))], ids=short)
def test_a_pages_examples_run_in_order(page):
    text, lines = read(page), []
    for block in BLOCK.finditer(text):
        # Each block keeps its line numbers, so that a traceback points into the page.
        lines += [""] * (text.count("\n", 0, block.start(2)) - len(lines))
        lines += [line.removeprefix(block[1]) for line in block[2].splitlines()]
    script = Path(f"example_{page.stem}.py")
    script.write_text("\n".join(lines), "utf-8")

    printed = python(f"import runpy; runpy.run_path({script.name!r}, run_name='__main__')", PYTHONUTF8=1).stdout

    for shown in OUTPUT.findall(text):
        assert shown in printed


def links(page):
    parts = [part for token in MARKDOWN.parse(read(page)) for part in token.children or ()]
    targets = [part.attrGet("href") or part.attrGet("src") for part in parts]
    return [target for target in targets if target and "://" not in target]


def anchors(page):
    """As GitHub makes them from the headings."""
    tokens = MARKDOWN.parse(read(page))
    headings = [tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open"]
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=short)
def test_a_pages_links_and_anchors_resolve(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchors(target).count(anchor) == 1)

    assert [link for link in links(page) if not resolves(link)] == []


def test_the_readme_links_to_every_page():
    assert {short(page) for page in MANUAL} - {*links(ROOT / "README.md")} == set()


def rows(page, heading):
    """The cells of each row in the page's tables whose first column has that heading."""
    tables = re.findall(rf"^\| {re.escape(heading)} \|.*\n.*\n((?:\|.*\n)+)", read(page), re.MULTILINE)
    return [[cell.strip() for cell in row.split("|")[1:-1]] for table in tables for row in table.splitlines()]


def listed(page, heading):
    return {code for first, *_ in rows(page, heading) for code in re.findall(r"`(.+?)`", first)}


def members(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def call(name, fn):
    """As the reference writes it: with its defaults, and without annotations."""
    bare = [each.replace(annotation=each.empty) for each in inspect.signature(fn).parameters.values()]
    written = str(inspect.Signature(bare)).replace("'", '"').replace(repr(wavetrail.Unchanged()), "Unchanged()")
    return name + written


def test_the_reference_has_every_public_name_with_its_options_and_defaults():
    never_called = {"END", "Event", "Run", "GraphError", "RunFailed", "RunStopped", "WavetrailError"}
    expected = {call(name, getattr(wavetrail, name)) for name in {*wavetrail.__all__} - never_called} | never_called

    documented = listed("api.md", "Call") | listed("api.md", "Class")

    assert {entry for entry in documented if not entry.startswith(".")} == expected


@pytest.mark.parametrize(("heading", "make"), [("Call", Graph), ("On Temporal", Temporal)])
def test_the_reference_has_every_method(heading, make):
    made, documented = make(), set()
    for first, meaning in rows("api.md", heading):
        if method := re.fullmatch(r"`\.(\w+)(\(.*\))`", first):
            documented |= {name + method[2] for name in [method[1], *re.findall(r"`\.(\w+)`", meaning)]}

    public = members(made) - {"execute", "client"}  # The engine and the worker call these two on an executor.

    assert call(make.__name__, make) in listed("api.md", heading)
    assert documented == {call(name, getattr(made, name)) for name in public if callable(getattr(made, name))}


def test_the_reference_has_every_run_option_and_setting():
    options = {name.strip("`"): ast.literal_eval(default.strip("`")) for name, default, _ in rows("api.md", "Option")}

    assert options == dataclasses.asdict(Options())
    assert listed("api.md", "Setting") == {*inspect.signature(wavetrail.configure).parameters}


def test_the_reference_has_every_member_of_what_users_are_handed():
    def names(page, heading):
        return {code.partition("(")[0] for code in listed(page, heading) if "[" not in code}

    run = Graph().add_node("look", lambda s: {"members": members(wavetrail.current())}).run()

    assert names("api.md", "Member of `current()`") == run["members"]
    assert names("api.md", "Member of `Run`") == members(run)
    assert names("running.md", "Field") == {field.name for field in dataclasses.fields(wavetrail.Event)}
    assert names("findings.md", "Kind") == {*get_args(Kind)}


@pytest.mark.parametrize("name", [name for name, command in main.commands.items() if not command.hidden])
def test_the_reference_has_every_command_and_its_options(name):
    flags = [flag for option in main.commands[name].params for flag in option.opts if flag.startswith("--")]
    text = read("cli.md")

    assert name in {entry.split()[0] for entry in listed("cli.md", "Command")}
    assert [flag for flag in flags if not re.search(rf"{flag}(?![\w-])", text)] == []


def test_the_reference_has_every_attribute_that_spans_are_given():
    package = Path(wavetrail.__file__).parent
    writers = [
        package / "otel/attributes.py",
        package / "otel/call_content.py",
        package / "otel/exporter/truncation.py",
        *package.glob("adapters/**/*.py"),
    ]
    source = "".join(path.read_text("utf-8") for path in writers)
    unusual = dict.fromkeys(("queued_ns", "degraded", "ahead", "item"), 1) | {"preset": ["draft"]}

    written = {*re.findall(r'"((?:wavetrail\.(?!otel|stores)|gen_ai\.|error\.)[\w.]+)"', source)}
    written |= {f"wavetrail.{name}" for name in particulars(unusual, [{"kind": "route"}])} | {FROM_CACHE, *WHOSE_RUN}

    assert listed("spans-and-logs.md", "Attribute") == written
