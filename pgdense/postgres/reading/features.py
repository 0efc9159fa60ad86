"""Read the columns that are named as `features`, as one vector for each row.

A lone column of floats keeps its type, and is sent in that type's own binary form. Anything else
is first made one array of doubles.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pgdense.compute.kernels import Floats, Ints
from pgdense.errors import SourceError
from pgdense.postgres.catalog import NUMBERS, Column

_PGVECTOR = {"vector": ">f4", "halfvec": ">f2"}
_ARRAYS = {"_float4": ">f4", "_float8": ">f8"}

# A record starts with its number of fields, and then its first field's type and length.
_VECTOR_HEADER = np.dtype([("record", "V12"), ("width", ">u2"), ("unused", "V2")])
_ARRAY_HEADER = np.dtype([("axes", ">i4"), ("nulls, type", "V8"), ("width", ">i4"), ("low", "V4")])


def check_features(columns: Sequence[Column]) -> None:
    for column in columns:
        if column.base.removeprefix("_") not in NUMBERS and column.base not in _PGVECTOR:
            raise SourceError(
                f"feature column {column.name} is {column.type}, not a number, an array of them,"
                " a vector or a halfvec",
                "Name such columns, or cluster a view that casts this one.",
            )


def check_alike_features(fitted: Sequence[Column], new: Sequence[Column]) -> None:
    """Refuse two sources whose features cannot stand in one column without loss."""
    types = {_type_of(fitted), _type_of(new)}
    if len(types) > 1 and types & _PGVECTOR.keys():
        raise SourceError(
            f"the features are {fitted[0].type} in one source, and {new[0].type} in the other",
            "Assign a view that casts them.",
        )


def _type_of(columns: Sequence[Column]) -> str:
    is_kept = len(columns) == 1 and columns[0].base in _PGVECTOR | _ARRAYS
    return columns[0].base if is_kept else "_float8"


def select_features(columns: Sequence[Column]) -> list[str]:
    """Return the items of a select list that carry a row's features."""
    if not columns:
        return []
    if _type_of(columns) == columns[0].base and len(columns) == 1:
        return [f"{columns[0].sql} AS features"]
    # Concatenation would pass over a NULL array, and shift the values after it.
    vector = " || ".join(f"{_as_array(column)}::float8[]" for column in columns)
    present = f"num_nulls({', '.join(column.sql for column in columns)}) = 0"
    return [f"CASE WHEN {present} THEN {vector} END AS features"]


def _as_array(column: Column) -> str:
    if column.base in _PGVECTOR:
        return f"{column.sql}::float4[]"
    return column.sql if column.is_array else f"ARRAY[{column.sql}]"


def feature_count(columns: Sequence[Column]) -> str:
    """Return SQL for the length of a row's features."""
    if _type_of(columns) not in _PGVECTOR:
        return "cardinality(features)"
    declared = columns[0].modifier
    return str(declared) if declared > 0 else "cardinality(features::float4[])"


def feature_bytes(columns: Sequence[Column]) -> str:
    """Return SQL for the size of a row's features as sent or as doubles, whichever is more."""
    each = 12 if _type_of(columns) == "_float8" else 8
    return f"{each} * coalesce({feature_count(columns)}, 0)"


def sent_features(columns: Sequence[Column]) -> str:
    """Return SQL for a row's features in binary, or NULL."""
    if _type_of(columns) not in _PGVECTOR:
        return "array_send(features)"
    # This calls the type's own function, without naming a schema that may be closed to the role.
    return "CASE WHEN features IS NOT NULL THEN record_send(ROW(features)) END"


def parse_features(
    columns: Sequence[Column], sent: bytes, lengths: Ints, order: Ints, width: int | None
) -> Floats:
    """Return the rows in some order, with NaN where any is NULL. The width need not be known."""
    kind, present = _type_of(columns), lengths > 0
    if kind in _PGVECTOR:
        header, element = _VECTOR_HEADER, np.dtype([("value", _PGVECTOR[kind])])
    else:
        header, element = _ARRAY_HEADER, np.dtype([("length", "V4"), ("value", _ARRAYS[kind])])
    data: Any = np.frombuffer(sent, np.uint8)
    starts = (lengths.cumsum() - lengths)[present, None]
    headers = data.take(starts + np.arange(header.itemsize), mode="clip").view(header)[:, 0]
    width = int(headers["width"].max(initial=0)) if width is None else width
    if (headers["width"] != width).any() or (kind in _ARRAYS and (headers["axes"] != 1).any()):
        raise SourceError(
            f"the features ({', '.join(column.name for column in columns)}) are not all flat arrays"
            " of one length",
            "Give every row the same number, or leave the others out with a filter.",
        )
    record = np.dtype([("header", header), ("elements", element, (width,))])
    is_whole = lengths == record.itemsize  # a NULL in an array is sent without a value
    if (is_whole != present).any():
        data = data[np.repeat(is_whole, lengths)]
    features = np.empty((len(order), width))
    positions = np.argsort(order)
    features[positions[is_whole]] = data.view(record)["elements"]["value"]
    features[positions[~is_whole]] = np.nan
    return features
