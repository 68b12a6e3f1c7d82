"""Links ES modules into one script when a page is made, so that users need no JavaScript tools.

A page opened from disk cannot import files, and an import map would need a policy that allows any `data:` script.
One script can be allowed by its hash alone. Each module becomes a function that returns its exports, so the linker
supports only `import { a, b } from "…"`, `export function` and `export const`, and no import cycles.
"""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

_PACKAGE = "wavetrail/viewer/"
"""The prefix with which a module outside this folder imports the viewer's. `tsconfig.json` has the same mapping."""

_IMPORT = re.compile(r'^import (\{\s*\w+(?:,\s*\w+)*,?\s*\}) from "([^"]+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export (?=(?:async )?(?:function\*?|const) (\w+))", re.MULTILINE)
_OTHER_SYNTAX = re.compile(r"^(?:import|export)\b.*", re.MULTILINE)


@cache
def link(entry: Path) -> str:
    """The module `entry`, preceded by every module that it imports. Its own exports stay exports."""
    variables: dict[Path, str] = {}
    definitions: list[str] = []

    def with_imports_resolved(path: Path, importers: tuple[Path, ...]) -> str:
        if path in importers:
            raise ValueError(f"{path} is in an import cycle, which cannot be linked.")

        def resolve(match: re.Match[str]) -> str:
            folder = Path(__file__).parent if match[2].startswith(_PACKAGE) else path.parent
            imported = (folder / match[2].removeprefix(_PACKAGE)).resolve()
            if imported not in variables:
                source = with_imports_resolved(imported, (*importers, path))
                variables[imported] = f"$module{len(variables)}"
                definitions.append(f"const {variables[imported]} = {_as_expression(source, imported)};")
            return f"const {match[1]} = {variables[imported]};"

        return _IMPORT.sub(resolve, path.read_text(encoding="utf-8"))

    main = with_imports_resolved(entry.resolve(), ())
    return "\n".join([*definitions, main])


def _as_expression(source: str, path: Path) -> str:
    body = _EXPORT.sub("", source)
    if other := _OTHER_SYNTAX.search(body):
        raise ValueError(f"{path} has `{other[0]}`. Only named imports and exported declarations can be linked.")
    return f"(() => {{\n{body}\nreturn {{ {', '.join(_EXPORT.findall(source))} }};\n}})()"
