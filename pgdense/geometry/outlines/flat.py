"""This module draws outlines on a plane."""

from typing import Any

import numpy as np
import shapely

from pgdense.compute.kernels import Floats
from pgdense.geometry.outlines.concave import Bays, concave_rings
from pgdense.geometry.outlines.discs import Polygons, disc_unions
from pgdense.geometry.outlines.drawing import Canvas
from pgdense.geometry.outlines.hulls import PointSets
from pgdense.geometry.outlines.multipolygons import covered, from_polygons, polygonal, vertices_of
from pgdense.geometry.outlines.unions import union_of_buffers


def draw_flat(shape: Any, canvas: Canvas, eps: float) -> Any:
    """Return the outline of one geometry. `eps` and the canvas's margin are in its coordinates."""
    [margin] = canvas.margins
    if canvas.style == "dissolve":
        return _buffer(shape, max(eps / 2, margin), canvas)
    hull = shape.convex_hull
    if canvas.style == "concave" and hull.area > margin * hull.length:
        sets = vertices_of(np.array([shape]))
        bays = Bays(sets.points, 2 * eps, np.ones(1), np.empty(0, np.int64))
        hull = concave_hulls(sets, bays, canvas)[0] or hull
    return hull if hull.area else hull.buffer(margin, cap_style="square")


def concave_hulls(sets: PointSets, bays: Bays, canvas: Canvas) -> Any:
    """Return a multipolygon that covers each set, or None if the set is collinear."""
    rings, slack = concave_rings(sets, bays, canvas.abandoned)
    hulls, drawn = np.full(len(slack), None), np.flatnonzero(np.diff(rings.starts))
    if len(drawn):
        rings, sets = rings.take(drawn), sets.take(drawn)
        each = np.arange(len(drawn) + 1)
        hulls[drawn] = polygonal(from_polygons(Polygons(rings, each, each)))
        loose = drawn[np.unique(sets.owners()[~covered(hulls[drawn], sets)])]
        pads = slack[loose] + canvas.margins[loose] / 100
        hulls[loose] = polygonal(shapely.buffer(hulls[loose], pads, join_style="mitre"))
    return hulls


def line_through(points: Floats) -> Any:
    """Return a line that has the same hulls as the points, and is far cheaper to make."""
    return shapely.linestrings(np.vstack([points, points[:1]]))


def _buffer(shape: Any, radius: float, canvas: Canvas) -> Any:
    parts = shapely.get_parts(shape)
    is_point = shapely.get_dimensions(parts) == 0
    areas = [] if is_point.all() else [union_of_buffers(parts[~is_point], radius)]
    if len(points := shapely.get_coordinates(parts[is_point])):
        sets = PointSets(points, np.array([0, len(points)]))
        discs = from_polygons(disc_unions(sets, np.array([radius]), canvas.abandoned))
        areas.extend(polygonal(discs))
    return areas[0] if len(areas) == 1 else shapely.union_all(areas)
