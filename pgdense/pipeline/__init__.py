"""One operation from start to end, all or nothing."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from pgdense.compute.progress import Progress
from pgdense.pipeline.assign import assign
from pgdense.pipeline.call import Call, UpdatesSourceError
from pgdense.pipeline.cluster import cluster
from pgdense.pipeline.rerun import recut, refresh
from pgdense.pipeline.suggest import suggest
from pgdense.postgres.locks import retrying
from pgdense.postgres.results.output import drop_result
from pgdense.postgres.selectables import Query
from pgdense.postgres.session import PINNED_SETTINGS, Session


def _drop(call: Call) -> dict[str, Any]:
    return {"dropped": drop_result(call.session, call.arguments["result"])}


_OPERATIONS = {
    "drop": _drop,
    "suggest": suggest,
    "recut": recut,
    "refresh": refresh,
    "assign": assign,
}


def execute(
    session: Session,
    operation: str,
    arguments: Mapping[str, Any],
    progress: Progress,
    query: Query | None = None,
) -> dict[str, Any]:
    """Carry out an operation with checked arguments. Returns a report for JSON."""

    def attempt(may_update_source: bool) -> dict[str, Any]:
        with session.pinned(PINNED_SETTINGS), ExitStack() as resources:
            call = Call(
                session, operation, arguments, query, progress, resources, may_update_source
            )
            report = _OPERATIONS.get(operation, cluster)(call)
        progress.finishing(report)
        return report

    try:
        return retrying(session, "REPEATABLE READ", lambda: attempt(session.joins_transaction))
    except UpdatesSourceError as found:
        column = found.column
    # Updates of a busy source would fail under repeatable read, so the reader stages instead.
    isolation = "REPEATABLE READ" if arguments.get("scheduler") else "READ COMMITTED"
    with column.added_beforehand():
        return retrying(session, isolation, lambda: attempt(True))
