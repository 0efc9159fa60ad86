"""The outlines of a result have a spatial index: ours, unless the user has made one first."""

import secrets
from collections.abc import Callable
from typing import NamedTuple

from pgdense.postgres.session import Session

INDEX_PREFIX = "pgdense_outline_"

_INDEXES = f"""
SELECT indexrelid::regclass::text AS name, pg_get_indexdef(indexrelid) AS definition,
       starts_with(relname, '{INDEX_PREFIX}') AND NOT indisclustered AND reltablespace = 0
           AND obj_description(indexrelid, 'pg_class') IS NULL AS may_be_remade
FROM pg_index JOIN pg_class c ON c.oid = indexrelid
JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
WHERE indrelid = to_regclass($1) AND attname = 'outline' AND indisvalid AND indpred IS NULL
  AND relam = (SELECT oid FROM pg_am WHERE amname = 'gist')
"""


class Index(NamedTuple):
    name: str
    definition: str
    may_be_remade: bool  # whether it is ours, and its definition says all that there is to it


def ask_outline_indexes(session: Session, table: str) -> Callable[[], list[Index]]:
    reply = session.ask(_INDEXES, table)
    return lambda: [Index(*row) for row in reply()]


def create_outline_index(table: str) -> str:
    # A name made of the table's could be too long, or be that of an index of the user's.
    return f"CREATE INDEX {INDEX_PREFIX}{secrets.token_hex(6)} ON {table} USING gist (outline)"
