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
from pgdense.postgres.results.column_types import fits, holds_same_keys
from pgdense.postgres.results.existing import ExistingResult
from pgdense.postgres.results.layout import MARK, Field, Layout, column_list, table_comment
from pgdense.postgres.results.outline_index import INDEX_PREFIX, create_outline_index
from pgdense.postgres.session import Session, literal, text_array
from pgdense.spec.tables import KEY, MEMBER, OTHER_ROW

# With fewer rows, building the primary key anew saves too little to be worth a lock.
_MANY_ROWS = 50_000

# With no columns given, those that use the table in any way.
_DEPENDENTS = """
SELECT 'view ' || r.ev_class::regclass
FROM pg_depend d JOIN pg_rewrite r ON r.oid = d.objid
LEFT JOIN pg_attribute ON attrelid = d.refobjid AND attnum = d.refobjsubid
WHERE d.classid = 'pg_rewrite'::regclass AND d.refobjid = $1::oid AND r.ev_class <> $1::oid
  AND (cardinality($2::name[]) = 0 OR attname = ANY ($2::name[]))
UNION SELECT 'table ' || inhrelid::regclass FROM pg_inherits WHERE inhparent = $1::oid
ORDER BY 1
"""

# What PostgreSQL would drop with some columns, without a word.
_BUILT_ON_COLUMNS = f"""
SELECT DISTINCT pg_describe_object(classid, objid, 0)
FROM pg_depend JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
WHERE refclassid = 'pg_class'::regclass AND refobjid = $1::oid AND attname = ANY ($2::name[])
  AND deptype = 'a' AND NOT EXISTS (
      SELECT FROM pg_constraint
      WHERE classid = 'pg_constraint'::regclass AND oid = objid AND contype IN ('p', 'n')
      UNION ALL SELECT FROM pg_class
      WHERE classid = 'pg_class'::regclass AND oid = objid AND relname ~ '^{INDEX_PREFIX}')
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
    indexes: list[str] = field(default_factory=list)  # to be made once all the parts are written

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
    indexes = [create_outline_index(table)] if layout.part == "clusters" else []
    yield Target(session, table, layout.loaded, indexes=indexes)
    _add_primary_key(session, table, layout)


class Refill:
    """A refill gives an old table a layout and new rows."""

    def __init__(self, existing: ExistingResult, layout: Layout, keeps_ids: bool = False) -> None:
        self._session, self._layout, self._keeps_ids = existing.session, layout, keeps_ids
        self.old, self._added = existing.parts[layout.part], existing.user_columns(layout.part)
        own = {column.name: column for column in self.old.columns if column not in self._added}
        self._missing = [each for each in layout.fields if each.name not in own]
        self._retyped = [f for f in layout.fields if f.name in own and not fits(own[f.name], f)]
        self._obsolete = [own[name] for name in own.keys() - {each.name for each in layout.fields}]
        self._foreign_keys = self.old.foreign_keys if layout.key else []
        self._existing, self._own = existing, own
        self._dropped_key: str | None = None  # the constraint's name

    @property
    def _keys_are_stable(self) -> bool:
        """Tell whether a key means the same as before, so that what refers to it stays true."""
        layout = self._layout
        if not (key := layout.of_type(KEY)):
            return self._keeps_ids and layout.part == "clusters"
        return (
            (self._keeps_ids or layout.part == "labels")
            and not any(each in self._missing for each in key)
            and self._existing.has_same_key(layout)
        )

    @property
    def changes_columns(self) -> bool:
        return bool(self._missing or self._retyped or self._obsolete)

    def _names(self, query: str, *parameters: str) -> list[str]:
        return [name for (name,) in self._session.query(query, str(self.old.oid), *parameters)]

    def check(self) -> None:
        """Refuse if filling the table would cost the user anything."""
        for column in self._added:
            if any(each.name == column.name for each in self._missing):
                raise OutputError(
                    f"cannot rewrite {self.old.label}: the run needs a column {column.name}, and"
                    " you have added one of that name",
                    "Rename or drop yours, or choose another output.",
                    "42701",
                )
        if obstacles := self._obstacles_to_columns():
            _refuse(self.old, "it needs other columns now", obstacles)
        if not self._keys_are_stable:
            _refuse(self.old, self._why_anew, self._user_values() + self._foreign_keys)

    def _obstacles_to_columns(self) -> list[str]:
        changed = [column.name for column in self._obsolete] + [f.name for f in self._retyped]
        if not changed and (self._keeps_ids or all(f.declared.is_optional for f in self._missing)):
            return []
        obstacles = self._names(_DEPENDENTS, text_array(changed if self._keeps_ids else ()))
        if not self._keeps_ids:
            obstacles += self._foreign_keys + _listed(self._added)
        obsolete = text_array(column.name for column in self._obsolete)
        return obstacles + self._names(_BUILT_ON_COLUMNS, obsolete)

    @property
    def _why_anew(self) -> str:
        layout = self._layout
        if layout.of_type(KEY) and not self._existing.has_same_key(layout):
            cause = "the source has no key" if layout.is_numbered else "the key is another now"
            return f"{cause}, so its rows are made anew"
        return "its rows are made anew"

    def _user_values(self) -> list[str]:
        return _values_in(self._session, self.old, self._added)

    @contextmanager
    def filling(self) -> Iterator[Target]:
        """Fill the table in place, so that its grants, indexes, policies and views stay."""
        session, table, layout = self._session, self.old.sql, self._layout
        self.check()
        is_stable = self._keys_are_stable
        rows_stay = is_stable and bool(self._added or self._foreign_keys)
        may_merge = self._keeps_ids and (is_stable or layout.part == "tree")
        merges = rows_stay or (may_merge and not self.changes_columns)
        if not merges:
            if not self.old.primary_key and self.old.lacks_replica_identity:
                session.ask(_replica_identity(table))
            self._empty()
        self._alter([] if merges else self._key_to_drop())
        old = self.old if merges else None
        yield Target(session, table, layout.loaded, old, indexes=self._prepare_index())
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
        _refuse(self.old, self._why_anew, self._user_values())

    def _key_to_drop(self) -> list[str]:
        """Return what takes its primary key from the emptied table, if that is of any use."""
        old_key, key = self.old.primary_key, [each.name for each in self._layout.key]
        key_changes = [column.name for column in old_key] != key
        if not old_key or not (
            key_changes or (self.old.rows >= _MANY_ROWS and not self._keeps_ids)
        ):
            return []
        [(name, is_free)] = self._session.query(_PRIMARY_KEY, str(self.old.oid))
        # Loading is three times as fast without the key, but not worth waiting for a reader.
        if not (key_changes or (is_free and try_to_lock(self._session, self.old.only))):
            return []
        self._dropped_key = name
        staying = [c for c in old_key if c.name not in key and c not in self._obsolete]
        return [f"DROP CONSTRAINT {name}", *(f"ALTER {c.sql} DROP NOT NULL" for c in staying)]

    def _alter(self, first: list[str]) -> None:
        """Give the table its new columns. In the rows that stay, the run then fills those."""
        changes = first + [f"DROP COLUMN {column.sql}" for column in self._obsolete]
        changes += [f"ADD COLUMN {each.definition}" for each in self._missing]
        for each in self._retyped:
            holds_keys = each.declared.type in (KEY, MEMBER, OTHER_ROW)
            stays = holds_keys and holds_same_keys(self._own[each.name], each.type)
            changes.append(
                f"ALTER {each.sql} TYPE {each.full_type}{'' if stays else ' USING NULL'}"
            )
        if changes:
            alter = f"ALTER TABLE {self.old.sql} {', '.join(changes)}"
            self._session.ask_all([alter, *_comments(self.old.sql, self._missing)])

    def _prepare_index(self) -> list[str]:
        """See to it that the outlines are indexed, and return what is left to do for that."""
        if self._layout.part != "clusters":
            return []
        indexes = self._existing.outline_indexes()
        if self._dropped_key:  # so the table is locked already, and has no deferred trigger
            remade = [index for index in indexes if index.may_be_remade]
            self._session.ask_all(f"DROP INDEX {index.name}" for index in remade)
            if indexes:
                return [index.definition for index in remade]
            return [create_outline_index(self.old.sql)]
        if not indexes:  # a deferred trigger would bar it after the rows are written
            self._session.ask(create_outline_index(self.old.sql))
        return []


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
