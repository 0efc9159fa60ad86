"""A predicate sees shapes repaired by ST_MakeValid, and with all their edges on the map."""

from typing import Any

import numpy as np
import shapely

from pgdense.compute.kernels import Flags, Ints
from pgdense.compute.pool import Pool, chunks
from pgdense.compute.ragged import owners_of, ranges
from pgdense.geometry.shapes import SHELL, Shapes, from_geometries, join_shapes, take_shapes

_POLYGONAL = (shapely.Polygon, shapely.MultiPolygon)


def repaired(geometry: Any) -> Any:
    return shapely.make_valid(geometry) if isinstance(geometry, _POLYGONAL) else geometry


def with_repairs(shapes: Shapes, pool: Pool) -> Shapes:
    """Add to each invalid shape its repair, which may cover more, such as a stray hole."""
    count = len(shapes.first_paths) - 1
    found = pool.map(_repairs, [(shapes, *chunk) for chunk in chunks(count, 4096)])
    if not found:
        return shapes
    return _with_parts(shapes, *map(np.concatenate, zip(*found, strict=True)))


def with_the_long_way(shapes: Shapes, arcs: Flags) -> Shapes:
    """Add to each shape with `arcs` over the edge of the map a copy that goes across the map."""
    rows = np.unique(owners_of(shapes.starts, np.flatnonzero(arcs)))
    geometries = np.array([shapes.geometry(row) for row in rows], object)
    west, south, east, north = shapely.bounds(geometries).T
    steps = np.hypot(east - west, north - south) / 8
    return _with_parts(shapes, rows, shapely.segmentize(geometries, steps))


def _with_parts(shapes: Shapes, rows: Ints, geometries: Any) -> Shapes:
    if not len(rows):
        return shapes
    count = len(shapes.first_paths) - 1
    added, owners = from_geometries(geometries), np.append(np.arange(count), rows)
    joined = join_shapes([shapes, added], np.vstack([shapes.vertices, added.vertices]))
    order = np.argsort(owners, kind="stable")
    paired = take_shapes(joined, order)
    firsts = np.searchsorted(owners[order], np.arange(count + 1))
    return paired._replace(first_paths=paired.first_paths[firsts])


def _repairs(shapes: Shapes, start: int, stop: int) -> tuple[Ints, Any]:
    """Return the invalid ones among these shapes, and the repair of each one's polygons."""
    paths = np.arange(shapes.first_paths[start], shapes.first_paths[stop])
    paths = paths[shapes.kinds[paths] >= SHELL]
    if not len(paths):
        return paths, np.empty(0, object)
    vertices, firsts = ranges(shapes.first_vertices, paths)
    is_shell = shapes.kinds[paths] == SHELL
    owners = owners_of(shapes.first_paths, paths[is_shell])
    rows, parts = np.unique(owners, return_inverse=True)
    of_ring = np.repeat(np.arange(len(paths)), np.diff(firsts))
    rings = shapely.linearrings(shapes.vertices[vertices], indices=of_ring)
    polygons = shapely.polygons(rings, indices=is_shell.cumsum() - 1)
    areas = shapely.multipolygons(polygons, indices=parts)
    is_invalid = ~shapely.is_valid(areas)
    return rows[is_invalid], shapely.make_valid(areas[is_invalid])
