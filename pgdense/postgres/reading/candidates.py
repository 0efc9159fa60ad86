"""Have PostGIS list the candidates for a costly distance, or test a predicate on them.

Nothing is written, so this serves in a read-only transaction too.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from pgdense.compute.kernels import Flags, Ints
from pgdense.compute.pool import Pool, chunks
from pgdense.compute.rows import Rows
from pgdense.geometry.placing import PlacedShapes
from pgdense.geometry.regions import probe_boxes
from pgdense.neighbours.multistep.refinement import Filter, Search, bound_candidates
from pgdense.neighbours.multistep.tree_filter import TreeFilter
from pgdense.neighbours.pairs import Batch
from pgdense.postgres.packing import array_literal, number, packed, unpack
from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.reading.source import resolve_predicate

_FIRST_BATCH, _LARGEST_BATCH = 512, 16_384
_PAIRS_PER_BATCH = 1_000_000
_PAIRS_PER_TEST = 250_000
_ROWS_PER_TASK = 128
_CORNERS = ("west", "south", "east", "north")


class DatabaseFilter:
    def __init__(self, selection: Selection, predicate: object) -> None:
        self._selection, self._predicate = selection, None
        if isinstance(predicate, str):
            self._predicate = resolve_predicate(selection.session, selection.source, predicate)
        self.has_predicate = self._predicate is not None

    def filter(self, shapes: PlacedShapes, rows: Rows, search: Search, pool: Pool) -> Filter:
        if self._predicate:
            # Neighbourhood must be mutual, so a predicate that holds in either order counts.
            test = (
                f"{self._predicate[0]}(a.shape, b.shape) OR {self._predicate[0]}(b.shape, a.shape)"
            )
            return _TestedPairs(partial(self._passing, test), rows.keys, search, pool)
        if self._index_serves(shapes):
            return _RangeQueries(self._selection, shapes, rows.keys, search, pool)
        return TreeFilter(search, pool)

    def are_neighbours(self, first_keys: Ints, second_keys: Ints) -> Flags:
        """Flag the pairs of keys that have identical shapes and pass the predicate."""
        assert self._predicate is not None
        st = self._selection.source.postgis
        same = " = ".join(f"{st}.ST_AsEWKB({side}.shape::{st}.geometry)" for side in "ab")
        test = f"{same} AND {self._predicate[0]}(a.shape, b.shape)"
        return self._passing(test, first_keys, second_keys)

    def _index_serves(self, shapes: PlacedShapes) -> bool:
        selection, source, space = self._selection, self._selection.source, shapes.space
        if (
            source.geography
            or not source.srid
            or (space.on_spheroid and not space.ground.in_degrees)
        ):
            return False
        origin = f"{source.postgis}.ST_MakeEnvelope(0, 0, 0, 0, {source.srid})"
        return selection.is_repeatable() and selection.index_serves(
            f"{source.postgis}.ST_DWithin(place, {origin}, 1e-9)"
        )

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
        assert self._predicate is not None
        source, shape = self._selection.source, "place"
        if self._predicate[1] == "geometry":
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


class _RangeQueries:
    """A query on the source's index finds the rows within a margin of a row's probe, a box."""

    def __init__(
        self, selection: Selection, shapes: PlacedShapes, keys: Ints, search: Search, pool: Pool
    ) -> None:
        _, self._probes, margin = probe_boxes(shapes, search.eps, with_edges=False)
        self._selection, self._keys, self._pool = selection, keys, pool
        self._st, self._margin = selection.source.postgis, number(margin)
        self._on_spheroid = shapes.space.on_spheroid

    def _envelope(self, corners: Sequence[str] = _CORNERS) -> str:
        return f"{self._st}.ST_MakeEnvelope({', '.join(corners)}, {self._selection.srid})"

    def _pairs(self, rows: Ints, limit: int) -> tuple[Ints, Ints]:
        """Return the keys of the rows and of their candidates, at most one pair over `limit`."""
        st, probe = self._st, self._envelope()
        arrays = ", ".join(f"${index}::float8[]" for index in range(2, 6))
        near = f"{st}.ST_DWithin(place, {probe}, {self._margin})"
        # No vertex of a similar shape can be far from this one, so it lies wholly inside.
        near += f" AND place OPERATOR({st}.@) {st}.ST_Expand({probe}, {self._margin})"
        # On the plane the same holds the other way round, so its box reaches both corners.
        for corner in () if self._on_spheroid else (_CORNERS[:2], _CORNERS[2:]):
            square = f"{st}.ST_Expand({self._envelope(corner * 2)}, {self._margin})"
            near += f" AND place OPERATOR({st}.&&) {square}"
        own, others = self._selection.session.aggregate(
            [packed("int8send(own)"), packed("int8send(other)")],
            "(SELECT probe.rank AS own, near.rank AS other"
            f" FROM unnest($1::int8[], {arrays}) AS probe(rank, {', '.join(_CORNERS)}), LATERAL ("
            f" SELECT rank FROM {self._selection.sql} WHERE {near} OFFSET 0) AS near"
            f" LIMIT {limit + 1}) AS pairs",
            array_literal(self._keys[rows]),
            *map(array_literal, self._probes[rows].T),
        )
        return unpack(own, ">i8"), unpack(others, ">i8")

    def __call__(self, rows: Ints, consume: Callable[[Batch], None]) -> None:
        size, limit = _FIRST_BATCH, max(_PAIRS_PER_BATCH, len(self._keys))
        while len(rows):
            batch = rows[:size]
            keys = self._pairs(batch, limit)
            if len(keys[0]) > limit and size > 1:
                size //= 2
                continue
            own, others = (np.searchsorted(self._keys[:-1], each) for each in keys)
            self._pool.map(consume, zip(_batches(batch, own, others)))
            rows = rows[size:]
            size = min(size * 2, _LARGEST_BATCH) if len(own) < limit // 4 else size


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
