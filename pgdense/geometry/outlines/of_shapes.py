"""The members of clusters of lines and polygons, as drawing needs them."""

from collections.abc import Callable
from dataclasses import replace
from itertools import starmap
from typing import Any

import numpy as np
import shapely

from pgdense.compute.kernels import Flags, Floats, Ints, kernel
from pgdense.compute.pool import Pool, chunks
from pgdense.compute.ragged import grouped
from pgdense.geometry.outlines.drawing import (
    EDGE_DEGREES,
    draw_on_the_ground,
    draw_round,
    hull_round,
    line_through,
)
from pgdense.geometry.outlines.globe import LocalMap, polygonal
from pgdense.geometry.outlines.hulls import Sets, convex_rings
from pgdense.geometry.outlines.tracing import Tracer, round_steps
from pgdense.geometry.shapes import Shapes, take_shapes
from pgdense.geometry.space import Space

_STEPS_FOR_A_HULL = 100  # of an edge; the margin of a drawing on the ground covers their bend
_ROUGH_STEPS = 16  # enough to tell the edges that come near a hull
# Eight directions, anticlockwise.
_COMPASS = np.array([[1, 0], [1, 1], [0, 1], [-1, 1], [-1, 0], [-1, -1], [0, -1], [1, -1]], float)


class ShapeMembers:
    # Planar shapes may be as wide as a continent, and their planar hull is still the right picture.
    widest_flat = 180

    def __init__(
        self, shapes: Shapes, members: Ints, starts: Ints, space: Space, geography: bool
    ) -> None:
        self._shapes, self._members, self._starts = shapes, members, starts
        self._space, self._geography = space, geography
        self._tracer = Tracer(shapes, space, geography)

    def hull_points(self, pool: Pool) -> Sets:
        """For each cluster, the points that may be corners of its convex hull."""
        shapes, count = self._shapes, len(self._starts) - 1
        outer = _outer_vertices(shapes, self._members, self._starts, pool.map)
        if not self._geography:
            return outer
        # A long edge is an arc that leaves the hull of its ends.
        starts, bulges = shapes.starts, np.zeros(len(shapes.first_paths) - 1, np.bool_)
        for start, stop in chunks(len(shapes.vertices)):
            x, y = np.abs(shapes.steps(shapes.vertices, start, stop)).T
            long = start + np.flatnonzero((np.maximum(x, y) > EDGE_DEGREES) & (x <= 180))
            bulges[np.searchsorted(starts, long, "right") - 1] = True
        bulging = np.flatnonzero(bulges[self._members])
        clusters = np.searchsorted(self._starts, bulging, "right") - 1
        near = self._near_the_hull(self._members[bulging], clusters, np.asarray)
        bulging, clusters = bulging[near], clusters[near]
        points, owners = [outer.points], [np.repeat(np.arange(count), np.diff(outer.starts))]
        for stretch, traced in self._tracer.batches(self._members[bulging]):
            own, rings = _hulls(traced, clusters[stretch])
            points.append(rings.points)
            owners.append(own.repeat(np.diff(rings.starts)))
        order, starts = grouped(np.concatenate(owners), count)
        return Sets(np.vstack(points)[order], starts)

    def _near_the_hull(
        self, rows: Ints, clusters: Ints, project: Callable[[Floats], Floats]
    ) -> Flags:
        """Which rows may reach their cluster's hull on a map. Only they need tracing finely."""
        near = np.ones(len(rows), np.bool_)
        for stretch, traced in self._tracer.batches(rows, _ROUGH_STEPS):
            traced = traced._replace(vertices=project(traced.vertices))
            steps = traced.steps(traced.vertices)
            turns = np.hypot(*traced.steps(steps).T)
            turns[traced.first_vertices[1:] - 2] = 0
            # A smooth curve leaves a step by an eighth of the turn, and a sharp corner by half.
            bends = np.maximum.reduceat(turns / 2 + np.hypot(*steps.T) / 1000, traced.starts[:-1])
            own, rings = _hulls(traced, clusters[stretch])
            hulls = np.searchsorted(own, clusters[stretch])
            _mark_near(traced.vertices, traced.starts, bends, hulls, *rings, near[stretch])
        return near

    def need_redrawing(self) -> Any:
        """Those that step over the edge of the map. In geography, their hull's width shows it."""
        if self._geography:
            return False
        return np.logical_or.reduceat(self._tracer.have_arcs(self._members), self._starts[:-1])

    def redraw(self, cluster: int, centre: Floats, style: str, margin: float) -> Any:
        rows = self._members[self._starts[cluster] : self._starts[cluster + 1]]
        has_arcs = self._tracer.have_arcs(rows)
        if style == "convex":
            outline = self._hull_on_the_ground(rows, centre)
            outline = outline or self._hull_on_the_map(rows, has_arcs, centre, margin)
            # Either holds every arc, which leaves the straight edges to be checked.
            shapes, has_arcs = take_shapes(self._shapes, rows[~has_arcs]), has_arcs[~has_arcs]
            if not len(has_arcs):
                return polygonal(outline)
        else:
            shapes = self._tracer.trace(rows)
        vertices, firsts = shapes.vertices, shapes.starts[:-1]
        hair = 1e-10 * np.abs(vertices).max() + 1e-150

        def parts_of(chosen: Ints) -> Any:
            return self._parts(shapes, chosen, has_arcs, centre, margin)

        if style == "dissolve":
            parts = parts_of(np.arange(len(firsts)))
            areas = [polygonal(part) for part in parts]
            thin = [part for part, area in zip(parts, areas, strict=True) if area.is_empty]
            if thin:
                areas.append(
                    draw_round(shapely.GeometryCollection(thin), centre, style, self._space, margin)
                )
            # A union's own corners are rounded, and would leave its members by a hair.
            outline = shapely.union_all(areas).buffer(hair, join_style="mitre")
        elif style == "concave":
            outline = hull_round(vertices, centre, style, self._space, margin)
            if self._space.on_spheroid and not has_arcs.any():
                # A straight edge is bent on the ground, where a hull would take in its bay.
                hull = line_through(vertices).convex_hull
                outline = polygonal(outline & hull.buffer(margin, join_style="mitre"))
        shapely.prepare(outline)
        corners = np.minimum.reduceat(vertices, firsts), np.maximum.reduceat(vertices, firsts)
        boxes = shapely.box(*(corners[0] - hair).T, *(corners[1] + hair).T)
        parts = shapely.make_valid(parts_of(np.flatnonzero(~shapely.covers(outline, boxes))))
        missed = parts[~shapely.covers(outline, parts)]
        if len(missed):
            patches = shapely.buffer(missed, max(hair, margin / 100), quad_segs=1)
            outline = shapely.union_all([outline, *patches]).buffer(hair, join_style="mitre")
        return polygonal(outline)

    def _hull_on_the_ground(self, rows: Ints, centre: Floats) -> Any:
        crs, corners = self._space.ground, []
        local = LocalMap(crs.to_lonlat(centre[None, :2])[0], crs.geod)

        def project(places: Floats) -> Floats:
            return local.project(crs.to_lonlat(places))

        # A sample shows most clusters that are too wide, before all their vertices are projected.
        vertices = take_shapes(self._shapes, rows).vertices
        if np.hypot(*project(vertices[:: len(vertices) // 2000 + 1]).T).max() > local.widest:
            return None
        # The farthest rows are among those kept, so the map's limit is still seen.
        rows = rows[self._near_the_hull(rows, np.zeros_like(rows), project)]
        for _, traced in self._tracer.batches(rows, _STEPS_FOR_A_HULL):
            projected = project(traced.vertices)
            if np.hypot(*projected.T).max() > local.widest:
                return None
            corners.append(traced.vertices[np.isin(projected[:, 0], _corners(projected)[:, 0])])
        return draw_on_the_ground(line_through(np.vstack(corners)), centre, "convex", self._space)

    def _hull_on_the_map(self, rows: Ints, has_arcs: Flags, centre: Floats, margin: float) -> Any:
        corners = [take_shapes(self._shapes, rows).vertices]
        for _, traced in self._tracer.batches(rows[has_arcs], _STEPS_FOR_A_HULL):
            corners.append(_corners(round_steps(traced, self._space)))
        plane = replace(self._space, on_spheroid=False)
        return hull_round(np.vstack(corners), centre, "convex", plane, margin)

    def _parts(
        self, shapes: Shapes, chosen: Ints, has_arcs: Flags, centre: Floats, margin: float
    ) -> Any:
        """Points, lines and polygons that lie on the plane where these shapes lie in the space."""
        geometries, space = np.array([shapes.geometry(row) for row in chosen], object), self._space
        parts, owners = shapely.get_parts(geometries, return_index=True)
        for index in np.flatnonzero(has_arcs[chosen[owners]]):
            part = parts[index]
            steps = np.abs(np.diff(space.ground.to_lonlat(shapely.get_coordinates(part))[:, 0]))
            if (steps > 180).any():  # an edge that goes round the back
                parts[index] = draw_round(part, centre, "dissolve", replace(space, eps=0.0), margin)
        return parts


def _corners(points: Floats) -> Floats:
    return shapely.get_coordinates(line_through(points).convex_hull)


def _hulls(shapes: Shapes, clusters: Ints) -> tuple[Ints, Sets]:
    """The distinct ones of the shapes' sorted clusters, and the convex ring of each."""
    own, firsts = np.unique(clusters, return_index=True)
    members, starts = np.arange(len(clusters)), np.append(firsts, len(clusters))
    return own, convex_rings(_outer_vertices(shapes, members, starts, starmap))


def _outer_vertices(shapes: Shapes, members: Ints, starts: Ints, run: Callable[..., Any]) -> Sets:
    """`run` maps a function over tuples of arguments."""
    keep, counts = np.zeros(len(shapes.vertices), np.bool_), np.zeros(len(starts), np.int64)
    shared = (shapes.vertices, shapes.starts, members, starts)
    tasks = chunks(len(counts) - 1, 16)
    list(run(_mark_outer, [(*task, *shared, np.empty((9, 3)), keep, counts[1:]) for task in tasks]))
    points = np.empty((counts.sum(), 2))
    _gather(*shared[:3], keep, points)
    return Sets(points, counts.cumsum())


@kernel
def _mark_near(
    vertices: Floats,
    starts: Ints,
    reaches: Floats,
    hulls: Ints,
    corners: Floats,
    first_corners: Ints,
    near: Flags,
) -> None:
    """Whether each shape has a vertex within its reach of a side of its anticlockwise hull."""
    for shape, hull in enumerate(hulls):
        found = first_corners[hull + 1] - first_corners[hull] < 4
        for side in range(first_corners[hull], first_corners[hull + 1] - 1):
            x, y = corners[side, 0], corners[side, 1]
            dx, dy = corners[side + 1, 0] - x, corners[side + 1, 1] - y
            limit = reaches[shape] * np.sqrt(dx * dx + dy * dy)
            for vertex in range(starts[shape], starts[shape + 1]):
                found |= dx * (vertices[vertex, 1] - y) - dy * (vertices[vertex, 0] - x) <= limit
            if found:
                break
        near[shape] = found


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
