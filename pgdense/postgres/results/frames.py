"""Read the rows of a query as columns of NumPy arrays, whatever their types."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC
from typing import Any

import numpy as np

from pgdense.postgres.pipeline import Parameter, Row
from pgdense.postgres.reading.source import postgis_schema
from pgdense.postgres.session import Session, as_json
from pgdense.spec.layers import DTYPES, Columns, Value, batch_rows

_VALUES: dict[str, Value] = {
    "boolean": "bool",
    "smallint": "int16",
    "integer": "int32",
    "bigint": "int64",
    "real": "float32",
    "double precision": "float64",
    "numeric": "decimal",
    "text": "text",
    "character varying": "text",
    "character": "text",
    "uuid": "uuid",
    "bytea": "bytes",
    "json": "json",
    "jsonb": "json",
    "date": "date",
    "time without time zone": "time",
    "timestamp without time zone": "timestamp",
    "timestamp with time zone": "timestamptz",
    "interval": "interval",
}
# Python's times have these limits, and no infinity.
_LIMITS: dict[Value, tuple[str, str]] = {
    "date": ("0001-01-01", "9999-12-31"),
    "time": ("00:00", "23:59:59.999999"),
    "timestamp": ("0001-01-01", "9999-12-31 23:59:59.999999"),
    "timestamptz": ("0001-01-01", "9999-12-31 23:59:59.999999"),
    "interval": ("1000000 years ago", "1000000 years"),
}

_UNDER_DOMAINS = """
WITH RECURSIVE typed AS (
    SELECT given, to_regtype(given)::oid AS type, -1 AS modifier
    FROM json_array_elements_text($1::json) AS given
    UNION ALL
    SELECT given, typbasetype, typtypmod FROM typed JOIN pg_type t ON t.oid = type AND typtype = 'd'
)
SELECT given, format_type(type, modifier)
FROM typed JOIN pg_type t ON t.oid = type AND typtype <> 'd'
"""


def _known_value(declared: str) -> Value | None:
    name = re.sub(r"\([\w,-]+\)", "", declared)
    if re.fullmatch(r"(.+\.)?(geometry|geography)", name):
        return "geometry"
    return "json" if name.endswith("[]") else _VALUES.get(name)


def value_of(base_type: str) -> Value:
    return _known_value(base_type) or "text"


def base_types(session: Session, types: Mapping[str, str]) -> dict[str, str]:
    """Return the columns' types with each domain replaced by the type under it."""
    unknown = sorted({each for each in types.values() if not _known_value(each)})
    rows = session.ask_once(_UNDER_DOMAINS, as_json(unknown))() if unknown else []
    found: dict[str, str] = dict(rows)
    return {name: found.get(each, each) for name, each in types.items()}


def as_wkb(postgis: str, shape: str) -> str:
    # Shapely knows neither curves nor surfaces.
    return f"{postgis}.ST_AsBinary({postgis}.ST_ForceSFS({shape}::{postgis}.geometry), 'NDR')"


def fetch_columns(
    session: Session, query: str, parameters: Sequence[Parameter], types: Mapping[str, str]
) -> Columns:
    """Return the columns of a query, which have these names and types in turn. NULL is masked."""
    types = base_types(session, types)
    return as_columns(session.query(_converting(session, query, types), *parameters), types)


def stream_columns(session: Session, query: str, types: Mapping[str, str]) -> Iterator[Columns]:
    """Yield the same in one or more batches of bounded size. The types must be no domains."""
    session.ask(f"DECLARE pgdense_rows NO SCROLL CURSOR FOR {_converting(session, query, types)}")
    batch = None
    while True:
        wanted = batch_rows(batch)
        rows = session.query(f"FETCH {wanted} FROM pgdense_rows")
        batch, is_last = as_columns(rows, types), len(rows) < wanted
        del rows
        yield batch
        if is_last:
            break
    session.ask("CLOSE pgdense_rows").may_fail = False


def concatenate_columns(batches: Sequence[Columns], names: Iterable[str]) -> Columns:
    return {
        name: np.ma.MaskedArray(
            np.concatenate([batch[name].data for batch in batches]),
            np.concatenate([np.ma.getmaskarray(batch[name]) for batch in batches]),
        )
        for name in names
    }


def _converting(session: Session, query: str, types: Mapping[str, str]) -> str:
    names = [f"column_{index}" for index in range(len(types))]
    values = (_converted(session, *each) for each in zip(names, types.values(), strict=True))
    return f"SELECT {', '.join(values)} FROM ({query}\n) AS fetched({', '.join(names)})"


def _converted(session: Session, column: str, declared: str) -> str:
    """Return an expression whose every value psycopg can load."""
    value = value_of(declared)
    if value == "geometry":
        return as_wkb(postgis_schema(session), column)
    if value in _LIMITS:
        low, high = _LIMITS[value]
        time = f"({column} AT TIME ZONE 'UTC')" if value == "timestamptz" else column
        clamped = f"WHEN {time} < '{low}' THEN '{low}' WHEN {time} > '{high}' THEN '{high}'"
        return f"CASE {clamped} ELSE {time} END"
    if declared.endswith("[]") and value_of(declared[:-2]) not in (*DTYPES, "decimal", "uuid"):
        return f"{column}::text[]"
    return f"{column}::text" if value == "text" else column


def as_columns(rows: Sequence[Row], types: Mapping[str, str]) -> Columns:
    return {
        name: _as_array([row[index] for row in rows], value_of(declared))
        for index, (name, declared) in enumerate(types.items())
    }


def _as_array(values: list[Any], value: Value) -> np.ma.MaskedArray[Any, Any]:
    if value == "timestamptz":
        values = [each and each.replace(tzinfo=UTC) for each in values]
    is_null = np.array([each is None for each in values], np.bool_)
    array = np.fromiter(values, object, len(values))
    if value in DTYPES:
        array[is_null] = 0
        array = array.astype(value)
    return np.ma.MaskedArray(array, is_null)
