"""Turns what a user gives for each item, such as weights and times, into arrays for kernels."""

from collections.abc import Iterable, Mapping
from datetime import UTC, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgdense.compute.kernels import Floats, Ints
from pgdense.compute.rows import Rows
from pgdense.errors import ParameterError
from pgdense.spec.kinds import LIMIT
from pgdense.spec.units import parse_duration

_SECOND = np.timedelta64(1, "s")


def _numbers(name: str, values: Any) -> Floats:
    try:
        # Kernels are compiled for one kind of array: contiguous and writable.
        return np.require(values, np.float64, ["C", "A", "W", "E"])
    except (TypeError, ValueError) as error:
        raise ParameterError(
            f"{name} must be an array of numbers: {error}", "Use NaN where one is missing."
        ) from None


def matrix(name: str, values: Any) -> Floats:
    numbers = _numbers(name, values)
    if numbers.ndim not in (1, 2):
        raise ParameterError(f"{name} has the shape {numbers.shape}", "Give one row for each item.")
    return numbers.reshape(-1, 1) if numbers.ndim == 1 else numbers


def with_named_columns(given: Mapping[str, Any], measures: Iterable[str]) -> dict[str, Any]:
    """Put values in place of the names of a data frame's columns, which then leave the items."""
    frame, values = given["items"], {}
    used: set[str] = set()
    columns = list(getattr(frame, "columns", ()))
    for parameter in (*measures, "group_by"):
        value = given.get(parameter)
        names: Any = [value] if isinstance(value, str) else value
        are_several = parameter == "group_by" and isinstance(value, list | tuple) and value
        if are_several and all(isinstance(name, str) and name in columns for name in names):
            values[parameter] = frame.groupby(list(names), dropna=False).ngroup()
        elif not isinstance(value, str):
            continue
        elif value in columns:
            values[parameter] = frame[value]
        else:
            raise ParameterError(
                f"{parameter} is {value!r}, and the items have no such column",
                f"Use one of {', '.join(map(str, columns))}."
                if columns
                else "Give a data frame, or one value for each item.",
            )
        used.update(names)
    return {**given, **values, "items": frame.drop(columns=list(used)) if used else frame}


def as_numbers(times: Any, name: str, given: Any) -> tuple[Any, float]:
    """Return times as numbers, and a duration in their unit."""
    span = given
    try:
        are_dates = np.asarray(times).dtype.kind in "MO"
        if isinstance(span, timedelta | np.timedelta64):
            times, span = _seconds(times), np.timedelta64(span) / _SECOND
        elif isinstance(span, str) and (seconds := parse_duration(span)) is not None:
            times, span = _seconds(times) if are_dates else _as_seconds(times), seconds
        elif np.asarray(times).dtype.kind == "M":
            raise TypeError
        span = LIMIT.check(name, span)
    except (TypeError, ValueError):
        raise ParameterError(
            f"{name} cannot be {given!r} for these times",
            "Give datetimes with a timedelta or text such as '30 days', or numbers with a number"
            " of 0 or more.",
        ) from None
    return times, span


def _as_seconds(times: Any) -> Floats:
    """As in a table, text reads numbers as seconds, which milliseconds since 1970 are not."""
    seconds = _numbers("time", times)
    if (np.abs(seconds[np.isfinite(seconds)]) > 1e11).any():
        raise ValueError
    return seconds


def _seconds(times: Any) -> Floats:
    times = np.asarray(times)
    if times.dtype == object:  # numpy has no time zones
        naive = [
            t.astimezone(UTC).replace(tzinfo=None) if getattr(t, "tzinfo", None) else t
            for t in times
        ]
        times = np.array([None if t != t else t for t in naive], "datetime64[us]")
    return (times - np.datetime64(0, "us")) / _SECOND


def rows_without_places(count: int, given: Mapping[str, Any], measures: Iterable[str]) -> Rows:
    columns = {name: given[name] for name in (*measures, "group_by") if given.get(name) is not None}
    for name, values in columns.items():
        if np.shape(values) != (count,):
            raise ParameterError(
                f"{name} has the shape {np.shape(values)}",
                f"Give one value for each of the {count:,} items.",
            )
    groups = _group_codes(np.asarray(columns.pop("group_by"))) if "group_by" in columns else None
    numbers = {name: _numbers(name, values) for name, values in columns.items()}
    return Rows(np.arange(count), np.empty((count, 0)), numbers, groups)


def _group_codes(values: NDArray[Any]) -> Ints:
    if values.dtype != object:
        return np.unique(values, return_inverse=True)[1]
    # Objects may not be sortable. NaN, which differs from itself, joins None in one group.
    codes: dict[Any, int] = {}
    keys = (None if isinstance(value, float) and value != value else value for value in values)
    return np.fromiter((codes.setdefault(key, len(codes)) for key in keys), np.int64)
