"""This module converts between flat arrays and shapely's geometries, many at a time."""

from typing import Any

import numpy as np
import shapely

from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.ragged import owners_of, starts_of
from pgdense.geometry.outlines.areas import EDGE_DEGREES, ring_areas
from pgdense.geometry.outlines.discs import Polygons
from pgdense.geometry.outlines.hulls import PointSets
from pgdense.geometry.shapes import HOLE, LINE, POINT, SHELL, Shapes
from pgdense.geometry.space import Space


def polygonal(shapes: Any) -> Any:
    """Return the valid polygons of any geometry as a multipolygon, or those of each in an array."""
    if isinstance(shapes, shapely.Geometry):
        return polygonal(np.array([shapes]))[0]
    shapes = _as_multipolygons(shapes)
    if (invalid := ~shapely.is_valid(shapes)).any():
        repairs = shapely.make_valid(shapes[invalid], method="structure", keep_collapsed=False)
        shapes[invalid] = _as_multipolygons(repairs)
    return shapes


def _as_multipolygons(shapes: Any) -> Any:
    shapes = shapes.copy()
    if (others := shapely.get_type_id(shapes) != shapely.GeometryType.MULTIPOLYGON).any():
        members, owners = shapely.get_parts(shapes[others], return_index=True)
        parts, of_part = shapely.get_parts(members, return_index=True)
        keep = shapely.get_type_id(parts) == shapely.GeometryType.POLYGON
        joined = np.full(np.count_nonzero(others), shapely.MultiPolygon())
        shapely.multipolygons(parts[keep], indices=owners[of_part[keep]], out=joined)
        shapes[others] = joined
    return shapes


def from_polygons(polygons: Polygons) -> Any:
    (points, starts), shells, firsts = polygons
    kind = shapely.GeometryType.MULTIPOLYGON
    return shapely.from_ragged_array(kind, points, (starts, shells, firsts))


def parts_of(shapes: Shapes) -> tuple[Any, Ints]:
    """Return the points, lines and polygons in some shapes, and the shape that each is in."""
    paths, kinds = PointSets(shapes.vertices, shapes.first_vertices), shapes.kinds
    is_first = kinds != HOLE
    parts, of_path = np.empty(np.count_nonzero(is_first), object), is_first.cumsum() - 1
    points = np.flatnonzero(kinds == POINT)
    parts[of_path[points]] = shapely.points(paths.take(points).points)
    if len(lines := np.flatnonzero(kinds == LINE)):
        own = paths.take(lines)
        parts[of_path[lines]] = shapely.linestrings(own.points, indices=own.owners())
    if len(rings := np.flatnonzero(kinds >= SHELL)):
        own = paths.take(rings)
        made = shapely.linearrings(own.points, indices=own.owners())
        shapely.polygons(made, indices=of_path[rings], out=parts)
    return parts, owners_of(shapes.first_paths, np.flatnonzero(is_first))


def vertices_of(shapes: Any) -> PointSets:
    return PointSets(
        shapely.get_coordinates(shapes), starts_of(shapely.get_num_coordinates(shapes))
    )


def covered(shapes: Any, sets: PointSets) -> Flags:
    """Tell for each point whether the shape of its set covers it."""
    shapely.prepare(shapes)
    inside = shapely.intersects_xy(shapes[sets.owners()], *sets.points.T)
    shapely.destroy_prepared(shapes)
    return inside


def wkb_and_areas(shapes: Any, space: Space) -> tuple[list[bytes], Floats]:
    """Return multipolygons as they are stored, and their areas on the ground."""
    if space.geography:
        shapes = polygonal(shapely.segmentize(shapes, EDGE_DEGREES))
    shapes = shapely.transform(shapes, lambda xy: xy + 0.0)  # as in `convex_rings`
    _, points, (starts, shells, firsts) = shapely.to_ragged_array(shapes)
    areas = -ring_areas(PointSets(points, starts.astype(np.int64)), space)
    areas[shells[:-1]] *= -1
    return shapely.to_wkb(shapes).tolist(), np.add.reduceat(areas, shells[firsts[:-1]])
