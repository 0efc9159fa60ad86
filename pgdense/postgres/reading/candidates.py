"""Have PostGIS test a SQL predicate on pairs of rows. Nothing is written."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pgdense.compute.kernels import Flags, Ints
from pgdense.compute.pool import Pool, chunks
from pgdense.compute.rows import Rows
from pgdense.neighbours.multistep.refinement import Filter, Search, bound_candidates
from pgdense.neighbours.multistep.tree_filter import TreeFilter
from pgdense.neighbours.pairs import Batch
from pgdense.postgres.packing import array_literal, packed, unpack
from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.reading.source import resolve_predicate

_PAIRS_PER_TEST = 250_000
_ROWS_PER_TASK = 128


class DatabaseFilter:
    def __init__(self, selection: Selection, predicate: str) -> None:
        self._selection = selection
        self._function, self._type = resolve_predicate(
            selection.session, selection.source, predicate
        )

    def filter(self, rows: Rows, search: Search, pool: Pool) -> Filter:
        # Neighbourhood must be mutual, so a predicate that holds in either order counts.
        test = f"{self._function}(a.shape, b.shape) OR {self._function}(b.shape, a.shape)"
        return _TestedPairs(partial(self._passing, test), rows.keys, search, pool)

    def are_neighbours(self, first_keys: Ints, second_keys: Ints) -> Flags:
        """Flag the pairs of keys that have identical shapes and pass the predicate."""
        st = self._selection.source.postgis
        same = " = ".join(f"{st}.ST_AsEWKB({side}.shape::{st}.geometry)" for side in "ab")
        test = f"{same} AND {self._function}(a.shape, b.shape)"
        return self._passing(test, first_keys, second_keys)

    def _passing(self, test: str, first_keys: Ints, second_keys: Ints) -> Flags:
        """Flag the pairs of keys whose `a.shape` and `b.shape` pass a test."""
        passes = np.zeros(len(first_keys), np.bool_)
        if len(passes):
            # A full join is never a nested loop, however few rows the planner expects.
            positions = self._selection.session.value(
                f"WITH pgdense_shapes AS MATERIALIZED ({self._shapes(first_keys, second_keys)})"
                f" SELECT {packed('int8send(number)')}"
                f" FILTER (WHERE CASE WHEN number > 0 THEN {test} END)"
                " FROM unnest($1::int8[], $2::int8[]) WITH ORDINALITY AS pair(one, other, number)"
                " FULL JOIN pgdense_shapes AS a ON a.rank = one"
                " FULL JOIN pgdense_shapes AS b ON b.rank = other",
                array_literal(first_keys),
                array_literal(second_keys),
            )
            passes[unpack(positions, ">i8") - 1] = True
        return passes

    def _shapes(self, *keys: Ints) -> str:
        """Return a query for the ranks and shapes of some rows, as the predicate takes them."""
        source, shape = self._selection.source, "place"
        if self._type == "geometry":
            st, shape = source.postgis, self._selection.shape
            # GEOS would stop at an invalid polygon.
            is_polygon = f"{st}.ST_GeometryType({shape}) IN ('ST_Polygon', 'ST_MultiPolygon')"
            shape = f"CASE WHEN {is_polygon} THEN {st}.ST_MakeValid({shape}) ELSE {shape} END"
        # Where no index finds them, only a constant of the rank's own type is hashed.
        kind = source.key[0].base if source.integer_key else "int8"
        ranks = f"'{array_literal(np.unique(np.concatenate(keys)))}'::{kind}[]"
        return (
            f"SELECT rank, {shape} AS shape FROM {self._selection.sql} WHERE rank = ANY ({ranks})"
        )


class _TestedPairs:
    """The tree in memory lists the pairs, and the database tests many to a statement."""

    def __init__(
        self, passing: Callable[[Ints, Ints], Flags], keys: Ints, search: Search, pool: Pool
    ) -> None:
        self._passing, self._keys, self._search, self._pool = passing, keys, search, pool
        self._tree = TreeFilter(search, pool)

    def __call__(self, rows: Ints, consume: Callable[[Batch], None]) -> None:
        # A statement may have to scan the source, so it tests no fewer pairs than there are rows.
        limit, count = max(_PAIRS_PER_TEST, len(self._keys)), len(self._keys)
        rows, lengths = self._listed(rows, lambda batch: (batch.rows, np.diff(batch.starts)))
        alone, rows, lengths = np.sort(rows[lengths == 0]), rows[lengths > 0], lengths[lengths > 0]
        consume(Batch(alone, np.zeros(len(alone) + 1, np.int64), alone[:0], np.empty(0)))
        for some in np.split(rows, np.flatnonzero(np.diff(lengths.cumsum() // limit)) + 1):
            own, others = self._listed(some, lambda batch: (batch.owners(), batch.indices.copy()))
            pairs, entries = np.unique(
                np.minimum(own, others) * count + np.maximum(own, others), return_inverse=True
            )
            keep = self._passing(self._keys[pairs // count], self._keys[pairs % count])[entries]
            self._pool.map(consume, zip(_batches(np.sort(some), own[keep], others[keep])))

    def _listed(self, rows: Ints, select: Callable[[Batch], tuple[Ints, Ints]]) -> list[Ints]:
        """Return the two columns that `select` makes of the candidates of these rows."""
        parts = [(rows[:0], rows[:0])]

        def add(batch: Batch) -> None:
            bound_candidates(self._search, batch)
            parts.append(select(batch.head(len(batch.rows))))

        self._tree(rows, add)
        return [np.concatenate(column) for column in zip(*parts, strict=True)]


def _batches(rows: Ints, own: Ints, others: Ints) -> list[Batch]:
    """Deal pairs out to tasks. `rows` are in order, and hold every one of `own`."""
    _, starts, others, gaps = Batch.from_pairs(
        rows, np.searchsorted(rows, own), others, np.zeros(len(own))
    )
    return [
        Batch(
            rows[first:stop],
            starts[first : stop + 1] - starts[first],
            others[starts[first] : starts[stop]],
            gaps[starts[first] : starts[stop]],
        )
        for first, stop in chunks(len(rows), _ROWS_PER_TASK)
    ]
