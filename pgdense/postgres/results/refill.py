"""Fill one result table, new or old, and lose nothing that a user has added to an old one.

An old table changes only by INSERT, UPDATE and DELETE. After TRUNCATE, a reader whose snapshot is
older than our commit would find it empty.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from pgdense.errors import OutputError
from pgdense.postgres.catalog import Column, Relation, same_key
from pgdense.postgres.locks import try_to_lock
from pgdense.postgres.pipeline import Parameter
from pgdense.postgres.results.existing import ExistingResult
from pgdense.postgres.results.layout import MARK, Field, Layout, column_list, table_comment
from pgdense.postgres.session import Session, literal, text_array

# With fewer rows, building the primary key anew saves too little to be worth a lock.
_MANY_ROWS = 50_000

_DEPENDENTS = """
SELECT 'view ' || r.ev_class::regclass
FROM pg_depend d JOIN pg_rewrite r ON r.oid = d.objid
WHERE d.classid = 'pg_rewrite'::regclass AND d.refobjid = $1::oid AND r.ev_class <> $1::oid
UNION SELECT 'table ' || inhrelid::regclass FROM pg_inherits WHERE inhparent = $1::oid
ORDER BY 1
"""

# What PostgreSQL would drop with some columns, without a word.
_BUILT_ON_COLUMNS = """
SELECT DISTINCT pg_describe_object(classid, objid, 0)
FROM pg_depend JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
WHERE refclassid = 'pg_class'::regclass AND refobjid = $1::oid AND attname = ANY ($2::name[])
  AND deptype = 'a' AND NOT EXISTS (
      SELECT FROM pg_constraint
      WHERE classid = 'pg_constraint'::regclass AND oid = objid AND contype IN ('p', 'n'))
ORDER BY 1
"""

# Its name, and whether it can be made again just as it is. A view's GROUP BY may rest on it, and
# a deferred trigger would bar adding it.
_PRIMARY_KEY = """
SELECT quote_ident(conname), NOT indisreplident AND NOT indisclustered
       AND pg_get_constraintdef(c.oid) !~ 'INCLUDE|DEFERRABLE'
       AND NOT EXISTS (SELECT FROM pg_description WHERE objoid IN (c.oid, conindid))
       AND (SELECT reloptions IS NULL AND reltablespace = 0 FROM pg_class WHERE oid = conindid)
       AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = conrelid AND tgdeferrable)
       AND NOT EXISTS (SELECT FROM pg_depend WHERE refobjid IN (c.oid, conindid) AND deptype = 'n')
       AND NOT EXISTS (SELECT FROM pg_inherits WHERE conrelid IN (inhparent, inhrelid))
FROM pg_constraint c JOIN pg_index ON indexrelid = conindid
WHERE conrelid = $1::oid AND contype = 'p'
"""


@dataclass(frozen=True)
class Target:
    """A target is the table that takes the rows of one part."""

    session: Session
    table: str
    layout: Layout
    old: Relation | None = None  # if the rows are to be merged with those that it holds
    # A user's foreign keys may need the rows that go until the other parts are written.
    deletions: list[tuple[Parameter, ...]] = field(default_factory=list)

    def load(self, query: str, *parameters: Parameter) -> None:
        """Store the rows of a query that has the layout's columns. No others are touched."""
        columns = column_list(self.layout.fields)
        insert = f"INSERT INTO {self.table} ({columns})"
        if self.old is None:
            self.session.ask(f"{insert} {query}", *parameters)
            return
        values = self.layout.fields[self.layout.key_length :]
        old, new = (", ".join(f"{side}.{f.sql}" for f in values) for side in ("old", "new"))
        same = self.same_key([f"new.{each.sql}" for each in self.layout.key])
        self.session.ask(
            f"WITH new ({columns}) AS ({query}), updated AS ("
            f" UPDATE {self.old.only} AS old SET ({column_list(values)}) = ({new}) FROM new"
            # As text, since a geometry's operators need not be on the search path.
            f" WHERE {same} AND ROW({old})::text <> ROW({new})::text"
            f") {insert} SELECT * FROM new"
            f" WHERE NOT EXISTS (SELECT FROM {self.old.only} AS old WHERE {same})",
            *parameters,
        )

    def same_key(self, values: Sequence[str]) -> str:
        """Return a condition that the key of the table, as `old`, starts with these values."""
        assert self.old is not None
        by_name = {column.name: column for column in self.old.columns}
        key = [by_name[each.name] for each in self.layout.key[: len(values)]]
        return same_key(key, [f"old.{column.sql}" for column in key], values)

    def delete_later(self, condition: str, *parameters: Parameter, using: str = "") -> None:
        assert self.old is not None
        others = f"USING {using}" if using else ""
        statement = f"DELETE FROM {self.old.only} AS old {others} WHERE {condition}"
        self.deletions.append((statement, *parameters))


@contextmanager
def creating(session: Session, table: str, layout: Layout) -> Iterator[Target]:
    # NOT NULL spares the primary key a scan.
    fields = (
        f"{f.definition} NOT NULL" if f in layout.key else f.definition for f in layout.fields
    )
    statements = [
        f"CREATE TABLE {table} ({', '.join(fields)})",
        f"COMMENT ON TABLE {table} IS {literal(table_comment(layout.part))}",
        *_comments(table, layout.fields),
    ]
    session.ask_all(statements if layout.key else [*statements, _replica_identity(table)])
    yield Target(session, table, layout.loaded)
    _add_primary_key(session, table, layout)


class Refill:
    """A refill gives an old table a layout and new rows."""

    def __init__(self, existing: ExistingResult, layout: Layout, keeps_ids: bool = False) -> None:
        self._session, self._layout, self._keeps_ids = existing.session, layout, keeps_ids
        self.old, self._added = existing.parts[layout.part], existing.user_columns(layout.part)
        own = {column.name: column for column in self.old.columns if column not in self._added}
        self._missing = [each for each in layout.fields if each.name not in own]
        self._retyped = [f for f in layout.fields if f.name in own and not _fits(own[f.name], f)]
        self._obsolete = [own[name] for name in own.keys() - {each.name for each in layout.fields}]
        self._foreign_keys = self.old.foreign_keys if layout.key else []
        self._dropped_key: str | None = None  # the constraint's name
        # Whether a key stands for the same thing as before, so that what refers to it stays true.
        self._keys_are_stable = layout.part == "labels" or (
            keeps_ids and layout.part in ("clusters", "memberships")
        )

    @property
    def changes_columns(self) -> bool:
        return bool(self._missing or self._retyped or self._obsolete)

    def _names(self, query: str, *parameters: str) -> list[str]:
        return [name for (name,) in self._session.query(query, str(self.old.oid), *parameters)]

    def check(self) -> None:
        """Refuse if filling the table would cost the user anything."""
        if (
            self._retyped
            or self._obsolete
            or not all(each.declared.is_optional for each in self._missing)
        ):
            obstacles = self._names(_DEPENDENTS) + self._foreign_keys + _listed(self._added)
            obstacles += self._names(_BUILT_ON_COLUMNS, text_array(c.name for c in self._obsolete))
            _refuse(self.old, "it needs other columns now", obstacles)
        elif not self._keys_are_stable:
            _refuse(self.old, "its rows are made anew", self._user_values() + self._foreign_keys)

    def _user_values(self) -> list[str]:
        return _values_in(self._session, self.old, self._added)

    @contextmanager
    def filling(self) -> Iterator[Target]:
        """Fill the table in place, so that its grants, indexes, policies and views stay."""
        session, table, layout = self._session, self.old.sql, self._layout
        self.check()
        rows_stay = self._keys_are_stable and bool(self._added or self._foreign_keys)
        # The record and the changes are new in every refresh.
        may_merge = self._keeps_ids and layout.part not in ("run", "changes")
        if rows_stay or (may_merge and not self.changes_columns):
            yield Target(session, table, layout.loaded, self.old)
        else:
            if not self.old.primary_key and self.old.lacks_replica_identity:
                session.ask(_replica_identity(table))
            self._empty()
            self._alter()
            yield Target(session, table, layout.loaded)
        if self._dropped_key or not self.old.primary_key:
            _add_primary_key(session, table, layout, self._dropped_key)

    def _empty(self) -> None:
        """Delete the rows that hold no values of the user's."""
        optional = [each for each in self._layout.fields if each.declared.is_optional]
        kept = [each.sql for each in optional if each not in self._missing]
        kept += [column.sql for column in self._added if not column.is_generated]
        is_ours = f"num_nonnulls({', '.join(kept)}) = 0" if kept else "true"
        self._session.ask(f"DELETE FROM {self.old.only} WHERE {is_ours}")
        # Someone may have written one since the check.
        _refuse(self.old, "its rows are made anew", self._user_values())

    def _alter(self) -> None:
        """Give the emptied table its new columns."""
        session, table = self._session, self.old.sql
        changes = [f"DROP COLUMN {column.sql}" for column in self._obsolete]
        changes += [f"ADD COLUMN {each.definition}" for each in self._missing]
        changes += [f"ALTER COLUMN {f.sql} TYPE {f.full_type} USING NULL" for f in self._retyped]
        old_key = [column.name for column in self.old.primary_key]
        key_changes = old_key != [each.name for each in self._layout.key]
        if old_key and (key_changes or (self.old.rows >= _MANY_ROWS and not self._keeps_ids)):
            [(name, is_free)] = session.query(_PRIMARY_KEY, str(self.old.oid))
            # Loading is three times as fast without the key, but not worth waiting for a reader.
            if key_changes or (is_free and try_to_lock(session, self.old.only)):
                changes, self._dropped_key = [f"DROP CONSTRAINT {name}", *changes], name
        if changes:
            alter = f"ALTER TABLE {table} {', '.join(changes)}"
            session.ask_all([alter, *_comments(table, self._missing)])


def drop_if_unmodified(existing: ExistingResult, part: str) -> None:
    session, old = existing.session, existing.parts[part]
    kept = [column for column in old.columns if (part, column.name) == ("changes", "user_values")]
    obstacles = _listed(existing.user_columns(part))
    obstacles += _values_in(session, old, kept)
    _refuse(old, "the new result has no such table", obstacles)
    session.ask(f"DROP TABLE {old.sql}")


def _values_in(session: Session, table: Relation, columns: Sequence[Column]) -> list[str]:
    """Describe each column that has a value in some row, other than a generated one."""
    columns = [column for column in columns if not column.is_generated]
    found = session.batch(
        f"SELECT 1 FROM {table.only} WHERE num_nonnulls({column.sql}) > 0 LIMIT 1"
        for column in columns
    )
    return [
        f"the values in column {c.name}" for c, rows in zip(columns, found, strict=True) if rows
    ]


def _listed(columns: Sequence[Column]) -> list[str]:
    return [f"column {column.name}" for column in columns]


def _refuse(table: Relation, problem: str, obstacles: list[str]) -> None:
    if obstacles:
        raise OutputError(
            f"cannot rewrite {table.label}: {problem}, which would cost {', '.join(obstacles)}",
            "Drop or move those first, or choose another output.",
            "2BP01",
        )


def _comments(table: str, fields: Sequence[Field]) -> list[str]:
    return [
        f"COMMENT ON COLUMN {table}.{each.sql} IS {literal(f'{MARK}: {each.declared.comment}')}"
        for each in fields
    ]


def _replica_identity(table: str) -> str:
    """Return the statement without which a published table with no key refuses DELETE."""
    return f"ALTER TABLE {table} REPLICA IDENTITY FULL"


def _add_primary_key(session: Session, table: str, layout: Layout, name: str | None = None) -> None:
    # One sort at the end is far cheaper than an index insertion for each row.
    if layout.key:
        named = f"CONSTRAINT {name}" if name else ""
        session.ask(f"ALTER TABLE {table} ADD {named} PRIMARY KEY ({column_list(layout.key)})")


def _fits(column: Column, field: Field) -> bool:
    types = {_plain(column.type), column.base_type}
    return _plain(field.type) in types and field.collation in (None, column.collation)


def _plain(type_name: str) -> str:
    """Return a type as the catalog writes it, whatever the search path."""
    return (
        type_name.rpartition(".")[2].replace(",0)", ")") if "geometry(" in type_name else type_name
    )
