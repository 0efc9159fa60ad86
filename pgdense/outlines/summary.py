"""One row's worth of facts about each cluster."""

from typing import NamedTuple

import numpy as np
import shapely

from pgdense.algorithms.labels import Labels
from pgdense.kernels import Floats, Ints, Pool, kernel
from pgdense.outlines.drawing import draw_outlines
from pgdense.outlines.hulls import Sets, bucket
from pgdense.rows import Rows
from pgdense.space import Space


class Summary(NamedTuple):
    sizes: Ints
    centres: list[bytes]  # WKB
    outlines: list[bytes] | None
    areas: Floats
    representatives: Ints  # positions in the rows
    weights: Floats | None


def summarise(
    rows: Rows, labels: Labels, style: str, space: Space, geography: bool, pool: Pool
) -> Summary:
    """Members are taken in key order, so that sums round the same way in every run."""
    count = len(labels.sizes)
    if not count:
        return Summary(labels.sizes, [], None, np.empty(0), labels.sizes, None)
    starts = np.concatenate(([0], labels.sizes.cumsum()))
    members = np.empty(starts[-1], np.int64)
    bucket(labels.cluster - 1, np.arange(len(rows)), starts.copy(), members)
    places = rows.places.take(members, axis=0)

    points = space.embed(places, pool)
    means, nearest = np.empty((count, points.shape[1])), np.empty(count, np.int64)
    _find_middles(points, starts, means, nearest)
    centres = _surface_centres(means, places[nearest], space) if space.on_spheroid else means[:, :2]
    if places.shape[1] == 3:
        heights = np.add.reduceat(places[:, 2], starts[:-1]) / labels.sizes
        centres = np.column_stack([centres, heights])

    outlines, areas = None, np.full(count, np.nan)
    if style != "none":
        sets = Sets(np.ascontiguousarray(places[:, :2]), starts)
        outlines, areas = draw_outlines(sets, centres, style, space, geography, pool)
    return Summary(
        labels.sizes,
        shapely.to_wkb(shapely.points(centres)).tolist(),
        outlines,
        areas,
        members[nearest],
        None if rows.weights is None else np.add.reduceat(rows.weights[members], starts[:-1]),
    )


@kernel
def _find_middles(points: Floats, starts: Ints, means: Floats, nearest: Ints) -> None:
    """Each set's mean, and the first of its points that is nearest to that."""
    for index in range(len(means)):
        start, stop = starts[index], starts[index + 1]
        for axis in range(points.shape[1]):
            offset = 0.0  # from the first point, which keeps the digits that matter
            for point in range(start, stop):
                offset += points[point, axis] - points[start, axis]
            means[index, axis] = points[start, axis] + offset / (stop - start)
        nearest[index], least = start, np.inf
        for point in range(start, stop):
            squared = 0.0
            for axis in range(points.shape[1]):
                squared += (points[point, axis] - means[index, axis]) ** 2
            if squared < least:
                nearest[index], least = point, squared


def _surface_centres(means: Floats, representatives: Floats, space: Space) -> Floats:
    """The places above geocentric means, in the source's coordinates."""
    crs, (x, y, z) = space.ground, means.T
    longitudes = np.degrees(np.arctan2(y, x))
    latitudes = np.degrees(np.arctan2(z, (1 - crs.geod.es) * np.hypot(x, y)))
    if crs.in_degrees:  # keep to longitudes from 0 to 360 where the source does
        longitudes += 360 * ((representatives[:, 0] > 180) & (longitudes < 0))
    centres = crs.from_lonlat(np.column_stack([longitudes, latitudes]))
    return np.where(np.isfinite(centres), centres, representatives[:, :2])
