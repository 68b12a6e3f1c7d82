"""The programs in the docs print what the page says that they print."""

import re

import pytest

from tests.support.servers import ROOT, python


@pytest.mark.parametrize("page", ["README.md", "docs/findings.md"])
def test_a_program_prints_the_text_below_it(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    [(program, printed)] = re.findall(r"```python\n(.*?)```\n\n```text\n(.*?)```", text, re.DOTALL)

    assert python(program, PYTHONUTF8=1).stdout == printed
