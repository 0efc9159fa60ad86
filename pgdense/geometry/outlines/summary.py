"""One row's worth of facts about each cluster, put together from one block or from several."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import shapely

from pgdense.compute.kernels import Floats, Ints, kernel
from pgdense.compute.pool import Pool
from pgdense.compute.rows import Rows
from pgdense.geometry.outlines.drawing import Members, OutlineBuilder, PointMembers
from pgdense.geometry.outlines.hulls import Sets
from pgdense.geometry.outlines.of_shapes import ShapeMembers
from pgdense.geometry.outlines.totals import Totals, quotients, total_up
from pgdense.geometry.shapes import Shapes
from pgdense.geometry.spheroid import lonlat_above


class Wkb(NamedTuple):
    """Geometries end to end. A length of 0 is NULL."""

    data: bytes
    lengths: Ints

    @classmethod
    def of(cls, values: Sequence[bytes], positions: Ints, count: int) -> "Wkb":
        lengths = np.zeros(count, np.int64)
        lengths[positions] = np.fromiter(map(len, values), np.int64, len(values))
        return cls(b"".join(values), lengths)


class Nearest(NamedTuple):
    """For each cluster, the member nearest its mean."""

    squared_distances: Floats
    keys: Ints
    places: Floats
    groups: Any  # an array of group_values


class Summary(NamedTuple):
    ids: Ints
    sizes: Ints
    centres: Wkb
    outlines: Wkb
    areas: Floats
    representatives: Ints  # keys
    groups: list[object]
    facts: dict[str, Floats]


@dataclass
class Clusters:
    """The members that some clusters have among some rows: members[starts[k]:starts[k + 1]]."""

    members: Ints
    starts: Ints
    rows: Rows
    shapes: Shapes | None
    builder: OutlineBuilder
    pool: Pool

    def __post_init__(self) -> None:
        # Only with features can a member, or a whole cluster, be without a geometry.
        placed = self.rows.placed[self.members]
        counts = np.add.reduceat(placed, self.starts[:-1], dtype=np.int64)
        self.drawn = np.flatnonzero(counts)
        self._placed = self.members if placed.all() else self.members[placed]
        self._placed_starts = np.concatenate(([0], counts[self.drawn].cumsum()))
        self._places = self.rows.places.take(self._placed, axis=0)
        self._points = (
            self.builder.space.embed(self._places, self.pool) if len(self.drawn) else self._places
        )

    def totals(self, columns: Mapping[str, Floats]) -> Totals:
        """`columns` has the algorithm's values by row. Positions are of the drawn clusters."""
        rows, terms = self.rows, {}
        if rows.weights is not None:
            terms["weight"] = rows.weights
        if rows.times is not None:
            ratios = columns["density_distance"]
            terms |= {"started_at": rows.times, "ended_at": rows.times}
            terms["density"] = np.column_stack([ratios > 0, ratios])
        if "eps" in columns:
            terms["eps"] = columns["eps"]
        totals = total_up(terms, self.members, self.starts)
        positions = {"position": self._points, "height": self._places[:, 2:]}
        totals |= total_up(positions, np.arange(len(self._points)), self._placed_starts)
        return totals | {"placed": np.diff(self._placed_starts).reshape(-1, 1, 1).astype(float)}

    def nearest(self, means: Floats, group_values: Sequence[object]) -> Nearest:
        """For the drawn clusters."""
        squares, entries = _nearest(
            self._points, np.arange(len(self._points)), self._placed_starts, means
        )
        return self._describe(squares, self._placed[entries], group_values)

    def most_typical(self, features: Floats, group_values: Sequence[object]) -> Nearest:
        sums = total_up({"features": features}, self.members, self.starts)["features"]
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
            return PointMembers(Sets(points, self._placed_starts), self.builder.space)
        return ShapeMembers(
            self.shapes,
            self._placed,
            self._placed_starts,
            self.builder.space,
            self.builder.geography,
        )


def mean_positions(totals: Totals) -> Floats:
    return quotients(totals["position"], totals["placed"][:, 0, 0])


def centres_of(totals: Totals, nearest: Nearest, builder: OutlineBuilder) -> Floats:
    """In the source's coordinates."""
    means, space = mean_positions(totals), builder.space
    centres = means[:, :2]
    if space.on_spheroid and len(means):
        centres = space.from_lonlat(lonlat_above(means, space.ground.geod.es), like=nearest.places)
    return np.hstack([centres, quotients(totals["height"], totals["placed"][:, 0, 0])])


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
    areas, facts = np.full(len(ids), np.nan), {}
    if outlines:
        areas[drawn] = outlines[1]
    if "weight" in totals:
        facts["weight"] = totals["weight"][:, 0, 0]
    if "density" in totals:
        facts |= {name: totals[name] for name in ("started_at", "ended_at")}
        with np.errstate(invalid="ignore"):
            facts["density_factor"] = totals["density"][:, 0, 0] / totals["density"][:, 1, 0]
    if "eps" in totals:
        facts["eps"] = totals["eps"]
    return Summary(
        ids,
        sizes,
        Wkb.of(shapely.to_wkb(shapely.points(centres)), drawn, len(ids)),
        Wkb.of(outlines[0], drawn, len(ids)) if outlines else Wkb.of([], drawn[:0], len(ids)),
        areas,
        representatives.keys,
        representatives.groups.tolist(),
        facts,
    )


def summarise(
    ids: Ints,
    clusters: Clusters,
    columns: Mapping[str, Floats],
    group_values: Sequence[object],
    features: Floats | None,
) -> Summary:
    """Of clusters that have no other members."""
    totals, builder, outlines = clusters.totals(columns), clusters.builder, None
    nearest = clusters.nearest(mean_positions(totals), group_values)
    centres = centres_of(totals, nearest, builder)
    if builder.style != "none" and len(centres):
        members = clusters.drawable()
        sketch = builder.sketch(members, clusters.pool)
        chosen = np.flatnonzero(sketch.needs_more)
        builder.redraw(sketch, chosen, members, chosen, centres, clusters.pool)
        outlines = sketch.outlines, sketch.areas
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
                squared += (points[members[entry], axis] - means[index, axis]) ** 2
            if squared < squares[index]:
                entries[index], squares[index] = entry, squared
