"""A layer is a table of a result on its way to a frame or a file."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, get_args

from pgdense.errors import ParameterError

if TYPE_CHECKING:
    import numpy as np
    import pyproj

Columns: TypeAlias = "dict[str, np.ma.MaskedArray[Any, Any]]"

Dtype: TypeAlias = Literal["bool", "int16", "int32", "int64", "float32", "float64"]
# Arrays hold the others as Python objects: a geometry as WKB, and a SQL array as a list.
Value: TypeAlias = (
    Dtype
    | Literal["decimal", "text", "uuid", "bytes", "json", "geometry"]
    | Literal["date", "time", "timestamp", "timestamptz", "interval"]
)
DTYPES = get_args(Dtype)

_FIRST_ROWS, _MOST_ROWS, _BATCH_BYTES = 1000, 50_000, 2**24


class Field(NamedTuple):
    value: Value
    digits: int | None = None  # of a decimal that is declared to be whole
    shape: str = "Unknown"  # of a geometry, as GDAL names it
    crs: "pyproj.CRS | None" = None


@dataclass(frozen=True)
class Layer:
    name: str
    fields: Mapping[str, Field]
    geometry: str | None  # the field that a map shows
    rows: int  # about so many
    batches: Iterator[Columns]  # at least one


def check_table(part: str, parts: Collection[str]) -> None:
    if part not in parts:
        raise ParameterError(f"table cannot be {part!r}", f"Use {' or '.join(parts)}.")


def unused_name(name: str, taken: Collection[str]) -> str:
    """Number a name if it is taken in any letter case, as files do not tell those apart."""
    lowered = {each.lower() for each in taken}
    names = (name if number == 1 else f"{name}_{number}" for number in range(1, len(taken) + 2))
    return next(each for each in names if each.lower() not in lowered)


def batch_rows(last: "Columns | None") -> int:
    """Return how many rows the next batch is to have, as a row may hold a coastline."""
    if last is None:
        return _FIRST_ROWS
    count = len(next(iter(last.values())))
    sample = [column.data[:: count // _FIRST_ROWS or 1] for column in last.values()]
    size = sum(64 + _length(value) for values in sample for value in values.tolist())
    return max(min(_BATCH_BYTES * len(sample[0]) // max(size, 1), _MOST_ROWS), 1)


def _length(value: object) -> int:
    if isinstance(value, list | dict):
        return 32 * len(value)
    return len(value) if isinstance(value, bytes | str) else 0
