"""A summary has one row for each cluster, and is put together from one block or from several."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pgdense.compute.kernels import Floats, Ints, kernel
from pgdense.compute.pool import Pool
from pgdense.compute.rows import Rows
from pgdense.geometry.outlines.drawing import Members, OutlineBuilder, PointMembers
from pgdense.geometry.outlines.hulls import PointSets
from pgdense.geometry.outlines.totals import Totals, quotients, total_up, value_of
from pgdense.geometry.shapes import Shapes
from pgdense.geometry.space import Space
from pgdense.geometry.spheroid import lonlat_above
from pgdense.spec.tables import Aggregate

_POSITION, _HEIGHT, _PLACED = (Aggregate("sum", f"the {name}") for name in ("xy", "z", "count"))
_WKB_POINT = {2: 1, 3: 0x8000_0001}  # the type in extended WKB, by the number of axes

# The columns of OUTPUT_clusters by name, and under "aggregates" the values of each aggregate.
Summary = dict[str, Any]


@dataclass(frozen=True)
class Wkb:
    """These are geometries end to end. A length of 0 is NULL."""

    data: bytes
    lengths: Ints

    def __getitem__(self, rows: slice) -> "Wkb":
        start, stop = self.lengths[: rows.start].sum(), self.lengths[: rows.stop].sum()
        return Wkb(self.data[start:stop], self.lengths[rows])

    @classmethod
    def of(cls, values: Sequence[bytes], positions: Ints, count: int) -> "Wkb":
        lengths = np.zeros(count, np.int64)
        lengths[positions] = np.fromiter(map(len, values), np.int64, len(values))
        return cls(b"".join(values), lengths)

    @classmethod
    def of_points(cls, points: Floats, positions: Ints, count: int) -> "Wkb":
        axes = points.shape[1]
        values = np.empty(len(points), [("order", "u1"), ("type", "<u4"), ("at", "<f8", axes)])
        values["order"], values["type"], values["at"] = 1, _WKB_POINT[axes], points
        lengths = np.zeros(count, np.int64)
        lengths[positions] = values.itemsize
        return cls(values.tobytes(), lengths)


class Nearest(NamedTuple):
    """This is the member nearest each cluster's mean."""

    squared_distances: Floats
    keys: Ints
    places: Floats
    groups: Any  # the values of its group


@dataclass
class Clusters:
    """Cluster k has the members members[starts[k]:starts[k + 1]] among these rows."""

    members: Ints
    starts: Ints
    rows: Rows
    shapes: Shapes | None
    space: Space
    pool: Pool

    def __post_init__(self) -> None:
        # Only with features can a member, or a whole cluster, be without a geometry.
        self._placed, counts = self.members, np.diff(self.starts)
        if not self.rows.placed.all():
            placed = self.rows.placed[self.members]
            self._placed = self.members[placed]
            counts = np.add.reduceat(placed, self.starts[:-1], dtype=np.int64)
        self.drawn = np.flatnonzero(counts)
        self._placed_starts = np.concatenate(([0], counts[self.drawn].cumsum()))
        self._in_order = np.arange(len(self._placed))
        self._places = self.rows.places.take(self._placed, axis=0)
        self._points = (
            self.space.embed(self._places, self.pool) if len(self.drawn) else self._places
        )

    def totals(self, terms: Mapping[Aggregate, Floats]) -> Totals:
        """`terms` are by row. The totals of positions are those of the drawn clusters."""
        positions = {_POSITION: self._points, _HEIGHT: self._places[:, 2:]}
        totals = total_up(positions, self._in_order, self._placed_starts)
        totals[_PLACED] = np.diff(self._placed_starts).reshape(-1, 1, 1).astype(float)
        return totals | total_up(terms, self.members, self.starts)

    def nearest(self, means: Floats, group_values: Sequence[object]) -> Nearest:
        """Return the member nearest the mean of each drawn cluster."""
        squares, entries = _nearest(self._points, self._in_order, self._placed_starts, means)
        return self._describe(squares, self._placed[entries], group_values)

    def most_typical(self, features: Floats, group_values: Sequence[object]) -> Nearest:
        sums = total_up({_POSITION: features}, self.members, self.starts)[_POSITION]
        means = quotients(sums, np.diff(self.starts).astype(float))
        squares, entries = _nearest(features, self.members, self.starts, means)
        return self._describe(squares, self.members[entries], group_values)

    def _describe(self, squares: Floats, chosen: Ints, group_values: Sequence[object]) -> Nearest:
        rows, groups = self.rows, np.full(len(chosen), None)
        for index, code in enumerate(() if rows.groups is None else rows.groups[chosen].tolist()):
            groups[index] = group_values[code]
        return Nearest(squares, rows.keys[chosen], rows.places[chosen], groups)

    def drawable(self) -> Members:
        if self.shapes is None:
            points = np.ascontiguousarray(self._places[:, :2])
            return PointMembers(PointSets(points, self._placed_starts))
        from pgdense.geometry.outlines.of_shapes import ShapeMembers

        return ShapeMembers(self.shapes, self._placed, self._placed_starts, self.space)


def mean_positions(totals: Totals) -> Floats:
    return quotients(totals[_POSITION], totals[_PLACED][:, 0, 0])


def centres_of(totals: Totals, nearest: Nearest, space: Space) -> Floats:
    """Return the centres in the source's coordinates."""
    means = mean_positions(totals)
    centres = means[:, :2]
    if space.on_spheroid and len(means):
        centres = space.from_lonlat(lonlat_above(means, space.ground.geod.es), like=nearest.places)
    return np.hstack([centres, quotients(totals[_HEIGHT], totals[_PLACED][:, 0, 0])])


def summary_of(
    ids: Ints,
    sizes: Ints,
    totals: Totals,
    representatives: Nearest,
    drawn: Ints,
    centres: Floats,
    outlines: tuple[Sequence[bytes], Floats] | None,
) -> Summary:
    """`centres` and `outlines`, which has the areas too, are of the `drawn` clusters."""
    areas, own = np.full(len(ids), np.nan), totals.keys() - {_POSITION, _HEIGHT, _PLACED}
    wkb = Wkb.of([], drawn[:0], len(ids))
    if outlines:
        wkb, areas[drawn] = Wkb.of(outlines[0], drawn, len(ids)), outlines[1]
    return {
        "cluster_id": ids,
        "size": sizes,
        "centre": Wkb.of_points(centres, drawn, len(ids)),
        "outline": wkb,
        "area_m2": areas,
        "representative": representatives.keys,
        "group": representatives.groups.tolist(),
        "aggregates": {aggregate: value_of(aggregate, totals[aggregate]) for aggregate in own},
    }


def summarise(
    ids: Ints,
    clusters: Clusters,
    builder: OutlineBuilder,
    terms: Mapping[Aggregate, Floats],
    group_values: Sequence[object],
    features: Floats | None,
) -> Summary:
    """Summarise clusters that have no members in other blocks."""
    totals, outlines = clusters.totals(terms), None
    nearest = clusters.nearest(mean_positions(totals), group_values)
    centres = centres_of(totals, nearest, builder.space)
    if builder.style != "none" and len(centres):
        members = clusters.drawable()
        convex = builder.convex_outlines(members.hulls(clusters.pool))
        chosen = np.flatnonzero(convex.needs_more)
        builder.redraw(convex, chosen, members, chosen, centres, clusters.pool)
        outlines = convex.outlines, convex.areas
    if features is not None:
        nearest = clusters.most_typical(features, group_values)
    return summary_of(
        ids, np.diff(clusters.starts), totals, nearest, clusters.drawn, centres, outlines
    )


def _nearest(points: Floats, members: Ints, starts: Ints, means: Floats) -> tuple[Floats, Ints]:
    squares, entries = np.empty(len(means)), np.empty(len(means), np.int64)
    _find_nearest(points, members, starts, np.ascontiguousarray(means), squares, entries)
    return squares, entries


@kernel
def _find_nearest(
    points: Floats, members: Ints, starts: Ints, means: Floats, squares: Floats, entries: Ints
) -> None:
    """Ties go to the first member, which has the lowest key."""
    for index in range(len(means)):
        entries[index], squares[index] = starts[index], np.inf
        for entry in range(starts[index], starts[index + 1]):
            squared = 0.0
            for axis in range(means.shape[1]):
                offset = points[members[entry], axis] - means[index, axis]
                squared += offset * offset
            if squared < squares[index]:
                entries[index], squares[index] = entry, squared
