"""Looks up names in PostgreSQL's catalog."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from pgdense.db.session import Session, identifier
from pgdense.errors import DatabaseError, ParameterError, SourceError

NAME_BYTES = 63


class StaleSnapshotError(DatabaseError):
    def __init__(self, table: str) -> None:
        super().__init__(f"{table} has changed since this transaction began", "Run again.", "40001")


@dataclass(frozen=True)
class Column:
    name: str
    type: str  # as it is declared
    base: str  # the name of the type under any domains
    modifier: int
    collation: str | None
    bytewise: bool  # whether its collation, if any, holds only identical strings equal
    comment: str | None
    key_position: int | None

    @property
    def sql(self) -> str:
        return identifier(self.name)

    @property
    def is_array(self) -> bool:
        return self.base.startswith("_")


@dataclass(frozen=True)
class Relation:
    oid: int
    schema: str
    name: str
    kind: str  # pg_class.relkind
    comment: str | None
    label: str  # its name as the caller would write it
    columns: tuple[Column, ...]

    @property
    def sql(self) -> str:
        return identifier(self.schema, self.name)

    @property
    def primary_key(self) -> list[Column]:
        keyed = [column for column in self.columns if column.key_position is not None]
        return sorted(keyed, key=lambda column: column.key_position or 0)


_RELATION = """
SELECT c.oid::int8, n.nspname AS schema, c.relname AS name, c.relkind AS kind,
       obj_description(c.oid, 'pg_class') AS comment, c.oid::regclass::text AS label
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid = $1::oid
"""

_COLUMNS = """
WITH RECURSIVE typed AS (
    SELECT attnum, atttypid AS type, atttypmod AS modifier
    FROM pg_attribute WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT attnum, typbasetype, typtypmod
    FROM typed JOIN pg_type t ON t.oid = type AND typtype = 'd'
)
SELECT attname AS name, format_type(atttypid, atttypmod) AS type, typname AS base, modifier,
       nullif(attcollation, 0)::regcollation::text AS collation,
       coalesce((SELECT collisdeterministic FROM pg_collation WHERE oid = attcollation), true)
           AS bytewise,
       col_description(attrelid, attnum) AS comment,
       (SELECT array_position(conkey, attnum) FROM pg_constraint
        WHERE conrelid = attrelid AND contype = 'p') AS key_position
FROM typed JOIN pg_type t ON t.oid = type AND typtype <> 'd'
JOIN pg_attribute USING (attnum) WHERE attrelid = $1::oid
ORDER BY attnum
"""


def name_parts(session: Session, text: str) -> list[str]:
    """A name as SQL reads it. Text that SQL would refuse, such as `my table`, is one name as is."""
    try:
        with session.transaction():
            return json.loads(session.value("SELECT to_json(parse_ident($1))::text", text))
    except DatabaseError as error:
        if error.sqlstate != ParameterError.sqlstate:
            raise
        return [text]


def table_name_parts(session: Session, text: str) -> list[str]:
    parts = name_parts(session, text)
    if len(parts) > 2:
        raise ParameterError(
            f"{text} has too many dots for a table's name",
            'Write table or schema.table, with "double quotes" round a name that has a dot.',
        )
    return parts


def find_relation(session: Session, parts: Sequence[str]) -> Relation | None:
    oid = session.value("SELECT to_regclass($1)::oid::text", identifier(*parts))
    if oid is None:
        return None
    found = session.records(_RELATION, oid)
    if not found:  # to_regclass sees past the transaction's snapshot
        raise StaleSnapshotError(parts[-1])
    columns = tuple(Column(**column) for column in session.records(_COLUMNS, oid))
    return Relation(**found[0], columns=columns)


def require_relation(session: Session, text: str) -> Relation:
    parts = table_name_parts(session, text)
    if relation := find_relation(session, parts):
        return relation
    names = session.query(
        "SELECT lower(relname), c.oid::regclass::text FROM pg_class c"
        " WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND has_table_privilege(c.oid, 'SELECT')"
        " AND relnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)"
    )
    close = get_close_matches(parts[-1].lower(), {name for name, _ in names}, n=2, cutoff=0.75)
    guesses = [label for guess in close for name, label in names if name == guess][:3]
    database = session.value("SELECT current_database()::text")
    raise SourceError(
        f"there is no table or view {text} in database {database}",
        f"Did you mean {' or '.join(guesses)}?"
        if guesses
        else "Check the name, and put its schema in front if that is not on the search path.",
        "42P01",
    )


def require_column(session: Session, relation: Relation, role: str, text: str) -> Column:
    """The column spelled exactly so, else as SQL reads the name, else in any letter case."""
    by_name = {column.name: column for column in relation.columns}
    if text in by_name:
        return by_name[text]
    name = ".".join(name_parts(session, text))
    alike = [column for column in relation.columns if column.name.lower() == name.lower()]
    if name in by_name or len(alike) == 1:
        return by_name.get(name, alike[0])
    raise SourceError(
        f"{relation.label} has no column {text} to use as {role}",
        f"Its columns are {', '.join(by_name)}.",
        "42703",
    )


def require_columns(
    session: Session, relation: Relation, role: str, names: str | Sequence[str]
) -> tuple[Column, ...]:
    """Columns from a list of names, or from one text with commas between them."""
    if isinstance(names, str):
        is_one = any(column.name == names for column in relation.columns)
        names = [names] if is_one else re.findall(r'(?:"[^"]*"|[^,])+', names) or [names]
    columns = (require_column(session, relation, role, name.strip()) for name in names)
    return tuple(dict.fromkeys(columns))
