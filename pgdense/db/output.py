"""Creates, replaces and drops result tables, and harms nothing else on the way."""

from collections.abc import Iterator
from contextlib import contextmanager

from pgdense.db.catalog import (
    NAME_BYTES,
    Column,
    Relation,
    find_relation,
    require_relation,
    table_name_parts,
)
from pgdense.db.grants import restrict_to_readers
from pgdense.db.layout import MARK, PARTS, Layout, column_list
from pgdense.db.session import Scratch, Session, identifier, literal
from pgdense.errors import OutputError, ParameterError

_DEPENDENT_VIEWS = """
SELECT DISTINCT r.ev_class::regclass::text FROM pg_depend d JOIN pg_rewrite r ON r.oid = d.objid
WHERE d.classid = 'pg_rewrite'::regclass AND d.refobjid = $1::oid AND r.ev_class <> $1::oid
ORDER BY 1
"""

# A foreign key or a view's GROUP BY may rest on the primary key.
_DETACHABLE_KEY = """
SELECT quote_ident(conname) FROM pg_constraint c JOIN pg_index ON indexrelid = conindid
WHERE conrelid = $1::oid AND contype = 'p' AND NOT indisreplident AND NOT indisclustered
  AND NOT EXISTS (SELECT FROM pg_depend WHERE refobjid IN (c.oid, conindid) AND deptype = 'n')
"""


class Output:
    """The tables under one result's name, locked against other runs until the transaction ends."""

    def __init__(self, session: Session, schema: str, name: str) -> None:
        self._session, self.schema, self.name = session, schema, name
        session.lock(identifier(schema, name))
        found = {part: find_relation(session, [schema, self._name(part)]) for part in PARTS}
        self._existing = {part: relation for part, relation in found.items() if relation}

    @classmethod
    def for_writing(cls, session: Session, text: str, replace: bool) -> "Output":
        *schemas, name = table_name_parts(session, text)
        room = NAME_BYTES - max(len(suffix) for suffix, _ in PARTS.values())
        if len(name.encode()) > room:
            raise ParameterError(
                f"output {name} is too long to take suffixes such as _clusters",
                f"Use a name of at most {room} bytes.",
            )
        schema = schemas[0] if schemas else session.value("SELECT current_schema()::text")
        allowed = schema and session.value(
            "SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = $1",
            schema,
        )
        if not allowed:
            problem = "you may not create tables in" if allowed is False else "there is no"
            raise OutputError(
                f"{problem} schema {schema or 'on the search path'}",
                "Put a schema where you have CREATE in front of the output: myschema.name.",
                "42501" if allowed is False else "3F000",
            )
        output = cls(session, schema, name)
        for part, relation in output._existing.items():
            if not _is_ours(relation, part):
                raise OutputError(
                    f"{relation.label} exists, and is not the {part} table of a pgdense result",
                    "Choose another output; pgdense replaces only its own tables.",
                    "42P07",
                )
        if output._existing and not replace:
            raise OutputError(
                f"the result {text} already exists",
                "Use replace to overwrite it, or choose another output.",
                "42P07",
            )
        return output

    def _name(self, part: str) -> str:
        return self.name + PARTS[part][0]

    def table(self, part: str) -> str:
        return identifier(self.schema, self._name(part))

    def check_apart_from(self, source: Relation) -> None:
        if any(relation.oid == source.oid for relation in self._existing.values()):
            raise OutputError(
                f"the output would overwrite its source, {source.label}", "Choose another output."
            )

    def drop(self) -> list[str]:
        ours = [relation for part, relation in self._existing.items() if _is_ours(relation, part)]
        if ours:
            self._session.query(f"DROP TABLE {', '.join(relation.sql for relation in ours)}")
        return [relation.label for relation in ours]

    def check_replaceable(self, layout: Layout) -> None:
        """Refuse if refilling a table would break a view or lose what a user has put in it."""
        old = self._existing.get(layout.part)
        if old is None:
            return
        added = _added_columns(old, layout)
        if self._columns_change(old, layout):
            obstacles = [
                f"view {name}" for (name,) in self._session.query(_DEPENDENT_VIEWS, str(old.oid))
            ]
            obstacles += [f"column {column.name}" for column in added]
            problem = "needs other columns now"
        else:
            # Labels keep their values by key. Cluster ids are dealt anew, so no value can follow.
            obstacles = [
                f"the values in column {column.name}"
                for column in added
                if layout.part != "labels" and self._holds_values(old, column)
            ]
            problem = "is refilled with new rows"
        if obstacles:
            raise OutputError(
                f"cannot replace {old.label}: it {problem},"
                f" which would cost {', '.join(obstacles)}",
                "Drop or move those first, or choose another output.",
                "2BP01",
            )

    def _holds_values(self, table: Relation, column: Column) -> bool:
        return self._session.value(
            f"SELECT EXISTS (SELECT FROM {table.sql} WHERE num_nonnulls({column.sql}) > 0)"
            " AND attgenerated = '' FROM pg_attribute WHERE attrelid = $1::oid AND attname = $2",
            str(table.oid),
            column.name,
        )

    def _columns_change(self, old: Relation, layout: Layout) -> bool:
        added = _added_columns(old, layout)
        have = {c.name: (_plain(c.type), c.collation) for c in old.columns if c not in added}
        want = {f.name: (_plain(f.type), f.collation) for f in layout.fields}
        return have.keys() != want.keys() or any(
            have[name][0] != kind or collation not in (None, have[name][1])
            for name, (kind, collation) in want.items()
        )

    @contextmanager
    def filling(self, layout: Layout, source: Relation, scratch: Scratch) -> Iterator[str]:
        """Gives a table to load the layout's columns into, and makes that the result's part."""
        session, table, old = (
            self._session,
            self.table(layout.part),
            self._existing.get(layout.part),
        )
        self.check_replaceable(layout)
        if old and layout.part == "labels" and _added_columns(old, layout):
            fresh = scratch.table(f"SELECT {column_list(layout.fields)} FROM {table} LIMIT 0")
            yield fresh
            session.script(_merge(table, fresh, layout))
            return
        needs_key = self._prepare(layout, old)
        if old is None:
            restrict_to_readers(session, table, source)
        yield table
        # One sort at the end is far cheaper than an index insertion for each row.
        if needs_key and layout.key:
            session.query(f"ALTER TABLE {table} ADD PRIMARY KEY ({column_list(layout.key)})")

    def _prepare(self, layout: Layout, old: Relation | None) -> bool:
        """Leave an empty table with the right columns. Returns whether it lacks its primary key."""
        session, table = self._session, self.table(layout.part)
        definitions = [field.definition for field in layout.fields]
        comments = [
            f"COMMENT ON COLUMN {table}.{field.sql} IS {literal(f'{MARK}: {field.comment}')}"
            for field in layout.fields
        ]
        if old is None:
            mark = literal(f"{MARK} {layout.part}: {PARTS[layout.part][1]}")
            create = f"CREATE TABLE {table} ({', '.join(definitions)})"
            session.script([create, f"COMMENT ON TABLE {table} IS {mark}", *comments])
            return True
        # The table itself stays, and with it its grants, policies and views.
        session.query(f"TRUNCATE {table}")
        if self._columns_change(old, layout):
            changes = [f"DROP COLUMN {column.sql}" for column in old.columns]
            changes += [f"ADD COLUMN {definition}" for definition in definitions]
            session.script([f"ALTER TABLE {table} {', '.join(changes)}", *comments])
            return True
        constraint = layout.key and session.value(_DETACHABLE_KEY, str(old.oid))
        if constraint:
            session.query(f"ALTER TABLE {table} DROP CONSTRAINT {constraint}")
        return bool(constraint) or not old.primary_key


def drop_result(session: Session, text: str) -> list[str]:
    parts = table_name_parts(session, text)
    # Any part that is left leads to the others.
    parts_left = (
        find_relation(session, [*parts[:-1], parts[-1] + suffix]) for suffix, _ in PARTS.values()
    )
    found = next(filter(None, parts_left), None) or require_relation(session, text)
    dropped = Output(session, found.schema, parts[-1]).drop()
    if not dropped:
        raise OutputError(
            f"{text} is not a pgdense result",
            "Give the name that was used as output. Other tables need DROP TABLE.",
            "42809",
        )
    return dropped


def _is_ours(relation: Relation, part: str) -> bool:
    return relation.kind == "r" and (relation.comment or "").startswith(f"{MARK} {part}:")


def _added_columns(table: Relation, layout: Layout) -> list[Column]:
    """The columns that a user added: not marked, and not in the layout under the same type."""
    wanted = {(field.name, _plain(field.type)) for field in layout.fields}
    return [
        column
        for column in table.columns
        if not (column.comment or "").startswith(f"{MARK}: ")
        and (column.name, _plain(column.type)) not in wanted
    ]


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
    return [
        f"DELETE FROM {table} AS old"
        f" WHERE NOT EXISTS (SELECT FROM {fresh} AS new WHERE {same_key})",
        f"UPDATE {table} AS old SET ({column_list(values)}) = ({new_values}) FROM {fresh} AS new"
        f" WHERE {same_key} AND ({old_values}) IS DISTINCT FROM ({new_values})",
        f"INSERT INTO {table} ({column_list(layout.fields)}) SELECT * FROM {fresh} AS new"
        f" WHERE NOT EXISTS (SELECT FROM {table} AS old WHERE {same_key})",
    ]
