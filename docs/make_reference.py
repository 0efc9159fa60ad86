"""Writes reference.md from the declared operations: python -m docs.make_reference"""

from collections.abc import Iterable
from pathlib import Path

from pgdense.cli import cli
from pgdense.parameters.operations import OPERATIONS, REQUIRED, Argument

PAGE = Path(__file__).with_name("reference.md")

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
Several columns go in one text with commas, or in a list in Python. `filter` is the only parameter
that is SQL; it runs with your rights. NULL or `None` stands for the default. In the shell,
every operation also takes `--db` and `--json`.

This page is made from the declarations by `python -m docs.make_reference`.
"""


def _row(argument: Argument) -> str:
    default = {REQUIRED: "required", None: ""}.get(argument.default, f"`{argument.default}`")
    choices = ", ".join(f"`{choice}`" for choice in argument.parameter.choices)
    meaning = argument.parameter.help + (f" One of {choices}." if choices else "")
    return f"| `{argument.name}` | {default} | {meaning} |"


def _table(arguments: Iterable[Argument]) -> list[str]:
    return ["| Parameter | Default | Meaning |", "|---|---|---|", *map(_row, arguments), ""]


def render() -> str:
    shared = [
        a for a in OPERATIONS["dbscan"].arguments if a.name not in ("eps", "min_points", "borders")
    ]
    lines = [INTRODUCTION, "## Shared parameters", "", *_table(shared)]
    for operation in OPERATIONS.values():
        lines += [f"## {operation.name}", "", operation.summary, ""]
        if own := [argument for argument in operation.arguments if argument not in shared]:
            lines += _table(own)
        if others := [f"`{a.name}`" for a in operation.arguments if a in shared]:
            lines += [f"Shared: {', '.join(others)}.", ""]
    lines += ["## Other commands", "", "| Command | Does | Options |", "|---|---|---|"]
    for name, command in cli.commands.items():
        if name not in OPERATIONS:
            options = [p.opts[0] for p in command.params] + list(getattr(command, "commands", ()))
            listed = ", ".join(f"`{option}`" for option in options)
            lines.append(f"| `pgdense {name}` | {command.get_short_help_str(120)} | {listed} |")
    return "\n".join([*lines, ""])


if __name__ == "__main__":
    PAGE.write_text(render())
