"""Reads stored labels or memberships beside a run's new ones, so that only changes get written.

Rows are matched by *rank*: an integer key itself, or any other key's place in the selection.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from pgdense.algorithms.labels import ROLES
from pgdense.compute.kernels import Flags, Ints
from pgdense.compute.store import Columns
from pgdense.errors import OutputError
from pgdense.postgres.catalog import Column, Relation, same_key
from pgdense.postgres.packing import packed, unpack
from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.reading.source import INTEGER_BYTES
from pgdense.postgres.results.layout import Field, Layout
from pgdense.postgres.session import select_list

MOST_ROWS = 2_000_000  # in one statement
_FEW_ROWS = 65_536

_ROLE_OF_INITIAL = np.full(256, len(ROLES), np.uint8)
_ROLE_OF_INITIAL[[ord(role[0]) for role in ROLES]] = range(len(ROLES))


def is_present(columns: Columns, name: str) -> Flags:
    """NULL is a negative integer, a float that is not finite, or a row as its own predecessor."""
    values = columns[name]
    if name == "predecessor":
        return values != columns["key"]
    return np.isfinite(values) if values.dtype.kind == "f" else values >= 0


class StoredLabels:
    def __init__(self, selection: Selection, table: Relation, layout: Layout) -> None:
        self._selection, self._table, self._part = selection, table, layout.part
        key, stored = selection.source.key, {column.name: column for column in table.columns}
        self._key = [stored.get(each.name, Column("")) for each in layout.fields[: len(key)]]
        self._fields = [each for each in layout.fields[len(key) :] if each.name in stored]
        for old, new in zip(self._key, key, strict=True):
            if old.base != new.base and not {old.base, new.base} <= INTEGER_BYTES.keys():
                raise OutputError(
                    f"the source's key has another type now than in {table.label}",
                    "Alter the result's key to match, or run its algorithm again, with replace.",
                )
        self._last_read: dict[tuple[int, int], Columns] = {}

    def beside(self, batch: Columns) -> Iterator[tuple[Columns, Columns]]:
        """Cuts a batch in key order into pieces, each with the stored rows in its range of keys."""
        keys = batch["key"]
        # The memberships of one row stay together.
        middle = keys.searchsorted(keys[len(keys) // 2]) or keys.searchsorted(keys[0], "right")
        can_halve, stored = middle < len(keys), None
        if len(keys) <= MOST_ROWS or not can_halve:
            # The source may have shrunk, and left far more stored rows than the budget allows for.
            limit = 2 * len(keys) + _FEW_ROWS if can_halve else None
            stored = self._read(int(keys[0]), int(keys[-1]), limit)
        if stored is not None:
            yield batch, stored
            return
        for half in (slice(middle), slice(middle, None)):
            yield from self.beside({name: column[half] for name, column in batch.items()})

    def positions(self, batch: Columns, stored: Columns) -> Ints:
        """For each stored row, the row of the batch with the same primary key, or -1."""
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

    def _read(self, first: int, last: int, limit: int | None) -> Columns | None:
        # A refresh asks twice: for the ids that the clusters had, and for what it must write.
        if (first, last) in self._last_read:
            return self._last_read[first, last]
        tables, rank, values = self._query()
        aggregates = ["count(*)", *(packed(f"column_{index}") for index in range(len(values)))]
        count, *columns = self._selection.session.query(
            f"SELECT {select_list(aggregates)} FROM ("
            f" SELECT {select_list(sql for sql, _ in values.values())} FROM {tables}"
            f" WHERE {rank} BETWEEN {first} AND {last} LIMIT {limit or 'ALL'}) AS stored"
        )[0]
        if count == limit:
            return None
        dtypes = [dtype for _, dtype in values.values()]
        stored = dict(zip(values, map(unpack, columns, dtypes), strict=True))
        stored["role"] = _ROLE_OF_INITIAL[stored["role"]]
        self._last_read = {(first, last): stored}
        return stored

    def _query(self) -> tuple[str, str, dict[str, tuple[str, str]]]:
        """The tables to read, a row's rank, and for each column its bytes and their dtype."""
        selection, values = self._selection, {}
        tables, rank = f"{self._table.only} AS old", f"old.{self._key[0].sql}"
        if not selection.source.integer_key:
            tables += f" JOIN {selection.sql} AS own ON {self._has_key('own', self._key)}"
            rank = "own.rank"
        predecessor = [each for each in self._fields if each.name.startswith("predecessor")]
        for each in self._fields:
            if each.name == "role":
                values["role"] = ("""charsend(coalesce(old.role, '?')::"char")""", "u1")
            elif each in predecessor:
                continue
            elif each.type == "double precision":
                values[each.name] = (f"float8send(coalesce(old.{each.sql}, 'NaN'))", ">f8")
            else:
                values[each.name] = (f"int8send(coalesce(old.{each.sql}, -1))", ">i8")
        if predecessor:
            earlier = f"old.{predecessor[0].sql}"
            if not selection.source.integer_key:
                tables += f" LEFT JOIN {selection.sql} AS earlier"
                tables += f" ON {self._has_key('earlier', predecessor)}"
                # No row has rank 0, which stands for one that has left the source.
                earlier = f"CASE WHEN {earlier} IS NOT NULL THEN coalesce(earlier.rank, 0) END"
            values["predecessor"] = (f"int8send(coalesce({earlier}, {rank}))", ">i8")
        return tables, rank, values | {"key": (f"int8send({rank})", ">i8")}

    def _has_key(self, selected: str, columns: Sequence[Column | Field]) -> str:
        keys = [f"{selected}.key_{index}" for index in range(len(self._key))]
        return same_key(self._key, [f"old.{column.sql}" for column in columns], keys)
