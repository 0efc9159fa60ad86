"""Writes reference.md from the declared operations: python -m docs.make_reference"""

from pathlib import Path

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
that is SQL; it runs with your rights. NULL or `None` stands for the default.

This page is made from the declarations by `python -m docs.make_reference`.
"""


def _row(argument: Argument) -> str:
    default = {REQUIRED: "required", None: ""}.get(argument.default, f"`{argument.default}`")
    choices = ", ".join(f"`{choice}`" for choice in argument.parameter.choices)
    meaning = argument.parameter.help + (f" One of {choices}." if choices else "")
    return f"| `{argument.name}` | {default} | {meaning} |"


def render() -> str:
    lines = [INTRODUCTION]
    for operation in OPERATIONS.values():
        lines += [f"## {operation.name}", "", operation.summary, ""]
        lines += ["| Parameter | Default | Meaning |", "|---|---|---|"]
        lines += [*map(_row, operation.arguments), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(render())
