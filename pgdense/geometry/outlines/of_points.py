"""This module draws the outlines of points that a convex ring does not serve."""

from typing import Any

import numpy as np
import shapely

from pgdense.compute.kernels import Flags, Ints
from pgdense.compute.ragged import ranges
from pgdense.compute.rows import row_hashes
from pgdense.geometry.outlines.concave import Bays
from pgdense.geometry.outlines.discs import disc_unions
from pgdense.geometry.outlines.drawing import (
    WIDEST_FLAT_FOR_POINTS,
    Canvas,
    great_circle_sag,
    need_a_local_map,
)
from pgdense.geometry.outlines.flat import concave_hulls, line_through
from pgdense.geometry.outlines.globe import LEAST_METRES, LocalMap, draw_round
from pgdense.geometry.outlines.hulls import PointSets
from pgdense.geometry.outlines.multipolygons import covered, from_polygons, polygonal, vertices_of
from pgdense.geometry.spheroid import unit_vectors


def draw_points(sets: PointSets, canvas: Canvas) -> Any:
    """Return a multipolygon round each set."""
    sets = _without_stacks(sets)
    outlines = draw_together(sets, np.zeros(len(sets.points), np.bool_), canvas)
    for index in np.flatnonzero(shapely.is_missing(outlines)).tolist():
        points = sets.members(index)
        shape = shapely.multipoints(points) if canvas.style == "dissolve" else line_through(points)
        outlines[index] = draw_round(shape, canvas.of([index]))
    # Rounding, or a longitude written a whole turn from the others, can leave a member out.
    missed = ~covered(outlines, sets)
    points, owners = sets.points[missed], sets.owners()[missed]
    for index in np.unique(owners):
        own, margin = points[owners == index], canvas.margins[index]
        squares = shapely.box(*(own - margin).T, *(own + margin).T)
        outlines[index] = polygonal(shapely.union_all([outlines[index], *squares]))
    return outlines


def draw_together(sets: PointSets, is_joined: Flags, canvas: Canvas) -> Any:
    """Return multipolygons round all the sets that lie well on the source's map, and else None.

    `is_joined` marks the points from which a member runs to the next.
    """
    outlines, space = np.full(len(canvas.margins), None), canvas.space
    chosen = np.arange(len(outlines))
    if space.on_spheroid:
        chosen = np.flatnonzero(~need_a_local_map(sets, space, WIDEST_FLAT_FOR_POINTS))
    if canvas.style == "convex" or not len(chosen):
        return outlines
    own = sets.take(chosen)
    if canvas.style == "dissolve":
        outlines[chosen] = _dissolved(own, canvas.of(chosen))
    else:
        segments = np.flatnonzero(is_joined[ranges(sets.starts, chosen)[0]])
        outlines[chosen] = _concave(own, segments, canvas.of(chosen))
    outlines[shapely.is_empty(outlines)] = None
    if space.on_spheroid and len(drawn := np.flatnonzero(~shapely.is_missing(outlines))):
        grown = vertices_of(outlines[drawn])
        outlines[drawn[need_a_local_map(grown, space, WIDEST_FLAT_FOR_POINTS)]] = None
    return outlines


def _without_stacks(sets: PointSets) -> PointSets:
    """Keep the first of a set's points at each place."""
    owners = sets.owners()
    firsts = np.sort(np.unique(row_hashes(owners, sets.points), return_index=True)[1])
    return PointSets(sets.points[firsts], np.searchsorted(firsts, sets.starts))


def _dissolved(sets: PointSets, canvas: Canvas) -> Any:
    space, centres = canvas.space, canvas.centres
    if not space.on_spheroid:
        radii = np.maximum(space.eps / 2, canvas.margins)
        return polygonal(from_polygons(disc_unions(sets, radii, canvas.abandoned)))
    crs, radii = space.ground, np.full(len(centres), max(space.eps / 2, LEAST_METRES))
    points = LocalMap(crs, centres, np.diff(sets.starts)).project(crs.to_lonlat(sets.points))
    unions = disc_unions(PointSets(points, sets.starts), radii, canvas.abandoned)
    owners, vertices = unions.owners(), unions.rings.points
    lonlat = LocalMap(crs, centres, np.bincount(owners)).lonlat(vertices)
    members = sets.points[sets.starts[:-1]]
    # Longitudes are written as the members' are, and what is off the map is for a local one.
    turns = np.round((crs.to_lonlat(members)[owners, 0] - lonlat[:, 0]) / 360)
    lonlat[:, 0] += 360 * turns
    vertices[:] = crs.from_lonlat(lonlat)
    is_lost = ~np.isfinite(vertices).all(axis=1)
    vertices[is_lost] = 0
    outlines = polygonal(from_polygons(unions))
    outlines[owners[is_lost]] = None
    return outlines


def _concave(sets: PointSets, segments: Ints, canvas: Canvas) -> Any:
    """The hulls are drawn in the source's coordinates, where their edges will be straight."""
    space, ground, aspects = canvas.space, sets.points, np.ones(len(canvas.margins))
    if space.on_spheroid:
        crs = space.ground
        ground = unit_vectors(crs.to_lonlat(sets.points)) * crs.geod.a
        if crs.geographic:
            aspects = np.cos(np.radians(crs.to_lonlat(canvas.centres)[:, 1])).clip(1e-3)
    hulls = concave_hulls(sets, Bays(ground, 2 * space.eps, aspects, segments), canvas)
    if space.geography:
        drawn = ~shapely.is_missing(hulls)
        sags = great_circle_sag(*sets.bounds())[drawn]
        hulls[drawn] = polygonal(shapely.buffer(hulls[drawn], 1.5 * sags, join_style="mitre"))
    return hulls
