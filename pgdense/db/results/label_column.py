"""Writes cluster ids into a column of the source, and only ever into one that pgdense added."""

from pgdense.db.catalog import NAME_BYTES, name_parts
from pgdense.db.reading.source import Source
from pgdense.db.results.layout import MARK, Layout
from pgdense.db.session import Session, identifier, literal
from pgdense.errors import OutputError, ParameterError

_MARK = f"{MARK} label:"


class LabelColumn:
    def __init__(self, session: Session, source: Source, text: str) -> None:
        self._session, self._source = session, source
        table = source.relation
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
        self._column, self._exists = identifier(name), name in columns
        if self._exists and not (columns[name].comment or "").startswith(_MARK):
            raise OutputError(
                f"{table.label} has a column {name} that pgdense did not add",
                "Choose another label_column; pgdense never overwrites your data.",
                "42701",
            )
        owns = "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = $1::oid"
        if not self._exists and not session.value(owns, str(table.oid)):
            raise OutputError(
                f"only the owner of {table.label} can add the column {name} to it",
                "Leave out label_column, and join the result to the source by its key.",
                "42501",
            )

    def write(self, labels: str, layout: Layout) -> None:
        source, table, column = self._source, self._source.relation.sql, self._column
        if not self._exists:
            comment = literal(f"{_MARK} the row's cluster, rewritten by each run that names it.")
            self._session.script(
                [
                    f"ALTER TABLE {table} ADD COLUMN {column} integer",
                    f"COMMENT ON COLUMN {table}.{column} IS {comment}",
                ]
            )
        # Names of our own keep the filter's column names unambiguous.
        keys = ", ".join(f"{field.sql} AS pgdense_key_{i}" for i, field in enumerate(layout.key))
        clustered = (
            f"(SELECT {keys}, cluster_id AS pgdense_label FROM {labels}"
            " WHERE cluster_id IS NOT NULL) AS pgdense_labels"
        )
        matches = [f"{table}.{key.sql} = pgdense_key_{i}" for i, key in enumerate(source.key)]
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
        self._session.query(
            f"WITH cleared AS (UPDATE {table} SET {column} = NULL WHERE {stale})"
            f" UPDATE {table} SET {column} = pgdense_label FROM {clustered} WHERE {differs}"
        )
        # A policy skips the rows that it does not let us update, and says nothing.
        if self._session.value("SELECT row_security_active($1)", table) and self._session.value(
            f"SELECT EXISTS (SELECT FROM {table} WHERE {stale})"
            f" OR EXISTS (SELECT FROM {table}, {clustered} WHERE {differs})"
        ):
            raise OutputError(
                f"row security keeps you from labelling some rows of {source.relation.label}",
                "Leave out label_column, and join the result to the source by its key.",
                "42501",
            )

    def _key_is_unique(self) -> bool:
        """In the whole table, with any children, to which a primary key does not extend."""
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
