"""Writes the files that follow from the declarations: python -m docs.generate"""

import inspect
import math
import subprocess
import sys
import textwrap
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

import pgdense
from pgdense.cli import cli
from pgdense.registry import OPERATIONS
from pgdense.spec.declarations import REQUIRED, Argument, Declaration
from pgdense.spec.parameters import FEATURES, SHAPES

ROOT = Path(__file__).parents[1]

STUB_HEADER = """\
# This is made from the declarations by `python -m docs.generate`, for editors and type checkers.
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any
from numpy.typing import ArrayLike
from pgdense.postgres.connect import Database
"""

INTRODUCTION = """\
# Reference

Every operation has one name, and the same parameters, in SQL, Python and the shell:

| Interface | Spelling |
|---|---|
| SQL | `CALL pgdense.dbscan('crashes', output => 'hot', eps => '150 m', min_points => 10)` |
| Python | `pgdense.dbscan(db, "crashes", output="hot", eps="150 m", min_points=10)` |
| Shell | `pgdense dbscan crashes --output hot --eps 150m --min-points 10` |

Names of tables and columns are read as SQL reads them, so `Crashes` is `crashes` and `"Crashes"`
is not. A column is also found by its exact spelling, or in any letter case if that is unambiguous.
Several columns go in one text with commas, or in a list in Python. `query`, `filter` and
`aggregates` are the only parameters that are SQL; they run with your rights. NULL or `None` stands
for the default. In the shell, every operation also takes `--db` and `--json`, and every algorithm
[`--to` and `--table`](exporting.md).

This page is made from the declarations by `python -m docs.generate`.
"""


def _row(argument: Argument) -> str:
    default = {REQUIRED: "required", None: ""}.get(argument.default, f"`{argument.default}`")
    choices = ", ".join(f"`{choice}`" for choice in argument.parameter.choices)
    meaning = argument.parameter.help + (f" One of {choices}." if choices else "")
    return f"| `{argument.name}` | {default} | {meaning} |"


def _table(arguments: Iterable[Argument]) -> list[str]:
    return ["| Parameter | Default | Meaning |", "|---|---|---|", *map(_row, arguments), ""]


def _takes(algorithm: Declaration) -> str:
    def answer(is_so: bool) -> str:
        return "Yes" if is_so else "No"

    def unless_whole(is_so: bool) -> str:
        return f"Without `{algorithm.whole_if}`" if is_so and algorithm.whole_if else answer(is_so)

    only_arrays = FEATURES in algorithm.takes and not algorithm.has("features")
    cells = (
        f"`{algorithm.name}`",
        answer(algorithm.has("group_by")),
        answer(SHAPES in algorithm.takes),
        "On arrays" if only_arrays else answer(FEATURES in algorithm.takes),
        unless_whole(math.isfinite(algorithm.halo)),
        unless_whole(algorithm.can_assign),
        answer(bool(algorithm.recut)),
    )
    return f"| {' | '.join(cells)} |"


def reference() -> str:
    shared = [
        a for a in OPERATIONS["dbscan"].arguments if a.name not in ("eps", "min_points", "borders")
    ]
    lines = [
        INTRODUCTION,
        "## What each one takes",
        "",
        "All take ground distances and weights.",
        "",
    ]
    lines += [
        "| Algorithm | Groups | Lines and polygons | Features | [Blocks and Dask](large-tables.md)"
        " | [`assign`](refresh.md#assign) | `recut` |",
        "|---|---|---|---|---|---|---|",
        *(_takes(each) for each in OPERATIONS.values() if each.is_algorithm),
    ]
    lines += ["", "## Shared parameters", "", *_table(shared)]
    for operation in OPERATIONS.values():
        lines += [f"## {operation.name}", "", operation.summary, ""]
        if own := [argument for argument in operation.arguments if argument not in shared]:
            lines += _table(own)
        if others := [f"`{a.name}`" for a in operation.arguments if a in shared]:
            lines += [f"Shared: {', '.join(others)}.", ""]
    lines += ["## Other commands", "", "| Command | Does | Options |", "|---|---|---|"]
    for name, command in cli.commands.items():
        options = [p.opts[0] for p in command.params] + list(getattr(command, "commands", ()))
        listed = ", ".join(f"`{option}`" for option in options)
        lines.append(f"| `pgdense {name}` | {command.get_short_help_str(120)} | {listed} |")
    return "\n".join([*lines, ""])


def stub(module: ModuleType) -> str:
    imports, definitions = [STUB_HEADER], ["__version__: str"] if module is pgdense else []
    definitions.append(f"__all__ = {module.__all__!r}")
    for name in [*module.__all__, *(["open"] if module is pgdense else [])]:
        value = getattr(module, name)
        if name in OPERATIONS:
            text = textwrap.indent(f'"""{value.__doc__}\n"""', " " * 4)
            definitions.append(f"def {name}{inspect.signature(value)}:\n{text}\n")
        else:
            imports.append(
                f"from {getattr(value, '__module__', 'pgdense')} import {name} as {name}"
            )
    source = "\n".join([*imports, *definitions])
    for step in (["check", "--select=I,F401", "--fix"], ["format"]):
        command = [sys.executable, "-m", "ruff", *step, "--quiet", "--stdin-filename=stub.pyi"]
        source = subprocess.check_output(command, input=source, text=True, cwd=ROOT)
    return source


def generated() -> dict[Path, str]:
    return {
        ROOT / "docs/reference.md": reference(),
        ROOT / "pgdense/__init__.pyi": stub(pgdense),
        ROOT / "pgdense/arrays/__init__.pyi": stub(pgdense.arrays),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
