"""Create a table for the rows of a file, or put them in the place of a table's own."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

from pgdense.errors import DatabaseError, OutputError, ParameterError
from pgdense.geometry.crs import Crs
from pgdense.postgres.catalog import NAME_BYTES, Column, Relation, find_relation, table_name_parts
from pgdense.postgres.connect import ClientSession
from pgdense.postgres.locks import retry_on_lock
from pgdense.postgres.reading.choices import LABEL_MARK
from pgdense.postgres.reading.source import lookup_crs
from pgdense.postgres.results.grants import check_triggers
from pgdense.postgres.results.layout import MARK
from pgdense.postgres.row_numbers import Renumbering, integer_key, is_numbered, remember_highest
from pgdense.postgres.session import identifier

GEOMETRY = "geom"

# libpq keeps all that the server has not taken yet, until a COPY ends.
_BYTES_IN_A_COPY = 2**24
_UNIQUE_VIOLATION = "23505"

_PLACE = """
SELECT nspname::text, has_schema_privilege(oid, 'CREATE') FROM pg_namespace
WHERE nspname = coalesce(nullif($1, ''), current_schema())
"""
_USES = """
SELECT DISTINCT attname::text,
       coalesce('view ' || ev_class::regclass, pg_describe_object(classid, objid, 0)) AS user_name
FROM pg_depend JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
LEFT JOIN pg_rewrite r ON classid = 'pg_rewrite'::regclass AND r.oid = objid
WHERE refclassid = 'pg_class'::regclass AND refobjid = $1::regclass AND deptype = 'n'
  AND classid <> 'pg_constraint'::regclass
"""
_STRUCTURE = f"""
SELECT (SELECT conname::text FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p') AS key,
       EXISTS (
           SELECT FROM pg_index JOIN pg_class i ON i.oid = indexrelid
           JOIN pg_am m ON m.oid = i.relam
           JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[0])
           WHERE indrelid = c.oid AND amname = 'gist' AND attname = '{GEOMETRY}') AS is_indexed,
       EXISTS (SELECT FROM pg_inherits WHERE c.oid IN (inhrelid, inhparent)) AS inherits
FROM pg_class c WHERE c.oid = $1::regclass
"""


class Layout(NamedTuple):
    types: Mapping[str, str]  # of the columns before the geometry
    key: str
    geometry_type: str | None  # such as MultiPolygonZ; None allows any, in any dimensions
    srid: int
    is_numbered: bool  # whether the key, which then comes first, only counts the rows


class RepeatedKeyError(OutputError):
    """The rows do not suit the key that was tried."""


class Destination:
    """A destination is the table that a load is to fill. It lives within one transaction."""

    def __init__(self, session: ClientSession, text: str, replace: bool) -> None:
        *schemas, name = table_name_parts(session, text)
        if len(name.encode()) > NAME_BYTES:
            raise ParameterError(f"table {name} is too long", f"Use at most {NAME_BYTES} bytes.")
        if not (postgis := session.facts.postgis):
            raise DatabaseError("this database has no PostGIS", "Run CREATE EXTENSION postgis.")
        found = session.query(_PLACE, "".join(schemas))
        if not (found and found[0][1]):
            problem = "you may not create tables in" if found else "there is no"
            raise OutputError(
                f"{problem} schema {found[0][0] if found else ''.join(schemas) or 'to create in'}",
                "Put a schema where you have CREATE in front of the table: myschema.name.",
                "42501" if found else "3F000",
            )
        self._session, self._postgis, self._parts = session, postgis, (found[0][0], name)
        self._sql = identifier(*self._parts)
        self.notes: list[str] = []
        self.users: dict[str, str] = {}  # a view or the like for each old column that has one
        session.lock(self._sql)
        self.old = find_relation(session, self._parts)
        if self.old and not replace:
            raise OutputError(
                f"{self.old.qualified_name} already exists",
                "Use replace to overwrite it, or choose another table.",
                "42P07",
            )
        if self.old:
            self._look()

    def _look(self) -> Relation:
        """Learn what hangs on the old table, and refuse if replacing its rows would do harm."""
        session = self._session
        uses, structure = session.ask(_USES, self._sql), session.ask(_STRUCTURE, self._sql)
        self.users = dict(uses())
        [(self._old_key, _, inherits)] = structure()
        old = self.old = find_relation(session, self._parts)
        assert old is not None
        faults = {
            "it is not an ordinary table": old.kind != "r" or inherits,
            "it is part of a pgdense result": (old.comment or "").startswith(MARK),
            "you do not own it": not old.is_owned,
            "row security hides rows of it from you": old.filters_rows,
            f"{' and '.join(old.foreign_keys)} refers to it": old.foreign_keys,
        }
        for fault in filter(faults.get, faults):
            raise OutputError(f"cannot replace {old.label}, as {fault}", "Choose another table.")
        check_triggers(session, [self._sql])
        return old

    def find_srid(self, code: str) -> int | None:
        return self._session.value(
            f"SELECT min(srid) FROM {self._postgis}.spatial_ref_sys"
            " WHERE upper(auth_name) || ':' || auth_srid = $1",
            code,
        )

    def crs(self, srid: int) -> Crs | None:
        crs = lookup_crs(self._session, self._postgis, srid)
        if srid and not crs:
            raise ParameterError(
                f"the database does not know SRID {srid}", "Give one that is in spatial_ref_sys."
            )
        return crs

    def hold(self) -> dict[str, Column]:
        """Keep other writers off the old table, and return its columns."""
        if not self.old:
            return {}
        lock = f"LOCK {self._sql} IN EXCLUSIVE MODE"  # which lets others read
        retry_on_lock(self._session, lambda: self._session.query(lock), only_locks=True)
        return {column.name: column for column in self._look().columns}

    @property
    def integer_key(self) -> Column | None:
        return integer_key(self.old) if self.old else None

    @property
    def numbered_key(self) -> str | None:
        """Return the old key's name, if an earlier load made its values up."""
        key = self.integer_key
        return key.name if key and is_numbered(key) else None

    def write(self, layout: Layout, rows: Iterable[memoryview]) -> None:
        """Fill the table from CSV, or change nothing."""
        session, key = self._session, self.integer_key
        try:
            with session.transaction():
                if self.old and key and layout.is_numbered and key.name == layout.key:
                    notes = self._renumber(self.old, key, layout, iter(rows))
                else:
                    notes = self._fill(layout, iter(rows))
        except DatabaseError as error:
            if error.sqlstate == _UNIQUE_VIOLATION and f"({layout.key})=" in error.message:
                raise RepeatedKeyError(error.message, error.hint) from None
            raise
        self.notes = notes

    def _fill(self, layout: Layout, chunks: Iterator[memoryview]) -> list[str]:
        session, types, notes = self._session, self._types(layout), []
        if self.old:
            notes = self._empty(self.old, layout)
        else:
            columns = (f"{identifier(name)} {type_}" for name, type_ in types.items())
            session.ask(f"CREATE TABLE {self._sql} ({', '.join(columns)})")
        self._copy(f"{self._sql} ({', '.join(map(identifier, types))})", chunks)
        if not (self.old and self._keeps_key(self.old, layout)):
            session.ask(f"ALTER TABLE {self._sql} ADD PRIMARY KEY ({identifier(layout.key)})")
        if layout.is_numbered:
            remember_highest(session, self._sql, Column(layout.key))
        return notes

    def _renumber(
        self, old: Relation, key: Column, layout: Layout, chunks: Iterator[memoryview]
    ) -> list[str]:
        types = self._types(layout)
        renumbering = Renumbering(self._session, old, key, types)
        self._copy(renumbering.waiting, chunks)
        shared = [c for c in old.columns if c.name in types and c != key and not _is_label(c)]
        renumbering.note_old_rows({c: short_type(c) == _unqualified(types[c.name]) for c in shared})
        return [*self._empty(old, layout), renumbering.fill()]

    def finish(self) -> str:
        """Index and analyze the table, and return its name."""
        session = self._session
        if not session.query(_STRUCTURE, self._sql)[0][1]:
            session.ask(f"CREATE INDEX ON {self._sql} USING gist ({GEOMETRY})")
        session.ask(f"ANALYZE {self._sql}")
        return session.value("SELECT format('%I.%I', $1::text, $2::text)", *self._parts)

    def _types(self, layout: Layout) -> dict[str, str]:
        modifier = f"({layout.geometry_type},{layout.srid})" if layout.geometry_type else ""
        return {**layout.types, GEOMETRY: f"{self._postgis}.geometry{modifier}"}

    def _keeps_key(self, old: Relation, layout: Layout) -> bool:
        return [column.name for column in old.primary_key] == [layout.key]

    def _empty(self, old: Relation, layout: Layout) -> list[str]:
        """Delete the rows and fit the columns to the new ones. Return notes on the changes.

        The table itself stays, and so do its views, grants and indexes. TRUNCATE would show an
        older snapshot an empty table.
        """
        types, changes, notes = self._types(layout), [], []
        if self._old_key and not self._keeps_key(old, layout):
            changes.append(f"DROP CONSTRAINT {identifier(self._old_key)}")
            changes += [f"ALTER {c.sql} DROP NOT NULL" for c in old.primary_key if c.name in types]
        for column in old.columns:
            before, after = short_type(column), types.pop(column.name, None)
            if after and before == _unqualified(after):
                continue
            if not after and _is_label(column):
                notes.append(f"Column {column.name} is NULL until a run labels the rows again.")
                continue
            if user := self.users.get(column.name):
                change = f"would change from {before} to {_unqualified(after)}" if after else None
                raise OutputError(
                    f"{user} uses column {column.name} of {old.label}, which"
                    f" {change or 'the file does not have'}",
                    f"Correct the file, or drop {user} and make it again afterwards.",
                    "2BP01",
                )
            if after:
                changes.append(f"ALTER {column.sql} DROP DEFAULT")
                changes.append(f"ALTER {column.sql} TYPE {after} USING NULL")
                notes.append(f"Column {column.name} was {before}, and is {_unqualified(after)}.")
            else:
                changes.append(f"DROP {column.sql}")
                notes.append(f"Dropped column {column.name}, which the file does not have.")
        changes += [f"ADD {identifier(name)} {type_}" for name, type_ in types.items()]
        self._session.ask(f"DELETE FROM {self._sql}")
        if changes:
            retry_on_lock(self._session, lambda: None, altered=[self._sql])
            self._session.ask(f"ALTER TABLE {self._sql} {', '.join(changes)}")
        return notes

    def _copy(self, target: str, chunks: Iterator[memoryview]) -> None:
        session, statement = (
            self._session,
            f"COPY {target} FROM STDIN (FORMAT csv, ENCODING 'UTF8')",
        )
        for first in chunks:
            sent = 0
            with session.copying(statement) as stream:
                for chunk in chain([first], chunks):
                    stream.write(chunk)
                    if (sent := sent + len(chunk)) > _BYTES_IN_A_COPY:
                        break


def _is_label(column: Column) -> bool:
    return (column.comment or "").startswith(LABEL_MARK)


def short_type(column: Column) -> str:
    """Return a column's type as a layout would spell it."""
    spelt = column.type.replace(" without time zone", "").replace(" with time zone", "tz")
    return _unqualified(spelt)


def geometry_type(column: Column) -> str | None:
    """Return the type that a geometry column declares, such as MultiPolygonZ."""
    declared = re.search(r"geometry\((\w+)", column.type)
    return declared[1] if declared else None


def _unqualified(type_: str) -> str:
    return re.sub(r"^.*\.(?=geometry\b)|,0(?=\)$)", "", type_)
