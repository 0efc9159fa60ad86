"""Find candidates for costly distances, by one index-backed range query for each object."""

from collections.abc import Callable, Sequence

import numpy as np

from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.pool import Pool, chunks
from pgdense.compute.rows import Rows
from pgdense.geometry.placing import PlacedShapes
from pgdense.geometry.regions import probe_boxes
from pgdense.neighbours.multistep.refinement import Filter, Search
from pgdense.neighbours.multistep.tree_filter import TreeFilter
from pgdense.neighbours.pairs import Batch
from pgdense.postgres.packing import array_literal, number, packed, unpack
from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.reading.source import resolve_predicate

_FIRST_BATCH, _LARGEST_BATCH = 512, 16_384
_PAIRS_PER_BATCH = 1_000_000
_ROWS_PER_TASK = 128
_BOXES_PER_STATEMENT = 250_000
_CORNERS = ("west", "south", "east", "north")


def _as_argument(place: str, st: str, predicate: tuple[str, str]) -> str:
    if predicate[1] != "geometry":
        return place
    shape = f"{place}::{st}.geometry"  # GEOS would stop at an invalid polygon
    is_polygon = f"{st}.ST_GeometryType({shape}) IN ('ST_Polygon', 'ST_MultiPolygon')"
    return f"CASE WHEN {is_polygon} THEN {st}.ST_MakeValid({shape}) ELSE {shape} END"


class DatabaseFilter:
    """PostGIS lists the candidates of shapes where a distance is costly or a predicate is SQL."""

    def __init__(self, selection: Selection, predicate: object) -> None:
        self._selection, self._predicate = selection, None
        if isinstance(predicate, str):
            self._predicate = resolve_predicate(selection.session, selection.source, predicate)
        self.has_predicate = self._predicate is not None

    def filter(self, shapes: PlacedShapes, rows: Rows, search: Search, pool: Pool) -> Filter:
        return _RangeQueries(self._selection, self._predicate, shapes, rows, search, pool)

    def are_neighbours(self, first_keys: Ints, second_keys: Ints) -> Flags:
        """Flag the pairs of keys that have identical shapes and pass the predicate."""
        selection, predicate = self._selection, self._predicate
        assert predicate is not None
        st, rows, bound = selection.source.postgis, f"(SELECT * FROM {selection.sql})", []
        shape = _as_argument("a.place", st, predicate)
        same = " = ".join(f"{st}.ST_AsEWKB({side}.place::{st}.geometry)" for side in "ab")
        for start, stop in chunks(len(first_keys), _BOXES_PER_STATEMENT):
            found = selection.session.value(
                f"SELECT {packed('int8send(first)')}"
                " FROM unnest($1::int8[], $2::int8[]) AS pair(first, second)"
                f" JOIN {rows} AS a ON a.rank = first JOIN {rows} AS b ON b.rank = second"
                f" WHERE {same} AND {predicate[0]}({shape}, {shape})",
                *(array_literal(keys[start:stop]) for keys in (first_keys, second_keys)),
            )
            bound.append(unpack(found, ">i8"))
        return np.isin(first_keys, np.concatenate([first_keys[:0], *bound]))


def _rows_with_candidates(search: Search, pool: Pool) -> Ints:
    """Return the rows that have another's box within reach. No others are worth a query."""
    counts = np.zeros(len(search.groups), np.int64)

    def count(batch: Batch) -> None:
        counts[batch.rows] = np.diff(batch.starts)

    TreeFilter(search, pool)(np.flatnonzero(search.groups >= 0), count)
    return np.flatnonzero(counts > 1)


class _RangeQueries:
    """A range query finds the rows within a margin of a row's probe, which is a box.

    The queries go to the source's own index where that can serve. Otherwise they go to a scratch
    table of each row's box, which also holds its shape if a predicate needs it.
    """

    def __init__(
        self,
        selection: Selection,
        predicate: tuple[str, str] | None,
        shapes: PlacedShapes,
        rows: Rows,
        search: Search,
        pool: Pool,
    ) -> None:
        keys, space = rows.keys, shapes.space
        queried = _rows_with_candidates(search, pool) if predicate else np.flatnonzero(rows.valid)
        boxes, probes, margin = probe_boxes(shapes, search.eps, with_edges=bool(predicate))
        self._session, self._keys, self._probes, self._pool = selection.session, keys, probes, pool
        self._st = selection.source.postgis
        self._margin, self._is_queried = number(margin), np.zeros(len(keys), np.bool_)
        self._is_queried[queried] = True
        self._predicate = predicate
        self._table, self._srid = selection.sql, selection.srid or 0
        self._on_spheroid = space.on_spheroid
        origin = self._envelope(["0"] * 4)
        if (
            predicate
            or (space.on_spheroid and not space.ground.in_degrees)
            or selection.source.geography
            or not selection.source.srid
            or not selection.is_repeatable()
            or not selection.index_serves(f"{self._st}.ST_DWithin(place, {origin}, 1e-9)")
        ):
            self._srid = 0
            self._table = self._index_boxes(selection, keys[queried], boxes[queried])

    def _envelope(self, corners: Sequence[str] = _CORNERS) -> str:
        return f"{self._st}.ST_MakeEnvelope({', '.join(corners)}, {self._srid})"

    def _index_boxes(self, selection: Selection, keys: Ints, boxes: Floats) -> str:
        st, shape, joined = self._st, "NULL::int", ""
        selected = f"(SELECT * FROM {selection.sql}) AS selected"
        if self._predicate:
            shape = _as_argument("selected.place", st, self._predicate)
            joined = f"JOIN {selected} USING (rank)"
        empty = f"SELECT 0::int8 AS rank, NULL::{st}.geometry AS place, {shape} AS shape"
        from_selection = f" FROM {selected}" if self._predicate else ""
        table = selection.scratch.table(f"{empty}{from_selection} LIMIT 0")
        for start, stop in chunks(len(keys), _BOXES_PER_STATEMENT):
            boxed, parameters = _unnested(keys[start:stop], boxes[start:stop])
            query = f"SELECT rank, {self._envelope()}, {shape} FROM {boxed} {joined}"
            self._session.query(f"INSERT INTO {table} {query}", *parameters)
        indexes = (f"CREATE INDEX ON {table} {how}" for how in ("USING gist (place)", "(rank)"))
        self._session.script([*indexes, f"ANALYZE {table}"])
        return table

    def _pairs(self, rows: Ints, limit: int) -> tuple[Ints, Ints]:
        """Return the keys of the rows and of their candidates, at most one pair over `limit`."""
        st, probe = self._st, self._envelope()
        probes, parameters = _unnested(self._keys[rows], self._probes[rows])
        near = f"{st}.ST_DWithin(place, {probe}, {self._margin})"
        if self._predicate:
            # Neighbourhood must be mutual, so a predicate that holds in either order counts.
            test = (
                f"{self._predicate[0]}(own_shape, shape) OR {self._predicate[0]}(shape, own_shape)"
            )
            near += f" AND rank <> probe.rank AND ({test})"
            probes += f" JOIN {self._table} USING (rank)"
            probes = f"(SELECT boxed.*, shape AS own_shape FROM {probes})"
        else:
            # No vertex of a similar shape can be far from this one, so it lies wholly inside.
            near += f" AND place OPERATOR({st}.@) {st}.ST_Expand({probe}, {self._margin})"
            # On the plane the same holds the other way round, so its box reaches both corners.
            for corner in () if self._on_spheroid else (_CORNERS[:2], _CORNERS[2:]):
                square = f"{st}.ST_Expand({self._envelope(corner * 2)}, {self._margin})"
                near += f" AND place OPERATOR({st}.&&) {square}"
            probes = f"(SELECT * FROM {probes})"
        own, others = self._session.aggregate(
            [packed("int8send(own)"), packed("int8send(other)")],
            f"(SELECT probe.rank AS own, near.rank AS other FROM {probes} AS probe, LATERAL ("
            f" SELECT rank FROM {self._table} WHERE {near} OFFSET 0) AS near"
            f" LIMIT {limit + 1}) AS pairs",
            *parameters,
        )
        return unpack(own, ">i8"), unpack(others, ">i8")

    def __call__(self, rows: Ints, consume: Callable[[Batch], None]) -> None:
        size, limit = _FIRST_BATCH, max(_PAIRS_PER_BATCH, len(self._keys))
        isolated, rows = rows[~self._is_queried[rows]], rows[self._is_queried[rows]]
        no_pairs = np.zeros(len(isolated) + 1, np.int64)
        consume(Batch(isolated, no_pairs, np.empty(0, np.int64), np.empty(0)))
        while len(rows):
            batch = rows[:size]
            own, others = self._pairs(batch, limit)
            if len(own) > limit and size > 1:
                size //= 2
                continue
            self._pool.map(consume, [(listed,) for listed in self._batches(batch, own, others)])
            rows = rows[size:]
            size = min(size * 2, _LARGEST_BATCH) if len(own) < limit // 4 else size

    def _batches(self, rows: Ints, own: Ints, others: Ints) -> list[Batch]:
        order = np.argsort(own, kind="stable")
        own, others = own[order], np.searchsorted(self._keys[:-1], others[order])
        starts = np.append(np.searchsorted(own, self._keys[rows]), len(own))
        return [
            Batch(
                rows[first:stop],
                starts[first : stop + 1] - starts[first],
                others[starts[first] : starts[stop]],
                np.zeros(starts[stop] - starts[first]),
            )
            for first, stop in chunks(len(rows), _ROWS_PER_TASK)
        ]


def _unnested(keys: Ints, boxes: Floats) -> tuple[str, list[str]]:
    arrays = ", ".join(f"${index}::float8[]" for index in range(2, 6))
    return (
        f"unnest($1::int8[], {arrays}) AS boxed(rank, {', '.join(_CORNERS)})",
        [array_literal(keys), *map(array_literal, boxes.T)],
    )
