"""Check the three parameters that are SQL: each must be just what it is meant to be, and no more.

Planning a statement also locks the tables that it reads. A line end follows the user's text
everywhere, which keeps a trailing -- comment to itself.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

from pgdense.errors import DatabaseError, ParameterError
from pgdense.postgres.catalog import QUERY_ALIAS, Column, Relation, as_source, ask_columns
from pgdense.postgres.session import Session

CLUSTER = "pgdense_cluster"  # what aggregates are grouped by, under a name that no source has


class Aggregates(NamedTuple):
    text: str
    columns: tuple[Column, ...]  # that it makes
    inputs: tuple[Column, ...]  # the source's columns that it may read
    statement: str  # one that reads all that it does

    def over(self, rows: str) -> str:
        """Return the query. `rows` follows FROM, and has the inputs and a CLUSTER."""
        return _grouped(self.text, rows)


def trimmed(query: str) -> str:
    """Return a query without its semicolon, and any plain comments after that."""
    return re.sub(r"""\s*;(;|\s|--[^'"$\n]*(?=\n|$))*$""", "", query)


def ask_query(session: Session, text: str) -> tuple[str, Callable[[], Relation]]:
    """Return a query in a form that can follow FROM, and ask for it to be checked."""
    query = f"SELECT * FROM {as_source(trimmed(text))}"
    session.parse(f"SELECT WHERE EXISTS ({trimmed(text)}\n) LIMIT 0")
    columns = ask_columns(session, query)

    def checked() -> Relation:
        with _refusing("query is not one valid SELECT", "Try it on its own first."):
            relation = Relation(QUERY_ALIAS, "the query", columns(), query)
        _check_names("query", relation.columns)
        return relation

    return as_source(query), checked


def ask_filter(session: Session, table: str, text: str | None) -> Callable[[Relation], str]:
    # Text that parses both inside CASE and inside parentheses closes neither, so it is one
    # expression.
    forms = ["true"] if text is None else [f"CASE WHEN {text}\nTHEN true END", f"({text}\n)"]
    *_, parsed = [session.parse(f"SELECT FROM {table} WHERE {each} LIMIT 0") for each in forms]

    def checked(relation: Relation) -> str:
        problem = f"filter is not a boolean expression on {relation.label}"
        hint = "Write only what would follow WHERE, such as year = 2025."
        with _refusing(problem, hint) if text else nullcontext():
            parsed()
        return forms[-1]

    return checked


def ask_aggregates(
    session: Session, table: str, text: str | None
) -> Callable[[Relation], Aggregates | None]:
    if text is None:
        return lambda relation: None
    statement = _grouped(text, f"(SELECT 0 AS {CLUSTER}) AS pgdense_rows, {table}")
    # A UNION cannot be ordered by an expression.
    columns = ask_columns(session, f"{statement} ORDER BY {CLUSTER} + 0")
    hint = "Write only what would follow SELECT, such as count(DISTINCT kind) AS kinds."

    def checked(relation: Relation) -> Aggregates:
        with _refusing(f"aggregates is not a list of aggregates over {relation.label}", hint):
            _, *made = columns()
        _check_names("aggregates", made)
        if re.match(r"(Result .*\n *-> *)?ProjectSet", session.plan(statement)):
            raise ParameterError("aggregates gives several rows for a cluster", hint)
        return Aggregates(text, tuple(made), _mentioned(relation, text), statement)

    return checked


def _grouped(text: str, rows: str) -> str:
    return f"SELECT {CLUSTER}, {text}\nFROM {rows} GROUP BY {CLUSTER}"


def _mentioned(relation: Relation, text: str) -> tuple[Column, ...]:
    """Return the columns that a text may refer to. This only keeps a copy of the rows narrow."""

    def occurs(name: str) -> bool:
        quoted = re.escape(name.replace('"', '""'))
        return re.search(rf"(?<!\w){quoted}(?!\w)", text, re.IGNORECASE) is not None

    return tuple(c for c in relation.columns if occurs(c.name) or occurs(relation.name))


def _check_names(parameter: str, columns: Sequence[Column]) -> None:
    for name, count in Counter(column.name for column in columns).items():
        if count > 1:
            raise ParameterError(
                f"{parameter} has {count} columns named {name}", "Give each its own name with AS."
            )


@contextmanager
def _refusing(problem: str, hint: str) -> Iterator[None]:
    try:
        yield
    except DatabaseError as error:
        if error.sqlstate == "42501" or not error.sqlstate.startswith(("42", "22", "0A", "08P")):
            raise
        raise ParameterError(f"{problem}: {error.message}", hint) from None
