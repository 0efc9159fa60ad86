"""A number that `load` gave to a row never passes to another, as results refer to rows by it."""

import re
from collections.abc import Mapping

from pgdense.postgres.catalog import INTEGER_BYTES, NUMBERS, Column, Relation
from pgdense.postgres.results.layout import MARK
from pgdense.postgres.session import PINNED_SETTINGS, Session, identifier, literal

# The key's comment remembers the highest number, whose row may be gone.
_REMARK = f"{MARK} load has numbered the rows, so far up to "
_HIGHEST = re.compile(rf"{_REMARK}(\d+)\.")
_NEW_NUMBERS = ("smallint", "integer", "bigint", "real", "double precision", "numeric")

_INSERT = """
INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE
SELECT coalesce(number, {highest} + count(*) FILTER (WHERE number IS NULL) OVER in_order), {values}
FROM (SELECT *, row_number() OVER (PARTITION BY hash ORDER BY column_0) AS turn
      FROM (SELECT *, {hash} AS hash FROM {waiting}) AS hashed) AS new
LEFT JOIN {known} USING (hash, turn)
WINDOW in_order AS (ORDER BY column_0 ROWS UNBOUNDED PRECEDING)
"""
_KNOWN = """
CREATE UNLOGGED TABLE {known} AS
SELECT *, row_number() OVER (PARTITION BY hash ORDER BY number) AS turn
FROM (SELECT {key} AS number, {hash} AS hash FROM {table}) AS hashed
"""


def integer_key(table: Relation) -> Column | None:
    key = table.primary_key
    return key[0] if len(key) == 1 and key[0].base in INTEGER_BYTES else None


def is_numbered(key: Column) -> bool:
    return bool(_HIGHEST.search(key.comment or ""))


def highest_number(session: Session, table: str, key: Column) -> int:
    remembered = _HIGHEST.search(key.comment or "")
    present = session.value(f"SELECT max({key.sql}) FROM {table}")
    return max(int(remembered[1]) if remembered else 0, present or 0)


def remember_highest(session: Session, table: str, key: Column, at_least: int = 0) -> None:
    highest = max(highest_number(session, table, key), at_least)
    comment = f"{_HIGHEST.sub('', key.comment or '').strip()} {_REMARK}{highest}.".lstrip()
    session.ask(f"COMMENT ON COLUMN {table}.{key.sql} IS {literal(comment)}")


class Renumbering:
    """The new rows wait in a table, and take the numbers of the old rows that they equal.

    The server does the matching, and spills to disk as it needs. The tables last only for this
    transaction. They are not temporary ones, as those need another right.
    """

    def __init__(
        self, session: Session, old: Relation, key: Column, types: Mapping[str, str]
    ) -> None:
        """`types` has the new columns, of which the first is the rows' position in the file."""
        self._session, self._old, self._key, self._types = session, old, key, types
        self._aliases = {name: f"column_{n}" for n, name in enumerate(types)}
        self.waiting, self._known = (
            identifier(old.schema, f"{MARK}_{name}_{old.oid}") for name in ("waiting", "known")
        )
        columns = ", ".join(f"{self._aliases[name]} {type_}" for name, type_ in types.items())
        session.ask(f"CREATE UNLOGGED TABLE {self.waiting} ({columns})")

    def note_old_rows(self, compared: Mapping[Column, bool]) -> None:
        """Hash the old rows by some columns, each with whether its type stays."""
        session, table = self._session, self._old.sql
        pairs = [self._comparable(*each) for each in compared.items()]
        old, self._hash = (
            f"sha256(convert_to(ROW({', '.join(pair[side] for pair in pairs)})::text, 'UTF8'))"
            for side in (0, 1)
        )
        if not pairs:  # then nothing shows that a row is the same
            old = "NULL::bytea"
        self._highest = highest_number(session, table, self._key)
        with session.pinned(PINNED_SETTINGS):
            session.ask(_KNOWN.format(known=self._known, key=self._key.sql, hash=old, table=table))

    def _comparable(self, column: Column, keeps_type: bool) -> tuple[str, str]:
        """Return the old and the new value in forms whose texts are equal if the values are."""
        type_, form = self._types[column.name], "{}"
        if column.base == "numeric" or not keeps_type:
            if column.base == "geometry":
                form = f"{self._session.facts.postgis}.ST_Multi({{}})"
            elif column.base in NUMBERS and type_.startswith(_NEW_NUMBERS):
                form = "trim_scale({}::text::numeric)"
            elif (column.base, type_) == ("date", "timestamp"):
                form = "{}::timestamp"
        return form.replace("{}", column.sql), form.replace("{}", self._aliases[column.name])

    def fill(self) -> str:
        """Put the new rows into the emptied table, and return a note on their numbers."""
        session, table = self._session, self._old.sql
        statement = _INSERT.format(
            table=table,
            columns=", ".join(map(identifier, self._types)),
            highest=self._highest,
            values=", ".join([*self._aliases.values()][1:]),
            hash=self._hash,
            waiting=self.waiting,
            known=self._known,
        )
        with session.pinned(PINNED_SETTINGS):
            session.ask(statement)
        session.ask(f"DROP TABLE {self.waiting}, {self._known}")
        remember_highest(session, table, self._key, self._highest)
        new = session.value(f"SELECT count(*) FROM {table} WHERE {self._key.sql} > {self._highest}")
        return f"Unchanged rows keep their {self._key.name}. Rows with a new one: {new:,}."
