"""Load columns into any table of a result, matching them with its layout by name."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pgdense.compute.kernels import Flags
from pgdense.compute.pool import chunks
from pgdense.postgres.catalog import INTEGER_BYTES, same_key
from pgdense.postgres.packing import array_literal
from pgdense.postgres.reading.keys import decoded_key
from pgdense.postgres.reading.row_query import carried_alias, key_aliases
from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.results.binary_copy import FixedWidth, copy_chunks
from pgdense.postgres.results.layout import Layout, column_list
from pgdense.postgres.results.refill import Target
from pgdense.postgres.session import as_json, literal, text_array
from pgdense.postgres.times import from_seconds
from pgdense.spec import tables
from pgdense.spec.tables import (
    GROUP,
    JSON,
    KEPT,
    KEY,
    MEMBER,
    OTHER_ROW,
    POINT,
    POLYGONS,
    TIME,
    Column,
)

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
    layout, session = target.layout, target.session
    if (
        target.old is None
        and session.should_copy(len(batch[layout.fields[0].declared.name]))
        and (fields := fixed_width_columns(layout, selection, batch))
    ):
        session.copy(f"{target.table} ({column_list(layout.fields)})", copy_chunks(fields))
        return
    for some in _selects(layout, selection, batch, has_parameters=True):
        target.load(some.query(), *some.parameters)


def as_queries(layout: Layout, selection: Selection, batch: Mapping[str, Any]) -> Iterator[str]:
    """Yield queries that have the rows written into them, in order and under their names."""
    for some in _selects(layout, selection, batch, has_parameters=False):
        names = column_list(layout.fields)
        yield f"SELECT * FROM ({some.query(in_order=True)}) AS given({names})"


def fixed_width_columns(
    layout: Layout, selection: Selection, batch: Mapping[str, Any]
) -> list[FixedWidth] | None:
    """Return the values of each field, if the database is not needed to make any of them."""
    has_keys = selection.keys_in_memory is not None and (
        selection.source.key[0].base == "uuid" or not selection.session.recodes_text
    )
    if not (selection.source.integer_key or has_keys) or not all(
        (c.type in _WIDTHS or c.type in _RANKS or c.type.values)
        and isinstance(batch[c.name], np.ndarray)
        for c in layout.columns
    ):
        return None
    batch = _arrays(layout, batch)
    return [_to_copy(column, selection, batch) for column in layout.columns]


def _arrays(layout: Layout, batch: Mapping[str, Any]) -> dict[str, Any]:
    return {c.name: _typed(c, batch["key" if c.type == KEPT else c.name]) for c in layout.columns}


def _selects(
    layout: Layout, selection: Selection, batch: Mapping[str, Any], has_parameters: bool
) -> Iterator["_Select"]:
    batch = _arrays(layout, batch)
    for start, stop in chunks(len(next(iter(batch.values()))), _VALUES_PER_STATEMENT // len(batch)):
        some = {name: values[start:stop] for name, values in batch.items()}
        yield _Select(layout, selection, some, has_parameters)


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
    """This builds a query that gives the rows of a batch from its parameters, or from literals."""

    def __init__(
        self, layout: Layout, selection: Selection, batch: Mapping[str, Any], has_parameters: bool
    ) -> None:
        self._selection, self._source, self._batch = selection, selection.source, batch
        self._has_parameters = has_parameters
        self.parameters: list[str | bytes] = []
        self._unnested: list[str] = []
        self._joins: dict[str, str] = {}
        self._values: list[str] = []
        for column in layout.columns:
            self._values += self._kept() if column.type == KEPT else self._values_of(column)

    def query(self, in_order: bool = False) -> str:
        rest = ""
        if self._joins:
            # Unlike IS NOT NULL, this leaves the joins FULL.
            position = self._position()
            rest = f"{' '.join(self._joins.values())} WHERE num_nulls({position}) = 0"
            rest += f" ORDER BY {position}" if in_order or "key" not in self._batch else ""
        given = f"(SELECT {', '.join(self._unnested)}) AS given"
        return f"SELECT {', '.join(self._values)} FROM {given} {rest}"

    def _position(self) -> str:
        return self._each(f"generate_series(0, {len(next(iter(self._batch.values()))) - 1})")

    def _kept(self) -> list[str]:
        source, key = self._source, self._values[0]
        if self._selection.keys_in_memory is not None:
            self._join("key", same_key(source.key, ["key_row.key_0"], [key]))
        elif "key" not in self._joins:
            self._join_by_rank("key", key)
        return [f"key_row.{carried_alias(source, column)}" for column in source.kept]

    def _values_of(self, column: Column) -> list[str]:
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
            codes = self._parameter(values.astype(np.uint8).tobytes())
            code = f"get_byte({codes}, {self._position()})"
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
                else self._position()
            )
            return [decoded_key(self._source.key[0], data, keys.itemsize, f"{position}::int")]
        value = self._array(values, present)
        if kind in _RANKS and not self._source.integer_key:
            return self._key_of(value, column)
        return [from_seconds(self._source.measures["time"], value) if kind == TIME else value]

    def _key_of(self, rank: str, column: Column) -> list[str]:
        self._join_by_rank(column.name, rank)
        return [f"{column.name}_row.{key}" for key in key_aliases(self._source)]

    def _join_by_rank(self, name: str, rank: str) -> None:
        ranks = self._batch[name]
        within = f"rank BETWEEN '{ranks.min()}'::int8 AND '{ranks.max()}'::int8"
        self._join(name, f"{name}_row.rank = {rank}", within)

    def _join(self, name: str, condition: str, where: str = "true") -> None:
        """Join the source rows that a column refers to, as NAME_row.

        A FULL JOIN is never a nested loop, however few rows the planner expects of the source.
        """
        rows = f"(SELECT * FROM {self._selection.sql} WHERE {where})"
        self._joins[name] = f"FULL JOIN {rows} AS {name}_row ON {condition}"

    def _array(self, values: Any, present: Flags | None = None) -> str:
        element = "float8" if values.dtype.kind == "f" else "int8"
        return self._each(f"unnest({self._parameter(array_literal(values, present))}::{element}[])")

    def _each(self, rows: str) -> str:
        self._unnested.append(f"{rows} AS c{len(self._unnested)}")
        return f"c{len(self._unnested) - 1}"

    def _parameter(self, value: str | bytes) -> str:
        if not self._has_parameters:
            return literal(value) if isinstance(value, str) else f"decode('{value.hex()}', 'hex')"
        self.parameters.append(value)
        return f"${len(self.parameters)}"
