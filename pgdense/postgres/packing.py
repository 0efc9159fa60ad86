"""Move whole columns of numbers between NumPy and SQL.

An aggregate packs a column into one binary value, which is several times faster to fetch than one
message for each row.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from pgdense.postgres.catalog import Column


def key_order(names: Sequence[str], key: Sequence[Column]) -> str:
    pairs = zip(names, key, strict=True)
    return ", ".join(f'{name} COLLATE "C"' if column.collation else name for name, column in pairs)


def as_double(column: Column) -> str:
    exact = f"{column.sql}::float8"
    if column.base != "float4":
        return exact
    # A real's text has the fewest digits that identify it, so by way of that 0.7 stays 0.7.
    return f"CASE WHEN {exact} = trunc({exact}) THEN {exact} ELSE {column.sql}::text::float8 END"


def packed(value: str) -> str:
    return f"string_agg({value}, '')"


def packed_floats(*values: str) -> str:
    return packed(" || ".join(f"float8send(coalesce({value}, 'NaN'))" for value in values))


def unpack(value: bytes | None, dtype: str) -> Any:
    values = np.frombuffer(value or b"", dtype)
    return values.astype(values.dtype.newbyteorder("="))


def number(value: float) -> str:
    return f"'{float(value)!r}'::float8"


def array_literal(values: Any, present: Any = None) -> str:
    """Write numbers as an array's text. PostgreSQL reads JSON's null, NaN and Infinity too."""
    items = values.tolist()
    for index in () if present is None else np.flatnonzero(~present).tolist():
        items[index] = None
    return "{" + json.dumps(items, separators=(",", ""))[1:-1] + "}"
