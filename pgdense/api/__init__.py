"""The operations on database tables. Their signatures declare them for the CLI and SQL too.

These modules import nothing heavy, so that `pgdense --help` is quick.
"""

from typing import TYPE_CHECKING, Any

from pgdense.compute.progress import Progress
from pgdense.parameters.operations import OPERATIONS

if TYPE_CHECKING:
    from pgdense.postgres.connect import Database


def perform(
    name: str, db: "Database", arguments: dict[str, Any], progress: Progress | None = None
) -> dict[str, Any]:
    """Run an operation over a client connection, and return its report."""
    from pgdense.pipeline import execute
    from pgdense.postgres.connect import open_session
    from pgdense.postgres.selectables import describe_selectable

    source, query = arguments.get("source"), None
    is_selectable = not isinstance(source, str | None)
    checked = OPERATIONS[name].check(
        arguments | {"source": "select()" if is_selectable else source}
    )
    with open_session(db, source if is_selectable else None) as session:
        if is_selectable:
            checked["source"], query = describe_selectable(source, session.schema_translations)
        return execute(session, name, checked, progress or Progress(), query)
