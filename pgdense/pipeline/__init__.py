"""One operation from start to end, all or nothing."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from pgdense.db.catalog import StaleSnapshotError
from pgdense.db.results.output import drop_result
from pgdense.db.results.stored import StoredResult
from pgdense.db.selectables import Query
from pgdense.db.session import PINNED_SETTINGS, Session
from pgdense.errors import DatabaseError
from pgdense.pipeline.assign import assign
from pgdense.pipeline.call import Call
from pgdense.pipeline.cluster import cluster
from pgdense.pipeline.rerun import recut, refresh
from pgdense.pipeline.suggest import suggest
from pgdense.progress import Progress

_ATTEMPTS = 3
_LOST_A_RACE = ("40001", "40P01")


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
    isolation = _isolation(session, operation, arguments)
    attempts_left = 1 if session.joins_transaction else _ATTEMPTS
    while True:
        try:
            with session.transaction(isolation):
                with session.pinned(PINNED_SETTINGS), ExitStack() as resources:
                    call = Call(session, operation, arguments, query, progress, resources)
                    report = _OPERATIONS.get(operation, cluster)(call)
                progress.finishing(report)
                return report
        except DatabaseError as error:
            # Finding that another run has finished meanwhile is taking turns, not failing.
            attempts_left -= session.joins_transaction or not isinstance(error, StaleSnapshotError)
            if error.sqlstate not in _LOST_A_RACE or not attempts_left:
                raise


def _isolation(session: Session, operation: str, arguments: Mapping[str, Any]) -> str:
    """Updates of a busy source would fail under repeatable read; the reader stages instead."""
    label_column = arguments.get("label_column")
    if operation in ("refresh", "recut") and not arguments.get("output"):
        with session.transaction("READ COMMITTED"):
            recorded = StoredResult(session, arguments["result"]).record["parameters"]
        label_column = recorded.get("label_column")
    if label_column and not arguments.get("scheduler"):
        return "READ COMMITTED"
    return "REPEATABLE READ"
