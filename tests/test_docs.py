"""Every `python` block in the docs runs, and prints any `text` block below it. Fragments are fenced as `py`."""

import re
from pathlib import Path

import pytest

from tests.support.servers import python

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
OUTPUT = re.compile(r"^```python\n(?:(?!```).)*```\n\n```text\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page):
    text, lines = page.read_text("utf-8"), []
    for block in BLOCK.finditer(text):
        # Each block keeps its line numbers, so that a traceback points into the page.
        lines += [""] * (text.count("\n", 0, block.start(2)) - len(lines))
        lines += [line.removeprefix(block[1]) for line in block[2].splitlines()]
    script = Path(f"example_{page.stem}.py")
    script.write_text("\n".join(lines), "utf-8")

    printed = python(f"import runpy; runpy.run_path({script.name!r}, run_name='__main__')", PYTHONUTF8=1).stdout

    for shown in OUTPUT.findall(text):
        assert shown in printed
