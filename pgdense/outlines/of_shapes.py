"""The members of clusters of lines and polygons, as drawing needs them."""

from dataclasses import replace
from typing import Any

import numpy as np
import shapely
from pyproj import Geod

from pgdense.kernels import Flags, Floats, Ints, Pool, chunks, kernel
from pgdense.neighbours.shapes import Shapes
from pgdense.outlines.drawing import EDGE_DEGREES, draw_round, hull_round
from pgdense.outlines.globe import polygonal
from pgdense.outlines.hulls import Sets
from pgdense.ragged import stretches
from pgdense.space import Space

_SPHERE = Geod(a=180 / np.pi, b=180 / np.pi)  # on which a degree is one unit long
# Eight directions, anticlockwise.
_COMPASS = np.array([[1, 0], [1, 1], [0, 1], [-1, 1], [-1, 0], [-1, -1], [0, -1], [1, -1]], float)


class ShapeMembers:
    # Planar shapes may be as wide as a continent, and their planar hull is still the right picture.
    widest_flat = 180

    def __init__(
        self, shapes: Shapes, members: Ints, starts: Ints, space: Space, geography: bool
    ) -> None:
        self._shapes, self._members, self._starts = shapes, members, starts
        self._vertex_starts, self._space = shapes.starts, space
        self._bulges = np.zeros(len(shapes.vertices), np.bool_)
        if geography:  # a long edge is an arc that leaves the hull of its ends
            self._bulges[:-1] = (np.abs(np.diff(shapes.vertices, axis=0)) > EDGE_DEGREES).any(
                axis=1
            )
            self._bulges[shapes.first_vertices[1:] - 1] = False

    def hull_points(self, pool: Pool) -> Sets:
        """For each cluster, the vertices that may be corners of its convex hull."""
        keep = np.zeros(len(self._shapes.vertices), np.bool_)
        counts = np.zeros(len(self._starts), np.int64)
        shared = (self._shapes.vertices, self._vertex_starts, self._members, self._starts)
        tasks = chunks(len(counts) - 1, 16)
        pool.map(
            _mark_outer, [(*task, *shared, np.empty((9, 3)), keep, counts[1:]) for task in tasks]
        )
        starts = counts.cumsum()
        points = np.empty((starts[-1], 2))
        _gather(*shared[:3], keep, points)
        return Sets(points, starts)

    def need_redrawing(self) -> Any:
        if not self._bulges.any():
            return False
        before = np.concatenate(([0], self._bulges.cumsum()))[self._vertex_starts]
        return np.add.reduceat(np.diff(before)[self._members], self._starts[:-1]) > 0

    def redraw(self, cluster: int, centre: Floats, style: str, margin: float) -> Any:
        rows = self._members[self._starts[cluster] : self._starts[cluster + 1]]
        indexes, offsets = stretches(self._vertex_starts, rows)
        offsets = offsets[:-1]
        vertices = self._shapes.vertices[indexes]
        hair = 1e-10 * np.abs(vertices).max() + 1e-150
        if style == "dissolve":
            parts = self._parts(rows, centre, margin)
            areas = [polygonal(part) for part in parts]
            thin = [part for part, area in zip(parts, areas, strict=True) if area.is_empty]
            if thin:
                areas.append(
                    draw_round(shapely.GeometryCollection(thin), centre, style, self._space, margin)
                )
            # A union's own corners are rounded, and would leave its members by a hair.
            outline = shapely.union_all(areas).buffer(hair, join_style="mitre")
        else:
            points = np.vstack([vertices, *map(self._arc, indexes[self._bulges[indexes]])])
            outline = hull_round(points, centre, style, self._space, margin)
        shapely.prepare(outline)
        corners = np.minimum.reduceat(vertices, offsets), np.maximum.reduceat(vertices, offsets)
        doubtful = rows[
            ~shapely.covers(outline, shapely.box(*(corners[0] - hair).T, *(corners[1] + hair).T))
        ]
        parts = shapely.make_valid(self._parts(doubtful, centre, margin))
        missed = parts[~shapely.covers(outline, parts)]
        if len(missed):
            patches = shapely.buffer(missed, max(hair, margin / 100), quad_segs=1)
            outline = shapely.union_all([outline, *patches]).buffer(hair, join_style="mitre")
        return polygonal(outline)

    def _parts(self, rows: Ints, centre: Floats, margin: float) -> Any:
        """Points, lines and polygons that lie on the plane where the rows lie in the space."""
        parts, space = shapely.get_parts([self._shapes.geometry(row) for row in rows]), self._space
        for index, part in enumerate(parts if space.on_spheroid else ()):
            steps = np.abs(np.diff(space.ground.to_lonlat(shapely.get_coordinates(part))[:, 0]))
            if ((steps > 180) & (steps < 360)).any():  # an edge that goes round the back
                parts[index] = draw_round(part, centre, "dissolve", replace(space, eps=0.0), margin)
        return parts

    def _arc(self, vertex: int) -> Floats:
        x0, y0, x1, y1 = self._shapes.vertices[vertex : vertex + 2].ravel()
        degrees = _SPHERE.inv(x0, y0, x1, y1)[2]
        return np.array(_SPHERE.npts(x0, y0, x1, y1, int(2 * degrees / EDGE_DEGREES) + 1))


@kernel
def _mark_outer(
    first: int,
    stop: int,
    vertices: Floats,
    vertex_starts: Ints,
    members: Ints,
    starts: Ints,
    octagon: Floats,
    keep: Flags,
    counts: Ints,
) -> None:
    """Akl and Toussaint: a vertex surely inside the octagon of the extremes is not on the hull."""
    for cluster in range(first, stop):
        rows = members[starts[cluster] : starts[cluster + 1]]
        octagon[:, 2] = -np.inf
        for row in rows:
            for vertex in range(vertex_starts[row], vertex_starts[row + 1]):
                x, y = vertices[vertex, 0], vertices[vertex, 1]
                for side in range(8):
                    reach = x * _COMPASS[side, 0] + y * _COMPASS[side, 1]
                    if reach > octagon[side, 2]:
                        octagon[side, 0], octagon[side, 1], octagon[side, 2] = x, y, reach
        octagon[8, 0], octagon[8, 1] = octagon[0, 0], octagon[0, 1]
        for row in rows:
            for vertex in range(vertex_starts[row], vertex_starts[row + 1]):
                inside, edges = True, 0
                for side in range(8):
                    dx = octagon[side + 1, 0] - octagon[side, 0]
                    dy = octagon[side + 1, 1] - octagon[side, 1]
                    left = dx * (vertices[vertex, 1] - octagon[side, 1])
                    right = dy * (vertices[vertex, 0] - octagon[side, 0])
                    is_edge = (dx != 0) | (dy != 0)
                    inside &= (left - right > 4e-16 * (abs(left) + abs(right))) | (not is_edge)
                    edges += is_edge
                keep[vertex] = not (inside and edges >= 3)
                counts[cluster] += keep[vertex]


@kernel
def _gather(
    vertices: Floats, vertex_starts: Ints, members: Ints, keep: Flags, points: Floats
) -> None:
    count = 0
    for row in members:
        for vertex in range(vertex_starts[row], vertex_starts[row + 1]):
            if keep[vertex]:
                points[count, 0], points[count, 1] = vertices[vertex, 0], vertices[vertex, 1]
                count += 1
