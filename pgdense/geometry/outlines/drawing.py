"""An outline is a valid multipolygon in the source's coordinates that covers its members."""

import struct
import threading
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np
import shapely

from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.pool import Pool
from pgdense.geometry.crs import Crs
from pgdense.geometry.outlines.flat import draw_flat
from pgdense.geometry.outlines.globe import LocalMap, polygonal, spheroid_areas
from pgdense.geometry.outlines.hulls import (
    PointSets,
    convex_rings,
    padded_rings,
    planar_areas,
    subdivided,
)
from pgdense.geometry.space import Space

EDGE_DEGREES = 0.1  # the longest edge that may be read as a great circle


class Hulls(NamedTuple):
    """The convex outlines of some clusters are drawn from this."""

    corners: PointSets  # the points that may be on each hull
    uncovered: Flags  # the clusters that the hull of those does not cover
    widest_flat: int  # degrees of longitude up to which a planar hull is true to the ground


class Members(Protocol):
    """The members of some clusters are either points or shapes."""

    def hulls(self, pool: Pool) -> Hulls: ...

    def redraw(self, cluster: int, centre: Floats, style: str, margin: float) -> Any: ...


@dataclass(frozen=True)
class PointMembers:
    sets: PointSets
    space: Space

    def hulls(self, pool: Pool) -> Hulls:
        return Hulls(self.sets, np.zeros(len(self.sets.starts) - 1, np.bool_), widest_flat=90)

    def redraw(self, cluster: int, centre: Floats, style: str, margin: float) -> Any:
        points = np.unique(self.sets.members(cluster), axis=0)
        shape = shapely.multipoints(points) if style == "dissolve" else line_through(points)
        outline = draw_round(shape, centre, style, self.space, margin)
        # Rounding, or a longitude written a whole turn from the others, can leave a member out.
        missed = points[~shapely.intersects_xy(outline, *points.T)]
        squares = shapely.box(*(missed - margin).T, *(missed + margin).T)
        return polygonal(shapely.union_all([outline, *squares])) if len(missed) else outline


class ConvexOutlines(NamedTuple):
    """These are the convex outlines of clusters. Those that `needs_more` marks get redrawn."""

    outlines: list[bytes]  # WKB
    areas: Floats  # on the ground
    margins: Floats
    needs_more: Flags


@dataclass(frozen=True)
class OutlineBuilder:
    """Convex rings are made for all the clusters at once. Shapely redraws those that need more."""

    style: str
    space: Space
    at_once: int | None = None  # how many clusters there is room to redraw, if not one a thread

    def convex_outlines(self, hulls: Hulls) -> ConvexOutlines:
        style, space, geography = self.style, self.space, self.space.geography
        rings = convex_rings(hulls.corners)
        low, high = rings.bounds()
        # Coincident or collinear members have no area, so they get a margin of a hundredth of eps.
        finest = 1e-12 * np.maximum(np.abs(low), np.abs(high)).max(axis=1) + 1e-150
        margins = np.maximum(_eps_in_coordinates(space) / 100, 8 * finest)
        is_flat = planar_areas(rings) <= finest * np.hypot(*(high - low).T)
        pads = np.where(is_flat, margins, 0.0)
        rings = padded_rings(rings, pads + _great_circle_sag(low, high) if geography else pads)
        needs_more = hulls.uncovered | (style != "convex")
        if space.on_spheroid:
            needs_more |= _need_a_local_map(rings, space, hulls.widest_flat)
        if geography:
            rings = subdivided(rings, EDGE_DEGREES)
        return ConvexOutlines(
            _as_multipolygons(rings), _ring_areas(rings, space), margins, needs_more
        )

    def redraw(
        self,
        convex: ConvexOutlines,
        chosen: Ints,
        members: Members,
        clusters: Ints,
        centres: Floats,
        pool: Pool,
    ) -> None:
        """Replace the chosen outlines. `members` knows them by the numbers in `clusters`."""
        room = threading.Semaphore(self.at_once or pool.threads)

        def draw(index: int, cluster: int) -> None:
            with room:
                if pool.closed:
                    return
                shape = members.redraw(cluster, centres[index], self.style, convex.margins[index])
            if self.space.geography:
                shape = polygonal(shapely.segmentize(shape, EDGE_DEGREES))
            shape = shapely.transform(shape, lambda xy: xy + 0.0)  # as in `convex_rings`
            convex.outlines[index], convex.areas[index] = shape.wkb, _area(shape, self.space)

        pool.map(draw, zip(chosen.tolist(), clusters.tolist(), strict=True))


def _as_multipolygons(rings: PointSets) -> list[bytes]:
    # Little-endian; a MultiPolygon of one part; little-endian; a Polygon of one ring.
    header = struct.pack("<BIIBII", 1, 6, 1, 1, 3, 1)
    coordinates = rings.points.astype("<f8").tobytes()
    return [
        header + (stop - start).to_bytes(4, "little") + coordinates[16 * start : 16 * stop]
        for start, stop in pairwise(rings.starts.tolist())
    ]


def _ring_areas(rings: PointSets, space: Space) -> Floats:
    """Return square metres on the ground, or NaN where there is no ground."""
    crs = space.crs
    if crs and space.true_to_scale and not crs.geocentric:
        return planar_areas(rings) * crs.unit_size**2
    if crs is None or not crs.has_lonlat:
        return np.full(len(rings.starts) - 1, np.nan)
    low, high = rings.bounds()
    short = EDGE_DEGREES * crs.metres_per_degree[1] / _metres_per_coordinate(crs)
    points, starts = subdivided(rings, np.maximum((high - low).max(axis=1) / 500, short))
    with np.errstate(invalid="ignore"):
        return spheroid_areas(PointSets(crs.to_lonlat(points), starts), crs.geod)


def _area(shape: shapely.MultiPolygon, space: Space) -> float:
    _, points, (starts, shells, _) = shapely.to_ragged_array([shape])
    areas = _ring_areas(PointSets(points, starts.astype(np.int64)), space)
    return float(2 * areas[shells[:-1]].sum() - areas.sum())


def _eps_in_coordinates(space: Space) -> float:
    return space.eps / _metres_per_coordinate(space.ground) if space.on_spheroid else space.eps


def _metres_per_coordinate(crs: Crs) -> float:
    return crs.unit_size * (crs.geod.a if crs.geographic else 1)


def _great_circle_sag(low: Floats, high: Floats) -> Floats:
    """Return the degrees by which an edge in each box may leave its line as geography."""
    across, up = np.radians(np.minimum(high - low, EDGE_DEGREES)).T
    latitude = np.radians(np.minimum(np.maximum(-low[:, 1], high[:, 1]), 89.99))
    return np.degrees(across * (across / 2 + 2 * up * np.tan(latitude)) / 4) + 1e-8


def _need_a_local_map(rings: PointSets, space: Space, widest: int) -> Any:
    """Tell which rings picture the ground poorly, being too wide or off the edge of the map."""
    low, high = PointSets(space.ground.to_lonlat(rings.points), rings.starts).bounds()
    with np.errstate(invalid="ignore"):
        fits = (high[:, 0] - low[:, 0] < widest) & (low[:, 1] >= -90) & (high[:, 1] <= 90)
    return (
        ~fits
        | ((low[:, 0] < -180) != (high[:, 0] < -180))
        | ((low[:, 0] <= 180) != (high[:, 0] <= 180))
    )


def line_through(points: Floats) -> Any:
    """Return a line that has the same hulls as the points, and is far cheaper to make."""
    return shapely.linestrings(np.vstack([points, points[:1]]))


def draw_round(shape: Any, centre: Floats, style: str, space: Space, margin: float) -> Any:
    """Return one geometry's outline, drawn on the ground if distances are measured there."""
    outline = draw_on_the_ground(shape, centre, style, space) if space.on_spheroid else None
    if outline is None:
        outline = draw_flat(shape, style, _eps_in_coordinates(space), margin)
    return polygonal(outline)


def draw_on_the_ground(shape: Any, centre: Floats, style: str, space: Space) -> Any:
    """Return an outline drawn on a local map, or None if no such map can show it."""
    crs = space.ground
    lonlat = shapely.transform(shape, crs.to_lonlat)
    local = LocalMap(crs, centre)
    shape = shapely.transform(lonlat, local.project)
    reach = np.hypot(*shapely.get_coordinates(shape).T).max()
    reach += space.eps * (0.5 if style == "dissolve" else 0.01) + 1e-3
    if reach > local.widest:
        return None
    # Edges are cut into steps, and the margin covers the bend of one step in degrees.
    step = reach / 100
    bend = step**2 / max(local.metres_to_pole - reach, step)
    shape = draw_flat(shape, style, space.eps, max(space.eps / 100, 1e-3))
    shape = shapely.segmentize(shape.buffer(bend + 1e-3, join_style="mitre"), step)
    shape = local.unproject(shape, 0.0 if lonlat.bounds[2] > 180 else -180.0)
    shape = shapely.transform(shape, crs.from_lonlat)
    return shape if np.isfinite(shape.bounds).all() else None
