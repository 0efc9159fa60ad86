"""One row's worth of facts about each cluster."""

from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from pgdense.algorithms.labels import Labels
from pgdense.kernels import Floats, Ints, Pool, kernel
from pgdense.neighbours.shapes import Shapes
from pgdense.neighbours.spheroid import lonlat_above
from pgdense.outlines.drawing import Members, PointMembers, draw_outlines
from pgdense.outlines.hulls import Sets, bucket
from pgdense.outlines.of_shapes import ShapeMembers
from pgdense.rows import Rows
from pgdense.space import Space


class Summary(NamedTuple):
    sizes: Ints
    centres: NDArray[np.object_]  # WKB; empty for NULL
    outlines: NDArray[np.object_]
    areas: Floats
    representatives: Ints  # positions in the rows
    facts: dict[str, Floats]


def summarise(
    rows: Rows,
    labels: Labels,
    style: str,
    space: Space,
    geography: bool,
    pool: Pool,
    shapes: Shapes | None = None,
    features: Floats | None = None,
    columns: Any = None,
) -> Summary:
    """Members are taken in key order, so that sums round the same way in every run."""
    count = len(labels.sizes)
    members, starts = _members(labels.cluster, labels.sizes)
    summary = Summary(
        labels.sizes,
        np.full(count, b"", object),
        np.full(count, b"", object),
        np.full(count, np.nan),
        np.empty(count, np.int64),
        _facts(rows, columns or {}, members, starts[:-1]),
    )
    drawn = np.arange(count)
    if features is not None:
        means = np.empty((count, features.shape[1]))
        _find_middles(features, members, starts, means, summary.representatives)
        summary.representatives[:] = members[summary.representatives]
        # Only here can a member, or a whole cluster, be without a geometry.
        members = members[rows.placed[members]]
        drawn, firsts = np.unique(labels.cluster[members] - 1, return_index=True)
        starts = np.append(firsts, len(members))
    if not len(drawn):
        return summary

    places = rows.places.take(members, axis=0)
    centres, nearest = _centres(places, starts, space, pool)
    summary.centres[drawn] = shapely.to_wkb(shapely.points(centres))
    if features is None:
        summary.representatives[:] = members[nearest]
    if style != "none":
        drawing: Members = (
            PointMembers(Sets(np.ascontiguousarray(places[:, :2]), starts), space)
            if shapes is None
            else ShapeMembers(shapes, members, starts, space, geography)
        )
        outlines, summary.areas[drawn] = draw_outlines(
            drawing, centres, style, space, geography, pool
        )
        summary.outlines[drawn] = np.array(outlines, object)
    return summary


def _facts(rows: Rows, columns: Any, members: Ints, firsts: Ints) -> dict[str, Floats]:
    facts = {}
    if rows.weights is not None:
        facts["weight"] = np.add.reduceat(rows.weights[members], firsts)
    if rows.times is not None and len(members):
        facts["started_at"] = np.minimum.reduceat(rows.times[members], firsts)
        facts["ended_at"] = np.maximum.reduceat(rows.times[members], firsts)
        ratios = columns["density_distance"][members]
        with np.errstate(invalid="ignore"):
            facts["density_factor"] = np.add.reduceat(ratios > 0, firsts) / np.add.reduceat(
                np.nan_to_num(ratios), firsts
            )
    if "eps" in columns:
        facts["eps"] = columns["eps"][members[firsts]]
    return facts


def _members(clusters: Ints, sizes: Ints) -> tuple[Ints, Ints]:
    """The clustered rows, cluster by cluster; and where each cluster starts among them."""
    starts = np.concatenate(([0], sizes.cumsum()))
    members = np.empty(starts[-1], np.int64)
    bucket(clusters - 1, np.arange(len(clusters)), starts.copy(), members)
    return members, starts


def _centres(places: Floats, starts: Ints, space: Space, pool: Pool) -> tuple[Floats, Ints]:
    """Each set's centre in the source's coordinates, and which place is nearest to it."""
    points, count = space.embed(places, pool), len(starts) - 1
    means, nearest = np.empty((count, points.shape[1])), np.empty(count, np.int64)
    _find_middles(points, np.arange(len(points)), starts, means, nearest)
    centres = means[:, :2]
    if space.on_spheroid:
        lonlat = lonlat_above(means, space.ground.geod.es)
        centres = space.from_lonlat(lonlat, like=places[nearest])
    if places.shape[1] == 3:
        centres = np.column_stack(
            [centres, np.add.reduceat(places[:, 2], starts[:-1]) / np.diff(starts)]
        )
    return centres, nearest


@kernel
def _find_middles(
    points: Floats, members: Ints, starts: Ints, means: Floats, nearest: Ints
) -> None:
    """Each set's mean, and the first of its members that is nearest to that."""
    for index in range(len(means)):
        start, stop = starts[index], starts[index + 1]
        # Offsets from the first member keep the digits that matter.
        origin, mean = points[members[start]], means[index]
        mean[:] = 0.0
        for member in members[start:stop]:
            for axis in range(len(mean)):
                mean[axis] += points[member, axis] - origin[axis]
        for axis in range(len(mean)):
            mean[axis] = origin[axis] + mean[axis] / (stop - start)
        nearest[index], least = start, np.inf
        for place in range(start, stop):
            squared = 0.0
            for axis in range(len(mean)):
                squared += (points[members[place], axis] - mean[axis]) ** 2
            if squared < least:
                nearest[index], least = place, squared
