"""Geometries of any type are read from WKB into flat arrays.

A shape is a run of paths, and a path is a run of vertices: a point, a line, or a polygon's ring.
Nothing is validated, so an invalid polygon is simply its edges and what they wind around.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely

from pgdense.compute.kernels import Bytes, Floats, Ints, inline, kernel
from pgdense.compute.ragged import ranges

POINT, LINE, SHELL, HOLE = range(4)

_WKB_POINT, _WKB_LINE, _WKB_POLYGON, _WKB_TRIANGLE = 1, 2, 3, 17
_VERTEX_BYTES = (16, 24, 24, 32)  # by the thousands of the type code: XY, XYZ, XYM and XYZM


class Shapes(NamedTuple):
    vertices: Floats
    first_paths: Ints  # for each shape, then the number of paths
    first_vertices: Ints  # for each path, then the number of vertices
    kinds: Bytes  # of each path

    @property
    def starts(self) -> Ints:
        """Return each shape's first vertex, and then the number of vertices."""
        return self.first_vertices[self.first_paths]

    def steps(self, values: Floats, start: int = 0, stop: int | None = None) -> Floats:
        """Return how values by vertex change along the edge from each, or 0 where a path ends."""
        stop = len(values) if stop is None else stop
        steps, following = np.empty((stop - start, *values.shape[1:])), values[start + 1 : stop + 1]
        np.subtract(following, values[start : start + len(following)], out=steps[: len(following)])
        first, last = np.searchsorted(self.first_vertices, (start, stop), "right")
        steps[self.first_vertices[first:last] - start - 1] = 0
        return steps

    def geometry(self, shape: int) -> Any:
        """Return one shape for shapely. Several parts make a multi-geometry or a collection."""
        parts: list[Any] = []
        for path in range(self.first_paths[shape], self.first_paths[shape + 1]):
            vertices = self.vertices[self.first_vertices[path] : self.first_vertices[path + 1]]
            if self.kinds[path] == HOLE:
                parts[-1] = shapely.Polygon(parts[-1].exterior, [*parts[-1].interiors, vertices])
            else:
                make = (shapely.Point, shapely.LineString, shapely.Polygon)[self.kinds[path]]
                parts.append(make(vertices))
        if len(parts) == 1:
            return parts[0]
        kinds = {part.geom_type for part in parts}
        name = f"Multi{kinds.pop()}" if len(kinds) == 1 else "GeometryCollection"
        return getattr(shapely, name)(parts)


def parse_wkb(wkb: bytes, lengths: Ints, order: Ints) -> Shapes:
    """Read shapes, in the given order, from little-endian ISO WKB values that stand end to end.

    A shape has no paths if it is missing (length 0), empty, or has a coordinate that is not finite.
    """
    if lengths.sum() != len(wkb) or (lengths < 0).any():
        raise ValueError("WKB of the wrong length")
    # The sizes are upper bounds. What is never written is never really allocated.
    most = len(wkb) // 16
    shapes = Shapes(
        np.empty((most, 2)),
        np.zeros(len(order) + 1, np.int64),
        np.zeros(most + 1, np.int64),
        np.empty(most, np.uint8),
    )
    stops = lengths.cumsum()
    _parse(np.frombuffer(wkb, np.uint8), (stops - lengths)[order], stops[order], shapes)
    paths = shapes.first_paths[-1]
    return Shapes(
        shapes.vertices[: shapes.first_vertices[paths]],
        shapes.first_paths,
        shapes.first_vertices[: paths + 1],
        shapes.kinds[:paths],
    )


def from_geometries(geometries: Any) -> Shapes:
    values = shapely.to_wkb(geometries, output_dimension=2, byte_order=1)
    values = [value or b"" for value in values]
    lengths = np.fromiter(map(len, values), np.int64, len(values))
    return parse_wkb(b"".join(values), lengths, np.arange(len(values)))


def take_shapes(shapes: Shapes, chosen: Ints) -> Shapes:
    paths, first_paths = ranges(shapes.first_paths, chosen)
    vertices, first_vertices = ranges(shapes.first_vertices, paths)
    return Shapes(shapes.vertices[vertices], first_paths, first_vertices, shapes.kinds[paths])


def join_shapes(parts: Sequence[Shapes], vertices: Floats) -> Shapes:
    """Join shapes end to end, given their `vertices` already stacked."""

    def firsts(each: Sequence[Ints]) -> Ints:
        return np.concatenate([[0], *map(np.diff, each)]).cumsum()

    return Shapes(
        vertices,
        firsts([part.first_paths for part in parts]),
        firsts([part.first_vertices for part in parts]),
        np.concatenate([part.kinds for part in parts]),
    )


@kernel
def _parse(wkb: Bytes, starts: Ints, stops: Ints, shapes: Shapes) -> None:
    paths = 0
    for shape in range(len(starts)):
        # Members follow their collection's header, so nesting needs no recursion.
        position, stop = starts[shape], stops[shape]
        while position + 9 <= stop:
            code = _unsigned(wkb, position + 1, 4)
            kind, stride = code % 1000, _VERTEX_BYTES[min(code // 1000, 3)]
            is_point, is_polygon = kind == _WKB_POINT, kind in (_WKB_POLYGON, _WKB_TRIANGLE)
            rings = _unsigned(wkb, position + 5, 4) if is_polygon else int(kind <= _WKB_LINE)
            position += 5 if kind <= _WKB_LINE else 9
            for ring in range(rings):
                if position + 4 > stop:
                    break
                count = 1 if is_point else _unsigned(wkb, position, 4)
                position += 0 if is_point else 4
                count = min(count, (stop - position) // stride)
                # An empty point is written as NaN.
                if count and not (is_point and np.isnan(_double(wkb, position))):
                    first = shapes.first_vertices[paths]
                    for index in range(count):
                        offset = position + index * stride
                        shapes.vertices[first + index, 0] = _double(wkb, offset)
                        shapes.vertices[first + index, 1] = _double(wkb, offset + 8)
                    if is_polygon and count >= 4:
                        follows_shell = ring > 0 and shapes.kinds[paths - 1] >= SHELL
                        shapes.kinds[paths] = HOLE if follows_shell else SHELL
                    else:
                        shapes.kinds[paths] = POINT if count == 1 else LINE
                    paths += 1
                    shapes.first_vertices[paths] = first + count
                position += count * stride
        first_path = shapes.first_paths[shape]
        for vertex in range(shapes.first_vertices[first_path], shapes.first_vertices[paths]):
            if not np.isfinite(shapes.vertices[vertex, 0] + shapes.vertices[vertex, 1]):
                paths = first_path
        shapes.first_paths[shape + 1] = paths


@inline
def _unsigned(wkb: Bytes, position: int, size: int) -> int:
    value = 0
    for index in range(size):
        value |= np.int64(wkb[np.uint64(position + index)]) << 8 * index  # type: ignore[assignment]
    return value


@inline
def _double(wkb: Bytes, position: int) -> float:
    return np.int64(_unsigned(wkb, position, 8)).view(np.float64)
