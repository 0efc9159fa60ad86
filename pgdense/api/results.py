"""Find and open the results that are stored in a database."""

from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from pgdense.api.run import Run
from pgdense.spec.kinds import TEXT

if TYPE_CHECKING:
    from pgdense.postgres.connect import Database
    from pgdense.postgres.results.stored import StoredResult


class ListedResult(NamedTuple):
    """All but the name are None where the result's record cannot be read."""

    name: str
    algorithm: str | None
    source: str | None
    clusters: int | None
    rows: int | None
    created_at: datetime | None


def list_results(db: "Database") -> list[ListedResult]:
    """Return the results that you can read, in every schema, in the order of their names."""
    from pgdense.postgres.connect import open_session
    from pgdense.postgres.locks import retry_transaction
    from pgdense.postgres.results.listing import find_results

    with open_session(db) as session:
        return retry_transaction(
            session, "READ COMMITTED", lambda: [ListedResult(*r) for r in find_results(session)]
        )


def open(db: "Database", result: str) -> Run:
    """Return the `Run` of a stored result, with any columns that you have added to it."""
    from pgdense.api.layers import with_stored

    return Run(db, with_stored(db, TEXT.check("result", result), _report))


def _report(stored: "StoredResult") -> dict[str, Any]:
    tables = {
        part: {
            "schema": table.schema,
            "name": table.name,
            "columns": {column.name: column.type for column in table.columns},
            "key": [column.name for column in table.primary_key],
        }
        for part, table in stored.existing.parts.items()
    }
    return {**stored.record, "output": stored.labels.qualified_name, "tables": tables, "hints": []}
