"""This module draws outlines round clusters of lines and polygons."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from pgdense.compute.kernels import Flags, Floats, Ints, kernel
from pgdense.compute.pool import Pool, chunks
from pgdense.compute.ragged import grouped, owners_of
from pgdense.geometry.outlines.drawing import (
    EDGE_DEGREES,
    Hulls,
    draw_on_the_ground,
    draw_round,
    line_through,
)
from pgdense.geometry.outlines.globe import LocalMap, polygonal
from pgdense.geometry.outlines.hulls import PointSets, convex_rings, hull_candidates
from pgdense.geometry.outlines.tracing import Tracer, bounding_points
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
        # A union's own corners are rounded, and would leave its members by up to this.
        rounding = 1e-10 * np.abs(shapes.vertices).max() + 1e-150
        if style == "dissolve":
            parts = self._parts(shapes, np.arange(len(rows)), has_arcs, centre, margin)
            outline = self._dissolved(parts, centre, margin).buffer(rounding, join_style="mitre")
        elif style == "concave":
            line = line_through(shapes.vertices)
            outline = draw_round(line, centre, style, self._space, margin)
            if self._space.on_spheroid and not has_arcs.any():
                # A straight edge is bent on the ground, where a hull would take in its bay.
                outline = polygonal(outline & line.convex_hull.buffer(margin, join_style="mitre"))
        # The outline is patched wherever it misses a member. Boxes settle most members.
        shapely.prepare(outline)
        low, high = PointSets(shapes.vertices, shapes.starts).bounds()
        boxes = shapely.box(*(low - rounding).T, *(high + rounding).T)
        unsure = np.flatnonzero(~shapely.covers(outline, boxes))
        parts = shapely.make_valid(self._parts(shapes, unsure, has_arcs, centre, margin))
        if len(missed := parts[~shapely.covers(outline, parts)]):
            patches = shapely.buffer(missed, max(rounding, margin / 100), quad_segs=1)
            outline = shapely.union_all([outline, *patches]).buffer(rounding, join_style="mitre")
        return polygonal(outline)

    def _dissolved(self, parts: Any, centre: Floats, margin: float) -> Any:
        """Return the union of the polygons, and of buffers round the parts that have no area."""
        areas = [polygonal(part) for part in parts]
        if thin := [part for part, area in zip(parts, areas, strict=True) if area.is_empty]:
            collection = shapely.GeometryCollection(thin)
            areas.append(draw_round(collection, centre, "dissolve", self._space, margin))
        return shapely.union_all(areas)

    def _hull_on_the_ground(self, rows: Ints, centre: Floats) -> Any:
        crs, corners = self._space.ground, []
        local = LocalMap(crs, centre)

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
            corners.append(_corners(bounding_points(traced, self._space)))
        plane = replace(self._space, on_spheroid=False)
        return draw_round(line_through(np.vstack(corners)), centre, "convex", plane, margin)

    def _parts(
        self, shapes: Shapes, chosen: Ints, has_arcs: Flags, centre: Floats, margin: float
    ) -> Any:
        """Return points, lines and polygons that show these shapes on the source's plane."""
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
