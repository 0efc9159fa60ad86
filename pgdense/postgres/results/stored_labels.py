"""Read stored labels or memberships beside a run's new ones, so that only changes get written.

Rows are matched by *rank*: an integer key itself, or any other key's place in the selection.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from pgdense.compute.kernels import Ints
from pgdense.compute.rows import NONE
from pgdense.compute.store import Columns
from pgdense.errors import DamagedResultError, OutputError, SourceChangedError
from pgdense.postgres.catalog import Column, Relation, same_key
from pgdense.postgres.packing import packed, unpack
from pgdense.postgres.reading.keys import packed_keys, ranks_among, unpack_keys
from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.results.column_types import fits, holds_same_keys
from pgdense.postgres.results.layout import Field, Layout
from pgdense.postgres.session import select_list
from pgdense.spec import tables
from pgdense.spec.tables import BOOLEAN, FINITE, FLOAT, KEY, OTHER_ROW, ROLES

MOST_ROWS = 2_000_000  # in one statement
_ROWS_PER_READ = 12_000_000  # keeps what one statement returns far below PostgreSQL's 1 GB
_FEW_ROWS = 65_536
_KEY = "key"  # in place of a dtype

_ROLE_OF_INITIAL = np.full(256, len(ROLES), np.uint8)
_ROLE_OF_INITIAL[[ord(role[0]) for role in ROLES]] = range(len(ROLES))


class StoredLabels:
    def __init__(self, selection: Selection, table: Relation, layout: Layout) -> None:
        self._selection, self._table, self._part = selection, table, layout.part
        key, stored = selection.source.key, {column.name: column for column in table.columns}
        self._key = [stored.get(each.name, Column("")) for each in layout.fields[: len(key)]]
        if len(table.primary_key) == layout.key_length:  # which the user may have renamed
            self._key = table.primary_key[: len(key)]
        self._columns = {c: fields for c, fields in layout.columns.items() if c.type != KEY}
        # These read as NULL, as they will be once the table has been given the layout's columns.
        self._lacking = {
            column
            for column, fields in self._columns.items()
            if not all(f.name in stored and _holds_values(stored[f.name], f) for f in fields)
        }
        for old, new in zip(self._key, key, strict=True):
            if not holds_same_keys(old, new.base_type):
                raise OutputError(
                    f"the source's key has another type now than in {table.label}",
                    "Alter the result's key to match, or run its algorithm again, with replace.",
                )
        self._in_memory = selection.keys_in_memory
        self._joins_ranks = not selection.source.integer_key and self._in_memory is None
        if self._joins_ranks:
            selection.stage()
        self._last_read: dict[tuple[int, int], Columns] = {}

    def beside(self, batch: Columns) -> Iterator[tuple[Columns, Columns]]:
        """Cut a batch in key order into pieces, each with the stored rows in its range of keys."""
        keys = batch["key"]
        # The memberships of one row stay together.
        middle = keys.searchsorted(keys[len(keys) // 2]) or keys.searchsorted(keys[0], "right")
        can_halve, stored = middle < len(keys), None
        if self._in_memory is not None:
            stored = self.between(int(keys[0]), int(keys[-1]))
        elif len(keys) <= MOST_ROWS or not can_halve:
            # The source may have shrunk, and left far more stored rows than the budget allows for.
            limit = 2 * len(keys) + _FEW_ROWS if can_halve else None
            stored = self._read(int(keys[0]), int(keys[-1]), limit)
        if stored is not None:
            yield batch, stored
            return
        for half in (slice(middle), slice(middle, None)):
            yield from self.beside({name: column[half] for name, column in batch.items()})

    def between(self, first: int, last: int) -> Columns:
        """Return the stored rows in a range of ranks, if the keys are in memory.

        Rank 0 has the rows whose key has left the source, and `stored_key` has each row's key.
        """
        ranks = self._whole["key"]
        span = slice(ranks.searchsorted(first), ranks.searchsorted(last, "right"))
        return {name: column[span] for name, column in self._whole.items()}

    @cached_property
    def _whole(self) -> Columns:
        assert self._in_memory is not None
        stored = self._select(self._columns, f"num_nulls(old.{self._key[0].sql}) = 0")
        stored["stored_key"] = stored["key"]
        for name in ("key", *(column.name for column in self._columns if column.type == OTHER_ROW)):
            stored[name] = ranks_among(self._in_memory, stored[name])
        order = np.argsort(stored["key"], kind="stable")
        return {name: column.take(order) for name, column in stored.items()}

    def positions(self, batch: Columns, stored: Columns) -> Ints:
        """Return for each stored row the row of the batch with the same primary key, or -1."""
        keys = batch["key"]
        if self._part == "labels" and np.array_equal(keys, stored["key"]):
            return np.arange(len(keys))
        rows = np.searchsorted(keys, stored["key"])
        is_there = keys[rows] == stored["key"]
        if self._part == "memberships":
            pairs = np.searchsorted(keys, keys) << 32 | batch["cluster_id"]
            wanted, order = rows << 32 | stored["cluster_id"], np.argsort(pairs, kind="stable")
            rows = order[np.searchsorted(pairs[order[:-1]], wanted)]
            is_there &= pairs[rows] == wanted
        return np.where(is_there, rows, -1)

    def read_valid(self, names: Sequence[str], expected: int) -> Columns:
        """Read some columns of the `expected` rows that were not skipped, as `fit` gave them."""
        columns, pages = [c for c in self._columns if c.name in names], list[Columns]()
        if len(set(columns) - self._lacking) < len(names):
            raise DamagedResultError(self._table.label)
        while not pages or len(pages[-1]["key"]) == _ROWS_PER_READ:
            after = f" AND {self._rank} > {pages[-1]['key'][-1]}" if pages else ""
            rest = f"old.role <> 'skipped'{after} ORDER BY {self._rank} LIMIT {_ROWS_PER_READ}"
            pages.append(self._select(columns, rest))
        stored = {name: np.concatenate([page[name] for page in pages]) for name in pages[0]}
        keys = stored.pop("key")
        if len(keys) != expected:  # a key with no rank is that of a row that has left the source
            is_source = not self._selection.source.integer_key
            raise SourceChangedError if is_source else DamagedResultError(self._table.label)
        for name in (column.name for column in columns if column.type == OTHER_ROW):
            rows = np.searchsorted(keys[:-1], stored[name])
            stored[name] = np.where(
                (keys[rows] == stored[name]) & (stored[name] != keys), rows, NONE
            )
        return stored

    def _read(self, first: int, last: int, limit: int | None) -> Columns | None:
        # A refresh asks twice: for the ids that the clusters had, and for what it must write.
        if (first, last) not in self._last_read:
            rest = f"{self._rank} BETWEEN {first} AND {last} LIMIT {limit or 'ALL'}"
            stored = self._select(self._columns, rest)
            if len(stored["key"]) == limit:
                return None
            self._last_read = {(first, last): stored}
        return self._last_read[first, last]

    @property
    def _rank(self) -> str:
        return "own.rank" if self._joins_ranks else f"old.{self._key[0].sql}"

    def _select(self, columns: Iterable[tables.Column], rest: str) -> Columns:
        """Read the ranks and these columns. `rest` follows WHERE."""
        selection, rows = self._selection, f"{self._table.only} AS old"
        if self._joins_ranks:
            rows += f" JOIN {selection.sql} AS own ON {self._has_key('own', self._key)}"
        values = {"key": (self._rank, _KEY)}
        for index, column in enumerate(columns):
            fields = self._columns[column]
            value = "NULL" if column in self._lacking else f"old.{fields[0].sql}"
            if column.name == "role":
                values["role"] = (f"""charsend(coalesce({value}, '?')::"char")""", "u1")
            elif column.type in (FLOAT, FINITE):
                null = "Infinity" if column.type.finite else "NaN"
                values[column.name] = (f"float8send(coalesce({value}, '{null}'::float8))", ">f8")
            elif column.type == OTHER_ROW:
                if self._joins_ranks and column not in self._lacking:
                    other = f"other_{index}"
                    rows += (
                        f" LEFT JOIN {selection.sql} AS {other} ON {self._has_key(other, fields)}"
                    )
                    # No row has rank 0, which stands for one that has left the source.
                    value = f"CASE WHEN {value} IS NOT NULL THEN coalesce({other}.rank, 0) END"
                values[column.name] = (f"coalesce({value}, {self._rank})", _KEY)
            else:
                number = f"{value}::int" if column.type == BOOLEAN else value
                values[column.name] = (f"int8send(coalesce({number}, -1))", ">i8")
        selected = select_list(sql for sql, _ in values.values())
        aggregates, unpackers = zip(
            *(
                self._packing(f"column_{index}", dtype)
                for index, (_, dtype) in enumerate(values.values())
            ),
            strict=True,
        )
        found = selection.session.aggregate(
            aggregates, f"(SELECT {selected} FROM {rows} WHERE {rest}) AS stored"
        )
        stored = {
            name: each(data) for name, each, data in zip(values, unpackers, found, strict=True)
        }
        return stored | {"role": _ROLE_OF_INITIAL[stored["role"]]} if "role" in stored else stored

    def _packing(self, value: str, dtype: str) -> tuple[str, Callable[[bytes | None], Any]]:
        """Return the aggregate of a column, and what reads it."""
        if dtype != _KEY:
            return packed(value), partial(unpack, dtype=dtype)
        if self._in_memory is None:
            return packed(f"int8send({value})"), partial(unpack, dtype=">i8")
        return packed_keys(self._key[0], value), partial(unpack_keys, self._key[0])

    def _has_key(self, selected: str, columns: Sequence[Column | Field]) -> str:
        keys = [f"{selected}.key_{index}" for index in range(len(self._key))]
        return same_key(self._key, [f"old.{column.sql}" for column in columns], keys)


def _holds_values(column: Column, field: Field) -> bool:
    is_key = field.declared.type == OTHER_ROW
    return holds_same_keys(column, field.type) if is_key else fits(column, field)
