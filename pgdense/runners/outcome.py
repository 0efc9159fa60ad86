"""An outcome goes back to SQL, where a routine turns it into notices or an error."""

import logging
from collections.abc import Mapping
from typing import Any

from pgdense.errors import PgdenseError
from pgdense.spec.declarations import Declaration
from pgdense.spec.reports import describe


def success(operation: Declaration, report: Mapping[str, Any]) -> dict[str, Any]:
    return {"summary": describe(operation, report), "report": report}


def failure(error: Exception) -> dict[str, Any]:
    if isinstance(error, MemoryError):
        error = PgdenseError("pgdense ran out of memory", "Lower memory.", "53200")
    elif not isinstance(error, PgdenseError):
        logging.getLogger(__name__).error("a call failed unexpectedly", exc_info=error)
        error = PgdenseError(
            f"pgdense failed unexpectedly with {type(error).__name__}",
            "Nothing was changed. This is a bug; the server's or the worker's log has the details.",
            "XX000",
        )
    return {"error": {"message": error.message, "hint": error.hint, "sqlstate": error.sqlstate}}
