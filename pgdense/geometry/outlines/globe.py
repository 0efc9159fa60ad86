"""On a map centred on a cluster, the poles and the antimeridian are ordinary places."""

import math
from functools import partial
from typing import Any

import numpy as np
import shapely

from pgdense.compute.kernels import Floats
from pgdense.geometry.crs import Crs
from pgdense.geometry.outlines.drawing import Canvas
from pgdense.geometry.outlines.flat import draw_flat
from pgdense.geometry.outlines.multipolygons import polygonal

LEAST_METRES = 1e-3  # of a margin on the ground


class LocalMap:
    """A local map is the azimuthal equidistant projection about one place, in metres.

    It is computed from geodesics, which is quicker than to set up a PROJ pipeline for each cluster.
    With a centre for each point, the points are projected each on its own map.
    """

    def __init__(self, crs: Crs, centres: Floats, counts: Any = 1) -> None:
        self._centres, self._geod = crs.to_lonlat(centres[:, :2]).repeat(counts, axis=0), crs.geod
        self.widest = 1.25 * crs.geod.a  # what reaches farther is drawn on the source's plane

    @property
    def metres_to_pole(self) -> float:
        return math.radians(90 - abs(self._centres[0, 1])) * self._geod.a

    def project(self, lonlat: Floats) -> Floats:
        degrees, _, metres = self._geod.inv(*self._from_the_centres(*lonlat.T))
        azimuths = np.radians(degrees)
        return np.column_stack([np.sin(azimuths) * metres, np.cos(azimuths) * metres])

    def lonlat(self, points: Floats) -> Floats:
        x, y = points.T
        polar = np.degrees(np.arctan2(x, y)), np.hypot(x, y)
        return np.column_stack(self._geod.fwd(*self._from_the_centres(*polar))[:2])

    def _from_the_centres(self, *columns: Floats) -> list[Any]:
        arrays = np.broadcast_arrays(*self._centres.T, *columns)
        # pyproj would take an array of one value for a scalar, with a warning from numpy.
        return [each.tolist() if len(each) == 1 else each.copy() for each in arrays]

    def unproject(self, shape: shapely.Geometry, west: float) -> shapely.Geometry:
        """Return polygons in longitudes from `west` to `west + 360`, cut where they leave them."""
        if np.hypot(*shapely.get_coordinates(shape).T).max() < 0.99 * self.metres_to_pole:
            return _cut(shapely.transform(shape, self._unwrapped), west, (0, -360, 360))
        pieces = []
        for polygon in shapely.get_parts(shape):
            shell, *holes = (self._fill(ring, west) for ring in shapely.get_rings(polygon))
            pieces.append(shell.difference(shapely.union_all(holes)) if holes else shell)
        return shapely.union_all(pieces)

    def _unwrapped(self, points: Floats) -> Floats:
        """Return longitudes and latitudes, with no jump of a turn from one point to the next."""
        lonlat = self.lonlat(points)
        lonlat[:, 0] += 360 * np.round((np.unwrap(lonlat[:, 0], period=360) - lonlat[:, 0]) / 360)
        return lonlat

    def _fill(self, ring: shapely.LinearRing, west: float) -> shapely.Geometry:
        vertices = self._unwrapped(shapely.get_coordinates(ring))
        if not (turns := round((vertices[-1, 0] - vertices[0, 0]) / 360)):
            return _cut(shapely.Polygon(vertices), west, (0, -360, 360))
        # A ring round a pole makes several laps, so that its ends are far from the part to keep.
        vertices = np.vstack([vertices[:-1] + np.array([360 * turns * k, 0]) for k in range(-2, 3)])
        pole = math.copysign(90, self._centres[0, 1])
        vertices = np.vstack([vertices, [vertices[-1, 0], pole], [vertices[0, 0], pole]])
        return _cut(shapely.Polygon(vertices), west, (0,))


def _cut(shape: Any, west: float, shifts: tuple[int, ...]) -> Any:
    """Return what lies on the map, of copies of a shape that are shifted by some degrees."""
    parts, east, pieces = shapely.get_parts(polygonal(shape)), west + 360, []
    left, _, right, _ = shapely.bounds(parts).T
    for shift in shifts:
        shows = (right + shift > west) & (left + shift < east)
        juts = ((left + shift < west) | (right + shift > east))[shows]
        copies = shapely.transform(parts[shows], partial(np.add, [shift, 0]))
        copies[juts] = polygonal(copies[juts]) & shapely.box(west, -90, east, 90)
        pieces.extend(copies)
    return polygonal(shapely.geometrycollections(pieces))


def draw_round(shape: Any, canvas: Canvas) -> Any:
    """Return one geometry's outline, drawn on the ground if distances are measured there."""
    outline = draw_on_the_ground(shape, canvas) if canvas.space.on_spheroid else None
    if outline is None:
        outline = draw_flat(shape, canvas, canvas.space.eps_in_coordinates)
    return polygonal(outline)


def draw_on_the_ground(shape: Any, canvas: Canvas) -> Any:
    """Return an outline drawn on a local map, or None if no such map can show it."""
    crs, eps, style = canvas.space.ground, canvas.space.eps, canvas.style
    lonlat = shapely.transform(shape, crs.to_lonlat)
    local = LocalMap(crs, canvas.centres)
    shape = shapely.transform(lonlat, local.project)
    reach = np.hypot(*shapely.get_coordinates(shape).T).max()
    reach += eps * (0.5 if style == "dissolve" else 0.01) + LEAST_METRES
    if reach > local.widest:
        return None
    # Edges are cut into steps, and a margin covers the bend of one step in degrees.
    step, clearance = reach / 100, max(local.metres_to_pole - reach, 0)
    if style != "convex":
        step = max(step, min(math.sqrt(clearance * eps / 1000), reach))
    bend = step**2 / max(clearance, step) + LEAST_METRES
    is_grown = style == "dissolve" and bend < eps / 2
    shape = draw_flat(shape, canvas._replace(margins=np.array([max(eps / 100, LEAST_METRES)])), eps)
    shape = shapely.segmentize(shape if is_grown else shape.buffer(bend, join_style="mitre"), step)
    shape = local.unproject(shape, 0.0 if lonlat.bounds[2] > 180 else -180.0)
    shape = shapely.transform(shape, crs.from_lonlat)
    return shape if np.isfinite(shape.bounds).all() else None
