"""Load columns into any table of a result, matching them with its layout by name."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pgdense.compute.kernels import Flags
from pgdense.compute.pool import chunks
from pgdense.postgres.catalog import INTEGER_BYTES
from pgdense.postgres.packing import array_literal
from pgdense.postgres.reading.keys import decoded_key
from pgdense.postgres.reading.row_query import key_aliases
from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.results.binary_copy import FixedWidth, copy_chunks
from pgdense.postgres.results.layout import column_list
from pgdense.postgres.results.refill import Target
from pgdense.postgres.session import as_json, literal, text_array
from pgdense.postgres.times import from_seconds
from pgdense.spec import tables
from pgdense.spec.tables import GROUP, JSON, KEY, MEMBER, OTHER_ROW, POINT, POLYGONS, TIME, Column

_VALUES_PER_STATEMENT = 6_000_000
_RANKS = (KEY, MEMBER, OTHER_ROW)
_WIDTHS = {
    tables.BOOLEAN: 1,
    tables.INTEGER: 4,
    tables.BIGINT: 8,
    tables.FLOAT: 8,
    tables.FINITE: 8,
}
_WHOLE_NUMBERS = (tables.BOOLEAN, tables.INTEGER, tables.BIGINT)


def write_rows(target: Target, selection: Selection, batch: Mapping[str, Any]) -> None:
    """Each column is an array, a `Wkb`, or a list of what JSON can hold. A key is a rank."""
    columns = target.layout.columns
    batch = {column.name: _typed(column, batch[column.name]) for column in columns}
    count = len(next(iter(batch.values())))
    if target.session.should_copy(count) and _can_copy(target, selection, batch):
        fields = [_to_copy(column, selection, batch) for column in columns]
        into = f"{target.table} ({column_list(target.layout.fields)})"
        target.session.copy(into, copy_chunks(fields))
        return
    for start, stop in chunks(count, _VALUES_PER_STATEMENT // len(columns)):
        some = _Select(selection, {name: values[start:stop] for name, values in batch.items()})
        values = [value for column in columns for value in some.values_of(column)]
        target.load(some.query(values), *some.parameters)


def is_present(column: Column, batch: Mapping[str, Any]) -> Flags | None:
    """Return where a column is not NULL, or None if it cannot be."""
    values, kind = batch[column.name], column.type
    if kind == OTHER_ROW:
        return values != batch["key"]
    if kind in (KEY, MEMBER) or kind.values:
        return None
    if values.dtype.kind == "f":
        return np.isfinite(values) if kind.finite else ~np.isnan(values)
    return values >= 0


def _typed(column: Column, values: Any) -> Any:
    if not isinstance(values, np.ndarray) or column.type not in _WIDTHS:
        return values
    if column.type not in _WHOLE_NUMBERS:
        return values.astype(np.float64, copy=False)
    values = np.nan_to_num(values, nan=-1) if values.dtype.kind == "f" else values
    return values.astype(np.int64, copy=False)


def _can_copy(target: Target, selection: Selection, batch: Mapping[str, Any]) -> bool:
    session, keys = target.session, selection.keys_in_memory
    has_keys = keys is not None and (
        selection.source.key[0].base == "uuid" or not session.recodes_text
    )
    return (
        target.old is None
        and (selection.source.integer_key or has_keys)
        and all(
            c.type in _WIDTHS or c.type in _RANKS or c.type.values for c in target.layout.columns
        )
        and all(isinstance(values, np.ndarray) for values in batch.values())
    )


def _to_copy(column: Column, selection: Selection, batch: Mapping[str, Any]) -> FixedWidth:
    values, kind, present = batch[column.name], column.type, is_present(column, batch)
    if kind not in _RANKS:
        return FixedWidth(values, present, _WIDTHS.get(kind, 0), kind.values)
    if (keys := selection.keys_in_memory) is None:
        return FixedWidth(values, present, INTEGER_BYTES[selection.source.key[0].base])
    # A uuid's last bytes may be zeros, and are no padding.
    keys = keys.view("V16") if selection.source.key[0].base == "uuid" else keys
    return FixedWidth(keys.take(values - 1), present, keys.itemsize)


class _Select:
    """This builds a query that gives the rows of a batch from its parameters."""

    def __init__(self, selection: Selection, batch: Mapping[str, Any]) -> None:
        self._selection, self._source, self._batch = selection, selection.source, batch
        self.parameters: list[str | bytes] = []
        self._unnested: list[str] = []
        self._joins: list[str] = []

    def query(self, values: list[str]) -> str:
        order = "ORDER BY 1" if self._joins and "key" not in self._batch else ""
        given = f"(SELECT {', '.join(self._unnested)}) AS given"
        return f"SELECT {', '.join(values)} FROM {given} {' '.join(self._joins)} {order}"

    def values_of(self, column: Column) -> list[str]:
        kind, values = column.type, self._batch[column.name]
        if isinstance(values, list):
            item = self._each(f"jsonb_array_elements({self._parameter(as_json(values))}::jsonb)")
            if kind == GROUP:
                return self._selection.groups.decoders(item)
            return [item if kind == JSON else f"({item} #>> '{{}}')::{kind.name}"]
        if kind in (POINT, POLYGONS):
            lengths = values.lengths
            first, length = self._array(lengths.cumsum() - lengths + 1), self._array(lengths)
            wkb = f"substr({self._parameter(values.data)}::bytea, {first}::int, {length}::int)"
            srid = self._selection.srid or 0
            return [f"{self._source.postgis}.ST_GeomFromWKB(nullif({wkb}, ''), {srid})"]
        if kind.values:
            position = self._each(f"generate_series(0, {len(values) - 1})")
            code = f"get_byte({self._parameter(values.astype(np.uint8).tobytes())}, {position})"
            return [f"({literal(text_array(kind.values))}::text[])[{code} + 1]"]
        if kind in _WHOLE_NUMBERS:  # quicker than writing NULL into the text
            value = f"nullif({self._array(np.maximum(values, -1))}, -1)"
            return [f"{value} = 1" if kind == tables.BOOLEAN else value]
        present = is_present(column, self._batch)
        if kind in _RANKS and (keys := self._selection.keys_in_memory) is not None:
            data = f"{self._parameter(keys.take(values - 1).tobytes())}::bytea"
            position = (
                self._array(np.arange(len(values)), present)
                if present is not None
                else self._each(f"generate_series(0, {len(values) - 1})")
            )
            return [decoded_key(self._source.key[0], data, keys.itemsize, f"{position}::int")]
        value = self._array(values, present)
        if kind in _RANKS and not self._source.integer_key:
            return self._key_of(value, column)
        return [from_seconds(self._source.measures["time"], value) if kind == TIME else value]

    def _key_of(self, rank: str, column: Column) -> list[str]:
        alias, ranks = f"row_{len(self._joins)}", self._batch[column.name]
        join = "LEFT JOIN" if column.type == OTHER_ROW else "JOIN"
        self._joins.append(
            f"{join} {self._selection.sql} AS {alias} ON {alias}.rank = {rank}"
            f" AND {alias}.rank BETWEEN {ranks.min()} AND {ranks.max()}"
        )
        return [f"{alias}.{key}" for key in key_aliases(self._source)]

    def _array(self, values: Any, present: Flags | None = None) -> str:
        element = "float8" if values.dtype.kind == "f" else "int8"
        return self._each(f"unnest({self._parameter(array_literal(values, present))}::{element}[])")

    def _each(self, rows: str) -> str:
        self._unnested.append(f"{rows} AS c{len(self._unnested)}")
        return f"c{len(self._unnested) - 1}"

    def _parameter(self, value: str | bytes) -> str:
        self.parameters.append(value)
        return f"${len(self.parameters)}"
