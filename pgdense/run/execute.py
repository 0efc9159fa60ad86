"""Run one operation from start to end, all or nothing."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from pgdense.algorithms.base import Algorithm
from pgdense.compute.progress import Progress
from pgdense.errors import UnusableKeyError
from pgdense.postgres.locks import retry_transaction
from pgdense.postgres.session import PINNED_SETTINGS, Session, ignoring
from pgdense.run.call import Call, UpdatesSourceError
from pgdense.run.cluster import cluster
from pgdense.spec.request import Request


def execute(
    session: Session,
    request: Request,
    progress: Progress,
    returned_part: str | None = None,
) -> dict[str, Any]:
    """Carry out a request, and return a report. Only a result that it holds is not fit for JSON."""
    try:
        return _execute(session, request, progress, returned_part)
    except UnusableKeyError as error:
        if returned_part == "labels":  # its id would pass for the source's own
            raise
        unusable = error
    with ignoring("42501"):  # numbering takes the right to read every column
        return _execute(session, replace(request, numbered=True), progress, returned_part)
    raise unusable


def _execute(
    session: Session, request: Request, progress: Progress, returned_part: str | None
) -> dict[str, Any]:
    run = cluster if isinstance(request.operation, Algorithm) else request.operation.run

    def attempt(may_update_source: bool) -> dict[str, Any]:
        with session.pinned(PINNED_SETTINGS), ExitStack() as resources:
            session.ask_facts()  # with the first round trip
            call = Call(
                session, request, progress, resources, may_update_source, None, returned_part
            )
            report = run(call)
        progress.finishing(report)
        return report

    try:
        return retry_transaction(
            session, "REPEATABLE READ", lambda: attempt(session.joins_transaction)
        )
    except UpdatesSourceError as found:
        column = found.column
    # Updates of a busy source would fail under repeatable read, so the reader stages instead.
    isolation = "REPEATABLE READ" if request.scheduler else "READ COMMITTED"
    with column.added_beforehand():
        return retry_transaction(session, isolation, lambda: attempt(True))
