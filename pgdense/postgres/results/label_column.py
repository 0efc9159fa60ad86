"""Write cluster ids into a column of the source, and only ever into one that pgdense added."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pgdense.errors import DatabaseError, OutputError, ParameterError
from pgdense.postgres.catalog import NAME_BYTES, find_relation, name_parts, same_key
from pgdense.postgres.locks import retry_on_lock
from pgdense.postgres.reading.choices import LABEL_MARK
from pgdense.postgres.reading.source import Source
from pgdense.postgres.results.layout import Layout
from pgdense.postgres.session import Session, identifier, literal

# Whether anything may skip or change an update without a word.
_MAY_INTERFERE = """
SELECT relhastriggers OR relhasrules OR relhassubclass OR relrowsecurity
FROM pg_class WHERE oid = $1::oid
"""


class LabelColumn:
    def __init__(self, session: Session, source: Source, text: str) -> None:
        self._session, self._source = session, source
        table = source.relation
        if source.is_numbered:
            raise ParameterError(
                f"label_column needs a key, and {table.label} has none",
                "Name one with key. Or leave it out, as the result has all the source's columns.",
            )
        if table.kind not in "rp":
            raise ParameterError(
                "label_column needs the source to be a table",
                "Leave it out, and join the result to the source by its key.",
            )
        columns = {column.name: column for column in table.columns}
        name = text if text in columns else ".".join(name_parts(session, text))
        if len(name.encode()) > NAME_BYTES:
            raise ParameterError(
                f"label_column {name} is too long", f"Use at most {NAME_BYTES} bytes."
            )
        self._name, self._column, self._exists = name, identifier(name), name in columns
        if self._exists and not (columns[name].comment or "").startswith(LABEL_MARK):
            raise OutputError(
                f"{table.label} has a column {name} that pgdense did not add",
                "Choose another label_column; pgdense never overwrites your data. It knows its own"
                f" by a comment that starts with '{LABEL_MARK}'.",
                "42701",
            )
        if not self._exists and not table.is_owned:
            raise OutputError(
                f"only the owner of {table.label} can add the column {name} to it",
                "Leave out label_column, and join the result to the source by its key.",
                "42501",
            )

    @property
    def altered(self) -> list[str]:
        """List the source if `write` has to add the column."""
        return [] if self._exists else [self._source.relation.sql]

    @property
    def updated(self) -> list[str]:
        """List the source if we have the right to lock it."""
        table = self._source.relation.sql
        may_lock = self._session.value("SELECT has_table_privilege($1, 'UPDATE')", table)
        return [table] if may_lock else []

    @contextmanager
    def added_beforehand(self) -> Iterator[None]:
        """Add the column in a transaction of its own, so that readers wait only for that."""
        session, relation = self._session, self._source.relation
        if self._exists:
            yield
            return

        def add() -> None:
            # Another run may have been first.
            found = find_relation(session, [relation.schema, relation.name])
            if found and all(column.name != self._name for column in found.columns):
                self._add()

        with session.transaction("READ COMMITTED"):
            retry_on_lock(session, add, altered=[relation.sql])
        session.commit()
        try:
            yield
        except BaseException:
            with suppress(DatabaseError):
                self._remove_if_empty()
            raise

    def _add(self) -> None:
        table, column = self._source.relation.sql, self._column
        comment = literal(f"{LABEL_MARK} the row's cluster, rewritten by each run that names it.")
        self._session.script(
            [
                f"ALTER TABLE {table} ADD COLUMN {column} integer",
                f"COMMENT ON COLUMN {table}.{column} IS {comment}",
            ]
        )

    def _remove_if_empty(self) -> None:
        session, table, column = self._session, self._source.relation.sql, self._column
        with session.transaction():
            if not session.query(f"SELECT 1 FROM {table} WHERE {column} IS NOT NULL LIMIT 1"):
                drop = [f"ALTER TABLE {table} DROP COLUMN {column}"]
                retry_on_lock(session, lambda: session.script(drop), altered=[table], seconds=0.5)
        session.commit()

    def write(self, labels: str, layout: Layout) -> None:
        session, source, column = self._session, self._source, self._column
        table = source.relation.sql
        if not self._exists:
            self._add()
        # Names of our own keep the filter's column names unambiguous.
        keys = ", ".join(f"{field.sql} AS pgdense_key_{i}" for i, field in enumerate(layout.key))
        clustered = (
            f"(SELECT {keys}, cluster_id AS pgdense_label FROM ONLY {labels}"
            " WHERE cluster_id IS NOT NULL) AS pgdense_labels"
        )
        own = (f"{table}.{key.sql}" for key in source.key)
        matches = [same_key(source.key, own, (f"pgdense_key_{i}" for i in range(len(source.key))))]
        if not self._key_is_unique():  # a row outside the filter has the key of one inside
            if self._session.is_volatile(f"SELECT FROM {table} WHERE {source.condition}"):
                raise ParameterError(
                    "label_column cannot tell which rows a volatile filter chose, as the key"
                    " repeats outside it",
                    "Use a key that is unique in the whole table.",
                )
            matches.append(source.condition)
        match = " AND ".join(matches)
        stale = f"{column} IS NOT NULL AND NOT EXISTS (SELECT FROM {clustered} WHERE {match})"
        differs = f"{match} AND {column} IS DISTINCT FROM pgdense_label"
        update = (
            f"WITH cleared AS (UPDATE {table} SET {column} = NULL WHERE {stale})"
            f" UPDATE {table} SET {column} = pgdense_label FROM {clustered} WHERE {differs}"
        )
        is_unfinished = (
            f"SELECT EXISTS (SELECT FROM {table} WHERE {stale})"
            f" OR EXISTS (SELECT FROM {table}, {clustered} WHERE {differs})"
        )
        may_interfere = session.value(_MAY_INTERFERE, str(source.relation.oid))
        statements = [update, is_unfinished] if may_interfere else [update]
        for _ in range(3):  # another session may delete a row and insert it again meanwhile
            if session.batch(statements)[-1] != [(True,)]:
                return
        cause = "row security" if source.relation.filters_rows else "a trigger or a rule"
        raise OutputError(
            f"{cause} keeps you from labelling some rows of {source.relation.label}",
            "Leave out label_column, and join the result to the source by its key.",
            "42501",
        )

    def _key_is_unique(self) -> bool:
        """Test the key in the whole table and its children, which a primary key leaves out."""
        source, table = self._source, self._source.relation
        inherited = "SELECT relhassubclass AND relkind = 'r' FROM pg_class WHERE oid = $1::oid"
        if set(source.key) == set(table.primary_key) and not self._session.value(
            inherited, str(table.oid)
        ):
            return True
        keys = ", ".join(column.sql for column in source.key)
        return source.condition == "true" or not self._session.query(
            f"SELECT 1 FROM {table.sql} WHERE num_nulls({keys}) = 0"
            f" GROUP BY {keys} HAVING count(*) > 1 LIMIT 1"
        )
