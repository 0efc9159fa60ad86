"""Turn columns into Arrow arrays of the few types that every file format has."""

import json
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from pgdense.spec.layers import DTYPES, Field, Value

_DIGITS_OF_INT64 = 18


def _plain(value: object) -> object:
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == int(value) else float(value)
    return str(value)


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True, default=_plain)


def as_hex(value: bytes) -> str:
    return f"\\x{value.hex()}"


_TYPES: dict[Value, tuple[Any, Callable[[Any], Any] | None]] = {
    "decimal": (pa.float64(), float),
    "text": (pa.string(), None),
    "uuid": (pa.string(), str),
    "bytes": (pa.string(), as_hex),
    "json": (pa.string(), _as_json),
    "geometry": (pa.binary(), None),
    "date": (pa.date32(), None),
    "time": (pa.string(), str),
    "timestamp": (pa.timestamp("us"), None),
    "timestamptz": (pa.timestamp("us", "UTC"), None),
    "interval": (pa.float64(), timedelta.total_seconds),
}


def to_arrow(column: np.ma.MaskedArray[Any, Any], field: Field) -> Any:
    if field.value in DTYPES:
        return pa.array(column.data, mask=np.ma.getmaskarray(column))
    if field.digits is None:
        return mapped(column, *_TYPES[field.value])
    if field.digits > _DIGITS_OF_INT64:
        return mapped(column, pa.string(), "{:f}".format)
    return mapped(column, pa.int64(), lambda number: int(number) if number.is_finite() else None)


def mapped(
    column: np.ma.MaskedArray[Any, Any], kind: Any, convert: Callable[[Any], Any] | None
) -> Any:
    values = column.tolist()
    if convert:
        values = [None if each is None else convert(each) for each in values]
    return pa.array(values, kind)


def to_shapes(column: np.ma.MaskedArray[Any, Any]) -> Any:
    with np.errstate(invalid="ignore"):  # a coordinate may be NaN
        return shapely.from_wkb(column.data, on_invalid="fix")


def to_wkt(shapes: Any) -> Any:
    with np.errstate(invalid="ignore"):
        return pa.array(shapely.to_wkt(shapes, rounding_precision=-1), pa.string())
