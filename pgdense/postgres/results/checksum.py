"""Tell whether a run record, whose SQL is replayed with its owner's rights, is the owner's work.

Other roles may be able to write the record, but only its owner can write the table's comment. So
that holds a checksum.
"""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from pgdense.errors import OutputError
from pgdense.postgres.catalog import Relation
from pgdense.postgres.pipeline import Reply
from pgdense.postgres.results.layout import table_comment
from pgdense.postgres.session import Session, as_json, literal, text_array

# The fingerprint keeps anyone who can read only the comment from trying out guesses at the rest.
_COVERED = ("algorithm", "source", "parameters", "settings", "fingerprint")
_CHECKSUM = "encode(sha256(convert_to({}::text, 'UTF8')), 'hex')"

# For a record from before 0.3, which has no checksum. It is the owner's if the transaction that
# wrote it also made a primary key, as only an owner can; or if no other role may write it.
_IS_OWNERS = """
SELECT EXISTS (SELECT FROM pg_constraint
               WHERE conrelid = ANY ($2::oid[]) AND contype = 'p' AND xmin::text = $3)
    OR NOT EXISTS (
        SELECT FROM pg_roles r
        WHERE NOT starts_with(rolname, 'pg_') AND NOT pg_has_role(r.oid, relowner, 'MEMBER') AND (
            has_any_column_privilege(r.oid, c.oid, 'INSERT, UPDATE')
            OR has_table_privilege(r.oid, c.oid, 'TRIGGER')
            OR EXISTS (
                SELECT FROM pg_default_acl, aclexplode(defaclacl)
                WHERE defaclrole = relowner AND defaclnamespace IN (0, relnamespace)
                  AND defaclobjtype = 'r' AND grantee IN (0, r.oid)
                  AND privilege_type IN ('INSERT', 'UPDATE', 'TRIGGER'))))
FROM pg_class c WHERE oid = $1::oid
"""


class Record(NamedTuple):
    """A record is the one row of OUTPUT_run."""

    table: Relation
    values: Mapping[str, Any]
    checksum: str
    writer: str  # the id of the transaction

    def is_owners(self, session: Session, parts: Collection[Relation]) -> bool:
        if noted := re.search(r"SHA-256 (\w+)", self.table.comment or ""):
            return noted[1] == self.checksum
        oids = text_array([str(part.oid) for part in parts])
        return session.value(_IS_OWNERS, str(self.table.oid), oids, self.writer)

    def refusal(self) -> OutputError:
        comment = _comment_statement(self.table.label, self.checksum)
        return OutputError(
            f"another role may have edited {self.table.label}, whose SQL would run as you",
            "Run its algorithm again, with replace. Or read its source, parameters and settings"
            f" and, if they are yours, say so: {comment}",
            "42501",
        )


def read_record(session: Session, table: Relation) -> Record | None:
    """Return the record, or None unless the table has a record's columns and exactly one row."""
    if not set(_COVERED) <= {column.name for column in table.columns}:
        return None
    # One statement, so that the values cannot change between being read and being checked.
    checksum = _CHECKSUM.format(f"jsonb_build_array({', '.join(_COVERED)})")
    rows = session.records(
        f"SELECT to_json(record) AS values, {checksum} AS checksum, xmin::text AS writer"
        f" FROM {table.only} AS record LIMIT 2"
    )
    return Record(table, **rows[0]) if len(rows) == 1 else None


def ask_checksum(session: Session, values: Mapping[str, Any]) -> Reply:
    # From the values, as another role may be writing a row of its own to the table.
    covered = as_json([values[name] for name in _COVERED])
    return session.ask(f"SELECT {_CHECKSUM.format('$1::jsonb')}", covered)


def note_checksum(session: Session, table: str, checksum: Reply) -> None:
    session.ask(_comment_statement(table, checksum()[0][0]))


def _comment_statement(table: str, checksum: str) -> str:
    comment = f"{table_comment('run')} SHA-256 {checksum}"
    return f"COMMENT ON TABLE {table} IS {literal(comment)}"
