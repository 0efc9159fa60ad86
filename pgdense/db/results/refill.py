"""Fills one result table, new or old, and loses nothing that a user has added to an old one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pgdense.db.catalog import Column, Relation
from pgdense.db.results.layout import MARK, PARTS, Field, Layout, column_list
from pgdense.db.session import Scratch, Session, literal
from pgdense.errors import OutputError

_DEPENDENT_VIEWS = """
SELECT DISTINCT 'view ' || r.ev_class::regclass
FROM pg_depend d JOIN pg_rewrite r ON r.oid = d.objid
WHERE d.classid = 'pg_rewrite'::regclass AND d.refobjid = $1::oid AND r.ev_class <> $1::oid
ORDER BY 1
"""

_FOREIGN_KEYS = """
SELECT format('foreign key %I of %s', conname, conrelid::regclass)
FROM pg_constraint WHERE confrelid = $1::oid ORDER BY 1
"""

# A view's GROUP BY may rest on the primary key, and a deferred trigger would bar adding it again.
_PRIMARY_KEY = """
SELECT quote_ident(conname), NOT indisreplident AND NOT indisclustered
       AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = conrelid AND tgdeferrable)
       AND NOT EXISTS (SELECT FROM pg_depend WHERE refobjid IN (c.oid, conindid) AND deptype = 'n')
FROM pg_constraint c JOIN pg_index ON indexrelid = conindid
WHERE conrelid = $1::oid AND contype = 'p'
"""


@contextmanager
def creating(session: Session, table: str, layout: Layout) -> Iterator[str]:
    mark = literal(f"{MARK} {layout.part}: {PARTS[layout.part][1]}")
    create = f"CREATE TABLE {table} ({', '.join(field.definition for field in layout.fields)})"
    session.script(
        [create, f"COMMENT ON TABLE {table} IS {mark}", *_comments(table, layout.fields)]
    )
    yield table
    _add_primary_key(session, table, layout)


class Refill:
    """An old table, and the layout that it is to have. Making one refuses if that would do harm."""

    def __init__(
        self, session: Session, old: Relation, layout: Layout, keeps_ids: bool = False
    ) -> None:
        self._session, self._old, self._layout = session, old, layout
        # Whether a key stands for the same thing as before, so that what refers to it stays true.
        self._keys_hold = keeps_ids or layout.part == "labels"
        self.deletion: str | None = (
            None  # left to be run once the labels no longer refer to those rows
        )
        self._added = _added_columns(old)
        own = {column.name: column for column in old.columns if column not in self._added}
        self._missing = [field for field in layout.fields if field.name not in own]
        self._retyped = [f for f in layout.fields if f.name in own and not _fits(own[f.name], f)]
        self._spare = [own[name] for name in own.keys() - {field.name for field in layout.fields}]
        self._foreign_keys = self._names(_FOREIGN_KEYS)
        self._refuse_harm()

    def _names(self, query: str) -> list[str]:
        return [name for (name,) in self._session.query(query, str(self._old.oid))]

    def _refuse_harm(self) -> None:
        if self._missing or self._retyped or self._spare:
            problem = "it needs other columns now"
            obstacles = self._names(_DEPENDENT_VIEWS) + self._foreign_keys
            obstacles += [f"column {column.name}" for column in self._added]
        elif self._keys_hold:
            return
        else:
            problem = "its rows are made anew"
            obstacles = [
                f"the values in column {c.name}" for c in self._added if self._has_values(c)
            ]
            obstacles += self._foreign_keys
        if obstacles:
            raise _refusal(self._old, problem, obstacles)

    def _has_values(self, column: Column) -> bool:
        return self._session.value(
            f"SELECT EXISTS (SELECT FROM {self._old.sql} WHERE num_nonnulls({column.sql}) > 0)"
            " AND attgenerated = '' FROM pg_attribute WHERE attrelid = $1::oid AND attname = $2",
            str(self._old.oid),
            column.name,
        )

    @contextmanager
    def filling(self, scratch: Scratch) -> Iterator[str]:
        """Gives a table to load. The old one stays, and with it its grants, indexes and views."""
        session, table, layout = self._session, self._old.sql, self._layout
        if self._keys_hold and (self._added or self._foreign_keys):
            fresh = scratch.table(f"SELECT {column_list(layout.fields)} FROM {table} LIMIT 0")
            yield fresh
            self.deletion, *others = _merge(table, fresh, layout)
            if layout.part == "labels":
                others, self.deletion = [self.deletion, *others], None
            session.script(others)
            return
        # Unlike TRUNCATE, DELETE fails on a value that was written after our snapshot.
        session.query(f"DELETE FROM {table}" if self._added else f"TRUNCATE {table}")
        changes = [f"DROP COLUMN {column.sql}" for column in self._spare]
        changes += [f"ADD COLUMN {field.definition}" for field in self._missing]
        changes += [f"ALTER COLUMN {f.sql} TYPE {f.full_type} USING NULL" for f in self._retyped]
        keys = session.query(_PRIMARY_KEY, str(self._old.oid))
        keeps_key = bool(keys) and not keys[0][1] and not changes
        if keys and not keeps_key:
            changes.insert(0, f"DROP CONSTRAINT {keys[0][0]}")
        if changes:
            session.script(
                [f"ALTER TABLE {table} {', '.join(changes)}", *_comments(table, self._missing)]
            )
        yield table
        if not keeps_key:
            _add_primary_key(session, table, layout)


def drop_unless_added_to(session: Session, old: Relation) -> None:
    if added := _added_columns(old):
        raise _refusal(old, "the new result has no such table", [f"column {c.name}" for c in added])
    session.query(f"DROP TABLE {old.sql}")


def _added_columns(table: Relation) -> tuple[Column, ...]:
    # A user's columns come after ours, since ours change only while there are none of theirs.
    marked = [(column.comment or "").startswith(f"{MARK}: ") for column in table.columns]
    return table.columns[len(marked) - marked[::-1].index(True) if any(marked) else 0 :]


def _refusal(table: Relation, problem: str, obstacles: list[str]) -> OutputError:
    return OutputError(
        f"cannot replace {table.label}: {problem}, which would cost {', '.join(obstacles)}",
        "Drop or move those first, or choose another output.",
        "2BP01",
    )


def _comments(table: str, fields: Sequence[Field]) -> list[str]:
    return [
        f"COMMENT ON COLUMN {table}.{field.sql} IS {literal(f'{MARK}: {field.comment}')}"
        for field in fields
    ]


def _add_primary_key(session: Session, table: str, layout: Layout) -> None:
    # One sort at the end is far cheaper than an index insertion for each row.
    if layout.key:
        session.query(f"ALTER TABLE {table} ADD PRIMARY KEY ({column_list(layout.key)})")


def _fits(column: Column, field: Field) -> bool:
    return _plain(column.type) == _plain(field.type) and field.collation in (None, column.collation)


def _plain(type_name: str) -> str:
    """A type as the catalog writes it, whatever the search path."""
    return (
        type_name.rpartition(".")[2].replace(",0)", ")") if "geometry(" in type_name else type_name
    )


def _merge(table: str, fresh: str, layout: Layout) -> list[str]:
    """Statements that bring a table in line with `fresh`, and leave its other columns alone."""
    same_key = " AND ".join(f"new.{field.sql} = old.{field.sql}" for field in layout.key)
    values = layout.fields[layout.key_length :]
    new_values = ", ".join(f"new.{field.sql}" for field in values)
    old_values = ", ".join(f"old.{field.sql}" for field in values)
    # As text, since a geometry's operators need not be on the search path.
    differs = f"ROW({old_values})::text <> ROW({new_values})::text"
    return [
        f"DELETE FROM {table} AS old"
        f" WHERE NOT EXISTS (SELECT FROM {fresh} AS new WHERE {same_key})",
        f"UPDATE {table} AS old SET ({column_list(values)}) = ({new_values}) FROM {fresh} AS new"
        f" WHERE {same_key} AND {differs}",
        f"INSERT INTO {table} ({column_list(layout.fields)}) SELECT * FROM {fresh} AS new"
        f" WHERE NOT EXISTS (SELECT FROM {table} AS old WHERE {same_key})",
    ]
