"""Outlines: valid multipolygons in the source's coordinates that cover their members."""

import struct
from itertools import pairwise
from typing import Any

import numpy as np
import shapely

from pgdense.kernels import Floats, Pool
from pgdense.outlines.globe import LocalMap, polygonal, spheroid_areas
from pgdense.outlines.hulls import Sets, convex_rings, padded_rings, planar_areas, subdivided
from pgdense.space import Space

_METRES_PER_DEGREE = 111_320
_EDGE_DEGREES = 0.1  # the longest edge that may be read as a great circle
_WIDEST_LOCAL_MAP = 8e6  # metres; a cluster that reaches farther is drawn on the source's plane


def draw_outlines(
    members: Sets, centres: Floats, style: str, space: Space, geography: bool, pool: Pool
) -> tuple[list[bytes], Floats]:
    """The WKB and the ground area of an outline for each set of members.

    Convex rings are made for all the sets at once. Shapely redraws only those that need more.
    """
    rings = convex_rings(members)
    low, high = rings.bounds()
    # Coincident or collinear members have no area, so they get a margin of a hundredth of eps.
    finest = 1e-12 * np.maximum(np.abs(low), np.abs(high)).max(axis=1) + 1e-150
    margins = np.maximum(_eps_in_coordinates(space) / 100, 8 * finest)
    flat = planar_areas(rings) <= finest * np.hypot(*(high - low).T)
    rings = padded_rings(rings, flat * margins + (_great_circle_sag(low, high) if geography else 0))
    needs_more = np.full(len(margins), style != "convex")
    if space.on_spheroid:
        needs_more |= _is_torn_or_polar(rings, space)
    if geography:
        rings = subdivided(rings, _EDGE_DEGREES)
    outlines, areas = _as_multipolygons(rings), _ring_areas(rings, space)

    def redraw(index: int) -> None:
        shape = _draw_one(members.members(index), centres[index], style, space, margins[index])
        if geography:
            shape = polygonal(shapely.segmentize(shape, _EDGE_DEGREES))
        outlines[index], areas[index] = shape.wkb, _area(shape, space)

    pool.map(redraw, np.argwhere(needs_more).tolist())
    return outlines, areas


def _as_multipolygons(rings: Sets) -> list[bytes]:
    # Little-endian; a MultiPolygon of one part; little-endian; a Polygon of one ring.
    header = struct.pack("<BIIBII", 1, 6, 1, 1, 3, 1)
    coordinates = rings.points.astype("<f8").tobytes()
    return [
        header + (stop - start).to_bytes(4, "little") + coordinates[16 * start : 16 * stop]
        for start, stop in pairwise(rings.starts.tolist())
    ]


def _ring_areas(rings: Sets, space: Space) -> Floats:
    """Square metres on the ground; NaN where there is no ground."""
    crs = space.crs
    if crs is None:
        return np.full(len(rings.starts) - 1, np.nan)
    if space.true_to_scale:
        return planar_areas(rings) * crs.unit_size**2
    low, high = rings.bounds()
    short = _EDGE_DEGREES * (1 if crs.geographic else _METRES_PER_DEGREE / crs.unit_size)
    points, starts = subdivided(rings, np.maximum((high - low).max(axis=1) / 500, short))
    with np.errstate(invalid="ignore"):
        return spheroid_areas(Sets(crs.to_lonlat(points), starts), crs.geod)


def _area(shape: shapely.MultiPolygon, space: Space) -> float:
    _, points, (starts, shells, _) = shapely.to_ragged_array([shape])
    areas = _ring_areas(Sets(points, starts.astype(np.int64)), space)
    return float(2 * areas[shells[:-1]].sum() - areas.sum())


def _eps_in_coordinates(space: Space) -> float:
    if not space.on_spheroid:
        return space.eps
    return space.eps / (_METRES_PER_DEGREE if space.ground.geographic else space.ground.unit_size)


def _great_circle_sag(low: Floats, high: Floats) -> Floats:
    """Degrees by which an edge in these boxes may leave its line when read as geography."""
    across, up = np.radians(np.minimum(high - low, _EDGE_DEGREES)).T
    latitude = np.radians(np.minimum(np.maximum(-low[:, 1], high[:, 1]), 89.99))
    return np.degrees(across * (across / 2 + 2 * up * np.tan(latitude)) / 4) + 1e-8


def _is_torn_or_polar(rings: Sets, space: Space) -> Any:
    """Which rings picture the ground poorly: a quarter of the world wide, or off its edge."""
    low, high = Sets(space.ground.to_lonlat(rings.points), rings.starts).bounds()
    with np.errstate(invalid="ignore"):
        fits = (high[:, 0] - low[:, 0] < 90) & (low[:, 1] >= -90) & (high[:, 1] <= 90)
    return (
        ~fits
        | ((low[:, 0] < -180) != (high[:, 0] < -180))
        | ((low[:, 0] <= 180) != (high[:, 0] <= 180))
    )


def _draw_one(members: Floats, centre: Floats, style: str, space: Space, margin: float) -> Any:
    members = np.unique(members, axis=0)
    outline = _draw_on_the_ground(members, centre, style, space) if space.on_spheroid else None
    if outline is None:
        outline = _draw(members, style, _eps_in_coordinates(space), margin)
    outline = polygonal(outline)
    # Rounding, or a longitude written a whole turn away from the others, can leave a member out.
    missed = members[~shapely.intersects_xy(outline, *members.T)]
    if len(missed):
        squares = shapely.box(*(missed - margin).T, *(missed + margin).T)
        outline = polygonal(shapely.union_all([outline, *squares]))
    return outline


def _draw_on_the_ground(members: Floats, centre: Floats, style: str, space: Space) -> Any:
    crs = space.ground
    lonlat = crs.to_lonlat(members)
    local = LocalMap(crs.to_lonlat(centre[None, :2])[0], crs.geod)
    points = local.project(lonlat)
    reach = np.hypot(*points.T).max() + space.eps * (0.5 if style == "dissolve" else 0.01) + 1e-3
    if reach > _WIDEST_LOCAL_MAP:
        return None
    # Edges are cut into steps, and the margin covers the bend of one step in degrees.
    step = reach / 100
    bend = step**2 / max(local.metres_to_pole - reach, step)
    shape = _draw(points, style, space.eps, max(space.eps / 100, 1e-3))
    shape = shapely.segmentize(shape.buffer(bend + 1e-3, join_style="mitre"), step)
    shape = local.unproject(shape, 0.0 if lonlat[:, 0].max() > 180 else -180.0)
    shape = shapely.transform(shape, crs.from_lonlat)
    return shape if np.isfinite(shape.bounds).all() else None


def _draw(points: Floats, style: str, eps: float, margin: float) -> Any:
    if style == "dissolve":
        discs = shapely.buffer(shapely.points(points), max(eps / 2, margin), quad_segs=4)
        return shapely.union_all(discs)
    cloud = shapely.multipoints(points)
    shape = cloud.convex_hull
    if style == "concave" and shape.area > margin * shape.length:
        # Bays wider than two eps are cut out. GEOS takes that as a share of the Delaunay edges.
        ends = shapely.get_coordinates(shapely.delaunay_triangles(cloud, only_edges=True))
        edges = np.hypot(*(ends[::2] - ends[1::2]).T)
        share = (2 * eps - edges.min()) / max(np.ptp(edges), margin)
        shape = shapely.concave_hull(cloud, min(max(share, 0), 1))
    return shape if shape.area else shape.buffer(margin, cap_style="square")
