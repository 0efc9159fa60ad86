"""Look up names in PostgreSQL's catalog."""

import json
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from pgdense.errors import ParameterError, SourceError, StaleSnapshotError
from pgdense.postgres.session import Session, as_json, identifier, ignoring, literal

NAME_BYTES = 63
QUERY_ALIAS = "source"
INTEGER_BYTES = {"int2": 2, "int4": 4, "int8": 8}
NUMBERS = (*INTEGER_BYTES, "float4", "float8", "numeric")
_PLAIN_NAME = r'(?:[A-Za-z_][A-Za-z_0-9]*|"[^"]+")'


@dataclass(frozen=True)
class Column:
    name: str
    type: str = ""  # as it is declared
    base: str = ""  # the name of the type under any domains
    base_type: str = ""  # that type as it would be declared
    modifier: int = -1
    collation: str | None = None
    bytewise: bool = True  # whether its collation, if any, holds only identical strings equal
    equals: str = "="  # its type's operator, which need not be on the search path
    comment: str | None = None
    key_position: int | None = None
    is_generated: bool = False
    expression: str | None = None  # if it is computed from the relation's own columns

    @property
    def sql(self) -> str:
        return self.expression or identifier(self.name)

    @property
    def is_spatial(self) -> bool:
        return self.base in ("geometry", "geography")

    @property
    def is_array(self) -> bool:
        return self.base.startswith("_")


@dataclass(frozen=True)
class Relation:
    """A relation is in the catalog, unless it has a `query`."""

    name: str
    label: str  # its name as the caller would write it
    columns: tuple[Column, ...]
    query: str | None = None
    oid: int = 0
    schema: str = ""
    kind: str = "v"  # pg_class.relkind
    comment: str | None = None
    qualified_name: str = ""  # quoted only where it must be
    rows: float = -1  # as of the last ANALYZE or the like
    foreign_keys: list[str] = field(default_factory=list)  # those that refer to it
    lacks_replica_identity: bool = False  # whether, with no key, a publication may bar DELETE
    has_new_columns: bool = False  # which the transaction's snapshot is too old to list
    is_owned: bool = False  # by us, or by a role whose rights we have
    is_owned_outright: bool = False  # by the current role itself
    filters_rows: bool = False  # whether row security applies to us
    is_plain: bool = False  # whether it holds its own rows, all of them, for anyone who may SELECT

    @property
    def sql(self) -> str:
        """This can follow FROM."""
        return as_source(self.query) if self.query else identifier(self.schema, self.name)

    @property
    def only(self) -> str:
        """Return the table without those that inherit from it."""
        return f"ONLY {self.sql}"

    @property
    def primary_key(self) -> list[Column]:
        keyed = [column for column in self.columns if column.key_position is not None]
        return sorted(keyed, key=lambda column: column.key_position or 0)


_COLUMNS = """
WITH RECURSIVE pgdense_attributes AS ({}), pgdense_types AS (
    SELECT attnum, atttypid AS type, atttypmod AS modifier FROM pgdense_attributes
    UNION ALL
    SELECT attnum, typbasetype, typtypmod
    FROM pgdense_types JOIN pg_type t ON t.oid = type AND typtype = 'd'
)
SELECT attname AS name, format_type(atttypid, atttypmod) AS type, typname AS base,
       format_type(type, modifier) AS base_type, modifier,
       nullif(attcollation, 0)::regcollation::text AS collation,
       coalesce((SELECT collisdeterministic FROM pg_collation WHERE oid = attcollation), true)
           AS bytewise,
       format('OPERATOR(%s.=)', coalesce(
           (SELECT opcnamespace::regnamespace FROM pg_opclass
            WHERE opcintype = type AND opcdefault ORDER BY oid LIMIT 1), 'pg_catalog')) AS equals,
       col_description(attrelid, attnum) AS comment,
       (SELECT array_position(conkey, attnum) FROM pg_constraint
        WHERE conrelid = attrelid AND contype = 'p') AS key_position,
       attgenerated <> '' AS is_generated
FROM pgdense_types JOIN pg_type t ON t.oid = type AND typtype <> 'd'
JOIN pgdense_attributes USING (attnum)
ORDER BY attnum
"""
_OF_A_TABLE = _COLUMNS.format(
    "SELECT * FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped"
)
# A collation is no part of a result's description, but a row of NULLs has it too.
_OF_A_QUERY = _COLUMNS.format("""
SELECT 0::oid AS attrelid, '' AS attgenerated, given.*
FROM (SELECT) AS one_row LEFT JOIN ({query} LIMIT 0) AS nulls({aliases}) ON true,
     LATERAL (VALUES {values}) AS given(attnum, attname, atttypid, atttypmod, attcollation)
""")
_ATTRIBUTE = """
({0}::int2, {1}, {2}::oid, {3}, CASE WHEN (SELECT typcollation <> 0 FROM pg_type WHERE oid = {2})
    THEN coalesce(pg_collation_for(c{0}), '"default"')::regcollation::oid END)
"""

# to_regclass and has_column_privilege see past the transaction's snapshot, and the tables do not.
_RELATIONS = f"""
SELECT given, c.oid::int8, n.nspname AS schema, c.relname AS name, c.relkind AS kind,
       obj_description(c.oid, 'pg_class') AS comment, c.oid::regclass::text AS label,
       reltuples AS rows,
       quote_ident(n.nspname) || '.' || quote_ident(c.relname) AS qualified_name,
       ARRAY(SELECT format('foreign key %I of %s', conname, conrelid::regclass)
             FROM pg_constraint WHERE confrelid = c.oid ORDER BY 1) AS foreign_keys,
       relreplident = 'd' AND EXISTS (SELECT FROM pg_publication) AS lacks_replica_identity,
       (SELECT json_agg(each) FROM ({_OF_A_TABLE}) AS each) AS columns,
       has_column_privilege(c.oid, (relnatts + 1)::int2, 'SELECT') IS NOT NULL AS has_new_columns,
       pg_has_role(relowner, 'USAGE') AS is_owned, row_security_active(c.oid) AS filters_rows,
       pg_get_userbyid(relowner) = current_user AS is_owned_outright,
       relkind IN ('r', 'm') AND NOT relrowsecurity AND NOT relhassubclass AS is_plain
FROM json_array_elements_text($1::json) AS given CROSS JOIN to_regclass(given) AS found
LEFT JOIN pg_class c ON c.oid = found LEFT JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE found IS NOT NULL
"""


def name_parts(session: Session, text: str) -> list[str]:
    """Split a name as SQL would. Text that SQL refuses, such as `my table`, is one name."""
    if re.fullmatch(rf"{_PLAIN_NAME}(\.{_PLAIN_NAME})*", text):  # not worth a round trip
        parts = re.findall(_PLAIN_NAME, text)
        return [part[1:-1] if part.startswith('"') else part.lower() for part in parts]
    with ignoring(ParameterError.sqlstate), session.transaction():
        return json.loads(session.value("SELECT to_json(parse_ident($1))::text", text))
    return [text]


def table_name_parts(session: Session, text: str) -> list[str]:
    parts = name_parts(session, text)
    if len(parts) == 3 and parts[0] == session.value("SELECT current_database()::text"):
        return parts[1:]
    if len(parts) > 2:
        raise ParameterError(
            f"{text} has too many dots for a table's name",
            _mistaken_for_a_name(text)
            or 'Write table or schema.table, with "double quotes" round a name that has a dot.',
        )
    return parts


def ask_relations(session: Session, names: Sequence[str]) -> Callable[[], dict[str, Relation]]:
    """Ask for the relations that exist, by the quoted names given."""
    records = session.ask_records(_RELATIONS, as_json(names))

    def relations() -> Iterator[tuple[str, Relation]]:
        for found in records():
            name = found.pop("given")
            if found["oid"] is None:
                raise StaleSnapshotError(name)
            columns = tuple(Column(**column) for column in found.pop("columns") or ())
            yield name, Relation(**found, columns=columns)

    return lambda: dict(relations())


def as_source(query: str) -> str:
    return f"({query}\n) AS {QUERY_ALIAS}"


def ask_columns(session: Session, query: str) -> Callable[[], tuple[Column, ...]]:
    """Ask for the columns of a SELECT, without running it or writing anything.

    Text that is valid both in parentheses and alone is one query, and one that changes no row.
    """
    *_, described = (
        session.parse(f"SELECT FROM ({query}) AS query LIMIT 0"),
        session.describe(f"{query} LIMIT 0"),
    )

    def columns() -> tuple[Column, ...]:
        if not (found := list(enumerate(described(), 1))):
            return ()
        aliases = ", ".join(f"c{n}" for n, _ in found)
        values = ", ".join(_ATTRIBUTE.format(n, literal(c[0]), *c[1:]) for n, c in found)
        records = session.records(_OF_A_QUERY.format(query=query, aliases=aliases, values=values))
        # Only the server's own interface tells a domain from its base type.
        return tuple(replace(Column(**each), type=each["base_type"]) for each in records)

    return columns


def find_relation(session: Session, parts: Sequence[str]) -> Relation | None:
    name = identifier(*parts)
    return ask_relations(session, [name])().get(name)


def same_key(key: Sequence[Column], left: Iterable[str], right: Iterable[str]) -> str:
    """Return a condition that two lists of expressions of a key's types are equal."""
    return " AND ".join(f"{a} {c.equals} {b}" for c, a, b in zip(key, left, right, strict=True))


def require_relation(session: Session, text: str) -> Relation:
    if relation := find_relation(session, table_name_parts(session, text)):
        return relation
    raise no_such_relation(session, text)


def no_such_relation(session: Session, text: str) -> SourceError:
    parts = table_name_parts(session, text)
    names = session.query(
        "SELECT lower(relname), c.oid::regclass::text FROM pg_class c"
        " WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND has_table_privilege(c.oid, 'SELECT')"
        " AND relnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)"
    )
    close = get_close_matches(parts[-1].lower(), {name for name, _ in names}, n=2, cutoff=0.75)
    guesses = [label for guess in close for name, label in names if name == guess][:3]
    database = session.value("SELECT current_database()::text")
    return SourceError(
        f"there is no table or view {text} in database {database}",
        _mistaken_for_a_name(text)
        or (guesses and f"Did you mean {' or '.join(guesses)}?")
        or "Check the name, and put its schema in front if that is not on the search path.",
        "42P01",
    )


def is_a_file(text: str) -> bool:
    return bool(re.search(r"\.(csv|tsv|txt|gz|gpkg|geojson|json|shp|zip)$", text, re.IGNORECASE))


def _mistaken_for_a_name(text: str) -> str | None:
    """Return a hint, if the text is a file or a query."""
    if is_a_file(text):
        return f"If it is a file, load it first: pgdense load {shlex.quote(text)} --table NAME"
    if re.match(r"\(*\s*(select|with)\s", text, re.IGNORECASE):
        return "A source is a name. Give SQL as query instead."
    return None


def require_column(session: Session, relation: Relation, role: str, text: str) -> Column:
    """Find the column by its exact name, else as SQL reads the name, else in any case."""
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
    """Find columns from a list of names, or from one text with commas between them."""
    if isinstance(names, str):
        is_one = any(column.name == names for column in relation.columns)
        names = [names] if is_one else re.findall(r'(?:"[^"]*"|[^,])+', names) or [names]
    columns = (require_column(session, relation, role, name.strip()) for name in names)
    return tuple(dict.fromkeys(columns))
