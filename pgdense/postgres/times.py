"""Times travel as seconds since 1970, and a numeric time column as its own numbers."""

import math
from contextlib import suppress

from pgdense.errors import ParameterError
from pgdense.postgres.catalog import Column
from pgdense.postgres.session import DATA_EXCEPTION, Session, ignoring

_FROM_SECONDS = {
    "timestamptz": "to_timestamp({})",
    "timestamp": "(to_timestamp({}) AT TIME ZONE 'UTC')",
    "date": "(to_timestamp({}) AT TIME ZONE 'UTC')::date",
}
TIME_TYPES = tuple(_FROM_SECONDS)
_STORED_AS = {
    "timestamptz": "timestamp with time zone",
    "timestamp": "timestamp without time zone",
    "date": "date",
}


def from_seconds(column: Column, value: str) -> str:
    return _FROM_SECONDS.get(column.base, "{}").format(value)


def stored_type(column: Column) -> str:
    return _STORED_AS.get(column.base, "double precision")


def time_span(session: Session, column: Column, text: str) -> float:
    """Return `time_eps` in the unit in which the column is read."""
    span = None
    with suppress(ValueError):
        span = float(text)
    if span is not None and 0 < span < math.inf and column.base in TIME_TYPES:
        raise ParameterError(
            f"time_eps is a bare {text}, and {column.name} is {column.type}",
            f"Give its unit, such as '{text} minutes' or '{text} days'.",
        )
    if span is None:
        with ignoring(DATA_EXCEPTION), session.transaction():
            span = session.value("SELECT date_part('epoch', $1::interval)", text)
    if span is None or not span >= 0:
        raise ParameterError(
            f"time_eps cannot be {text!r}", "Write it like '30 minutes', '2 hours' or '1 day'."
        )
    return span


def check_seconds(column: Column, text: str, largest: float) -> None:
    """Refuse an interval for a numeric column that is too large to hold seconds."""
    with suppress(ValueError):
        float(text)
        return
    if column.base not in TIME_TYPES and largest > 1e11:
        raise ParameterError(
            f"time_eps is '{text}', but {column.name} holds {largest:g}, too much to be seconds",
            "Give time_eps as a bare number in the column's own unit.",
        )
