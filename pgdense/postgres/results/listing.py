"""Find the results that the current role can read."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from pgdense.errors import DatabaseError, StaleSnapshotError
from pgdense.postgres.results.layout import MARK
from pgdense.postgres.session import Session
from pgdense.spec.tables import LABELS, RUN

_UNDEFINED_TABLE = "42P01"

# Reading another role's table must not run that role's code, as a policy or a cast could.
_RESULTS = f"""
SELECT labels.oid::regclass::text AS name, format('%I.%I', nspname, run.relname) AS record,
       (pg_has_role(run.relowner, 'USAGE') OR NOT row_security_active(run.oid))
       AND has_table_privilege(run.oid, 'SELECT') AND 4 = (
           SELECT count(*) FROM pg_attribute WHERE attrelid = run.oid AND (attname, atttypid) IN (
               ('algorithm', 'text'::regtype), ('source', 'text'::regtype),
               ('counts', 'jsonb'::regtype), ('created_at', 'timestamptz'::regtype))) AS may_read
FROM pg_class labels JOIN pg_namespace n ON n.oid = labels.relnamespace
JOIN pg_class run ON run.relnamespace = n.oid AND run.relname = labels.relname || '{RUN.suffix}'
WHERE labels.relkind = 'r' AND run.relkind = 'r' AND NOT pg_is_other_temp_schema(n.oid)
  AND starts_with(obj_description(labels.oid, 'pg_class'), '{MARK} {LABELS.part}:')
  AND starts_with(obj_description(run.oid, 'pg_class'), '{MARK} {RUN.part}:')
  AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(labels.oid, 'SELECT')
ORDER BY nspname, labels.relname
"""

_RECORD = """
SELECT algorithm, source, (counts -> 'clusters')::text AS clusters,
       (counts -> 'rows')::text AS rows,
       CASE WHEN created_at BETWEEN '1970-01-01' AND '9999-01-01'
            THEN date_part('epoch', created_at) END AS seconds
FROM ONLY {} LIMIT 1
"""


def find_results(session: Session) -> Iterator[tuple[Any, ...]]:
    """Yield the name, algorithm, source, clusters, rows and time of each, or None if unknown."""
    found = session.query(_RESULTS)
    replies = {name: session.ask(_RECORD.format(run)) for name, run, may_read in found if may_read}
    for name, *_ in found:
        try:
            rows = replies[name]() if name in replies else []
        except DatabaseError as error:
            if error.sqlstate == _UNDEFINED_TABLE:
                raise StaleSnapshotError(name) from None
            raise
        algorithm, source, *counts, seconds = rows[0] if rows else [None] * 5
        numbers = (int(count) if count and count.isdecimal() else None for count in counts)
        yield name, algorithm, source, *numbers, seconds and datetime.fromtimestamp(seconds, UTC)
