"""This module draws outlines round clusters of lines and polygons."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import shapely

from pgdense.compute.kernels import Flags, Floats, Ints, kernel
from pgdense.compute.pool import Pool, chunks
from pgdense.compute.ragged import grouped, owners_of, ranges
from pgdense.geometry.outlines.areas import EDGE_DEGREES
from pgdense.geometry.outlines.drawing import Canvas, Hulls
from pgdense.geometry.outlines.flat import line_through
from pgdense.geometry.outlines.globe import LocalMap, draw_on_the_ground, draw_round
from pgdense.geometry.outlines.hulls import PointSets, convex_rings, hull_candidates
from pgdense.geometry.outlines.multipolygons import parts_of, polygonal
from pgdense.geometry.outlines.of_points import draw_together
from pgdense.geometry.outlines.tracing import Tracer, bounding_points
from pgdense.geometry.outlines.unions import covering_union
from pgdense.geometry.shapes import Shapes, take_shapes
from pgdense.geometry.space import Space

_STEPS_FOR_A_HULL = 100  # of an edge; the margin of a drawing on the ground covers their bend
_ROUGH_STEPS = 16  # enough to tell the edges that come near a hull
# Planar shapes may be as wide as a continent, and their planar hull is still the right picture.
_WIDEST_FLAT = 180


class ShapeMembers:
    def __init__(self, shapes: Shapes, members: Ints, starts: Ints, space: Space) -> None:
        self._shapes, self._members, self._starts = shapes, members, starts
        self._space = space
        self._tracer = Tracer(shapes, space)

    def hulls(self, pool: Pool) -> Hulls:
        shapes, starts = self._shapes, self._shapes.starts
        found = hull_candidates(
            PointSets(shapes.vertices, starts), self._members, self._starts, pool
        )
        if not self._space.geography:
            crosses = np.logical_or.reduceat(
                self._tracer.have_arcs(self._members), self._starts[:-1]
            )
            return Hulls(found, crosses, _WIDEST_FLAT)
        # A long edge is an arc that leaves the hull of its ends.
        bulges = np.zeros(len(starts) - 1, np.bool_)
        for start, stop in chunks(len(shapes.vertices)):
            x, y = np.abs(shapes.steps(shapes.vertices, start, stop)).T
            long = start + np.flatnonzero((np.maximum(x, y) > EDGE_DEGREES) & (x <= 180))
            bulges[owners_of(starts, long)] = True
        bulging = np.flatnonzero(bulges[self._members])
        rows, clusters = self._members[bulging], owners_of(self._starts, bulging)
        near = self._near_the_hull(rows, clusters, np.asarray)
        rows, clusters = rows[near], clusters[near]
        points, owners = [found.points], [found.owners()]
        for batch, traced in self._tracer.batches(rows):
            own, rings = _hulls(traced, clusters[batch])
            points.append(rings.points)
            owners.append(own[rings.owners()])
        order, firsts = grouped(np.concatenate(owners), len(self._starts) - 1)
        # In geography, a cluster's width shows whether it crosses the edge of the map.
        corners = PointSets(np.vstack(points)[order], firsts)
        return Hulls(corners, np.zeros(len(firsts) - 1, np.bool_), _WIDEST_FLAT)

    def _near_the_hull(
        self, rows: Ints, clusters: Ints, project: Callable[[Floats], Floats]
    ) -> Flags:
        """Tell which rows may reach their cluster's hull on a map, and so need tracing finely."""
        near = np.ones(len(rows), np.bool_)
        for batch, traced in self._tracer.batches(rows, _ROUGH_STEPS):
            traced = traced._replace(vertices=project(traced.vertices))
            steps = traced.steps(traced.vertices)
            turns = np.hypot(*traced.steps(steps).T)
            turns[traced.first_vertices[1:] - 2] = 0
            # A smooth curve leaves a step by an eighth of the turn, and a sharp corner by half.
            bends = np.maximum.reduceat(turns / 2 + np.hypot(*steps.T) / 1000, traced.starts[:-1])
            own, rings = _hulls(traced, clusters[batch])
            hulls = np.searchsorted(own, clusters[batch])
            _mark_near(PointSets(traced.vertices, traced.starts), bends, hulls, rings, near[batch])
        return near

    def vertex_counts(self, clusters: Ints) -> Ints:
        entries, starts = ranges(self._starts, clusters)
        rows = self._members[entries]
        counts = np.diff(self._shapes.starts)[rows] + self._tracer.added_vertices(rows)
        return np.add.reduceat(counts, starts[:-1])

    def redraw(self, clusters: Ints, canvas: Canvas) -> Any:
        entries, starts = ranges(self._starts, clusters)
        rows = self._members[entries]
        owners, has_arcs = owners_of(starts, np.arange(len(rows))), self._tracer.have_arcs(rows)
        if canvas.style == "convex":
            outlines = np.empty(len(clusters), object)
            for index, (first, stop) in enumerate(pairwise(starts)):
                own, single = rows[first:stop], canvas.of([index])
                outline = self._hull_on_the_ground(own, single)
                outlines[index] = outline or self._hull_on_the_map(
                    own, has_arcs[first:stop], single
                )
            # Either holds every arc, which leaves the straight edges to be checked.
            shapes = take_shapes(self._shapes, rows[~has_arcs])
            owners, has_arcs = owners[~has_arcs], has_arcs[~has_arcs]
        else:
            shapes = self._tracer.trace(rows)
        parts, of_part = self._parts(shapes, owners, has_arcs, canvas)
        # A union's corners are rounded, and would leave its members by up to this.
        rounding = np.full(len(clusters), 1e-150)
        np.maximum.at(rounding, of_part, 1e-10 * np.abs(shapely.bounds(parts)).max(axis=1))
        if canvas.style == "dissolve":
            outlines = _dissolved(parts, of_part, rounding, canvas)
        elif canvas.style == "concave":
            outlines = _concave(shapes, starts, has_arcs, canvas)
        return polygonal(_patched(polygonal(outlines), parts, of_part, rounding, canvas))

    def _hull_on_the_ground(self, rows: Ints, canvas: Canvas) -> Any:
        crs, corners = self._space.ground, []
        local = LocalMap(crs, canvas.centres)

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
        return draw_on_the_ground(line_through(np.vstack(corners)), canvas)

    def _hull_on_the_map(self, rows: Ints, has_arcs: Flags, canvas: Canvas) -> Any:
        corners = [take_shapes(self._shapes, rows).vertices]
        for _, traced in self._tracer.batches(rows[has_arcs], _STEPS_FOR_A_HULL):
            corners.append(_corners(bounding_points(traced, self._space)))
        plane = replace(self._space, on_spheroid=False)
        return draw_round(line_through(np.vstack(corners)), canvas._replace(space=plane))

    def _parts(
        self, shapes: Shapes, owners: Ints, has_arcs: Flags, canvas: Canvas
    ) -> tuple[Any, Ints]:
        """Return points, lines and polygons that show shapes on the source's plane, with owners."""
        (parts, rows), space = parts_of(shapes), self._space
        owners, bent = owners[rows], np.flatnonzero(has_arcs[rows])
        if len(bent):
            points, of_point = shapely.get_coordinates(parts[bent], return_index=True)
            jumps = np.abs(np.diff(space.ground.to_lonlat(points)[:, 0])) > 180
            hugging = canvas._replace(style="dissolve", space=replace(space, eps=0.0))
            # These have an edge that goes round the back.
            for index in bent[np.unique(of_point[1:][jumps & (np.diff(of_point) == 0)])]:
                parts[index] = draw_round(parts[index], hugging.of([owners[index]]))
        return parts, owners


def _dissolved(parts: Any, owners: Ints, rounding: Floats, canvas: Canvas) -> Any:
    """Return the unions of the polygons, and of buffers round the parts that have no area."""
    areas, is_thin = parts.copy(), shapely.get_dimensions(parts) < 2
    invalid = np.flatnonzero(~is_thin)[~shapely.is_valid(parts[~is_thin])]
    areas[invalid] = polygonal(parts[invalid])
    is_thin |= shapely.is_empty(areas)
    outlines = np.empty(len(rounding), object)
    for index, own in _runs(owners):
        pieces = areas[own][~is_thin[own]]
        if is_thin[own].any():
            thin = shapely.geometrycollections(parts[own][is_thin[own]])
            pieces = np.append(pieces, draw_round(thin, canvas.of([index])))
        outlines[index] = covering_union(pieces, rounding[index])
    return outlines


def _concave(shapes: Shapes, starts: Ints, has_arcs: Flags, canvas: Canvas) -> Any:
    """Return the hulls of the vertices. `starts` has the first shape of each cluster."""
    vertices = PointSets(shapes.vertices, shapes.starts[starts])
    is_joined = np.ones(len(shapes.vertices), np.bool_)
    is_joined[shapes.first_vertices[1:] - 1] = False
    outlines = draw_together(vertices, is_joined, canvas)
    for index in np.flatnonzero(shapely.is_missing(outlines)).tolist():
        line = line_through(vertices.members(index))
        outlines[index] = draw_round(line, canvas.of([index]))
        if canvas.space.on_spheroid and not has_arcs[starts[index] : starts[index + 1]].any():
            # A straight edge is bent on the ground, where a hull would take in its bay.
            outlines[index] &= line.convex_hull.buffer(canvas.margins[index], join_style="mitre")
    return outlines


def _patched(outlines: Any, parts: Any, owners: Ints, rounding: Floats, canvas: Canvas) -> Any:
    """Add to each outline the parts that it misses. Boxes settle most parts."""
    shapely.prepare(outlines)
    boxes = shapely.box(*(shapely.bounds(parts) + np.outer(rounding[owners], [-1, -1, 1, 1])).T)
    unsure = ~shapely.covers(outlines[owners], boxes)
    parts, owners = parts[unsure], owners[unsure]
    invalid = ~shapely.is_valid(parts)
    parts[invalid] = shapely.make_valid(parts[invalid])
    missed = ~shapely.covers(outlines[owners], parts)
    shapely.destroy_prepared(outlines)
    widths, owners = np.maximum(rounding, canvas.margins / 100), owners[missed]
    parts = shapely.buffer(parts[missed], widths[owners], quad_segs=1)
    for index, own in _runs(owners):
        outlines[index] = covering_union(np.append(outlines[index], parts[own]), rounding[index])
    return outlines


def _runs(owners: Ints) -> Iterator[tuple[int, slice]]:
    """Yield each of some sorted owners, and where its entries are."""
    firsts = np.flatnonzero(np.diff(owners, prepend=-1)).tolist()
    for first, stop in pairwise([*firsts, len(owners)]):
        yield owners[first], slice(first, stop)


def _corners(points: Floats) -> Floats:
    return shapely.get_coordinates(line_through(points).convex_hull)


def _hulls(shapes: Shapes, clusters: Ints) -> tuple[Ints, PointSets]:
    """Return the distinct values of the shapes' sorted clusters, and the convex ring of each."""
    own, firsts = np.unique(clusters, return_index=True)
    members, starts = np.arange(len(clusters)), np.append(firsts, len(clusters))
    return own, convex_rings(
        hull_candidates(PointSets(shapes.vertices, shapes.starts), members, starts)
    )


@kernel
def _mark_near(
    shapes: PointSets, reaches: Floats, hulls: Ints, rings: PointSets, near: Flags
) -> None:
    """Mark each shape that has a vertex within its reach of a side of its anticlockwise hull."""
    vertices, corners = shapes.points, rings.points
    for shape, hull in enumerate(hulls):
        found = rings.starts[hull + 1] - rings.starts[hull] < 4
        for side in range(rings.starts[hull], rings.starts[hull + 1] - 1):
            x, y = corners[side, 0], corners[side, 1]
            dx, dy = corners[side + 1, 0] - x, corners[side + 1, 1] - y
            limit = reaches[shape] * np.sqrt(dx * dx + dy * dy)
            for vertex in range(shapes.starts[shape], shapes.starts[shape + 1]):
                found |= dx * (vertices[vertex, 1] - y) - dy * (vertices[vertex, 0] - x) <= limit
            if found:
                break
        near[shape] = found
