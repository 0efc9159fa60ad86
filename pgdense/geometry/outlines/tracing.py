"""Cuts long edges into short steps, so that their vertices show their course on any map."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.ragged import ranges
from pgdense.geometry.edge_paths import great_circles, wrapped
from pgdense.geometry.outlines.drawing import EDGE_DEGREES
from pgdense.geometry.shapes import Shapes, take_shapes
from pgdense.geometry.space import Space
from pgdense.geometry.spheroid import lonlat_above, unit_vectors

_POINTS_AT_ONCE = 32_768


class Tracer:
    """On the plane there is nothing to trace, and shapes come back as they are."""

    def __init__(self, shapes: Shapes, space: Space, geography: bool) -> None:
        self._shapes, self._starts, self._space = shapes, shapes.starts, space
        self._arcs = np.zeros(len(shapes.vertices), np.bool_)
        if space.on_spheroid:
            self._arcs = great_circles(shapes, space.ground, geography)

    def have_arcs(self, rows: Ints) -> Flags:
        """Which of these shapes have an edge that is a great circle."""
        if not self._arcs.any():
            return np.zeros(len(rows), np.bool_)
        vertices, starts = ranges(self._starts, rows)
        return np.logical_or.reduceat(self._arcs[vertices], starts[:-1])

    def added_vertices(self) -> Ints:
        """How many `trace` would give each shape beyond its own."""
        shapes, _, pieces = self._plan(np.arange(len(self._starts) - 1), np.inf)
        return np.diff(np.append(0, (pieces - 1).cumsum())[shapes.starts])

    def batches(self, rows: Ints, most: float = np.inf) -> Iterator[tuple[slice, Shapes]]:
        """As `trace`, for a stretch of the rows at a time."""
        shapes, _, pieces = self._plan(rows, most)
        before = np.append(0, pieces.cumsum())[shapes.starts[:-1]]
        firsts = np.unique(before // _POINTS_AT_ONCE, return_index=True)[1]
        for first, stop in pairwise([*firsts, len(rows)]):
            yield slice(first, stop), self.trace(rows[first:stop], most)

    def trace(self, rows: Ints, most: float = np.inf) -> Shapes:
        """These shapes, with each edge in at `most` so many steps."""
        shapes, arcs, pieces = self._plan(rows, most)
        firsts = np.append(0, pieces.cumsum())
        if firsts[-1] == len(pieces):
            return shapes
        shares = (np.arange(firsts[-1]) - firsts[:-1].repeat(pieces)) / pieces.repeat(pieces)
        starts = shapes.vertices.repeat(pieces, axis=0)
        points = starts + shares[:, None] * shapes.steps(shapes.vertices).repeat(pieces, axis=0)
        if len(edges := np.flatnonzero(arcs & (pieces > 1))):
            on_arcs = ranges(firsts, edges)[0]
            a, b = (self._space.ground.to_lonlat(shapes.vertices[e]) for e in (edges, edges + 1))
            lonlat = _along_arcs(a, b, pieces[edges], shares[on_arcs])
            points[on_arcs] = self._space.from_lonlat(lonlat, like=starts.take(on_arcs, axis=0))
            points[firsts[edges]] = shapes.vertices[edges]
        return shapes._replace(vertices=points, first_vertices=firsts[shapes.first_vertices])

    def _plan(self, rows: Ints, most: float) -> tuple[Shapes, Flags, Ints]:
        """The shapes, and for the edge from each vertex whether it is an arc, and its steps."""
        shapes = take_shapes(self._shapes, rows)
        arcs = self._arcs[ranges(self._starts, rows)[0]]
        if not self._space.on_spheroid:
            return shapes, arcs, np.ones(len(arcs), np.int64)
        steps = shapes.steps(self._space.ground.to_lonlat(shapes.vertices))
        steps[arcs] = wrapped(steps[arcs])
        pieces = np.minimum(np.maximum(*np.abs(steps).T) // EDGE_DEGREES + 1, most)
        return shapes, arcs, pieces.astype(np.int64)


def _along_arcs(starts: Floats, ends: Floats, counts: Ints, shares: Floats) -> Floats:
    """Longitudes and latitudes at shares of great circles, of which each has `counts`."""
    starts, ends = unit_vectors(starts), unit_vectors(ends)
    headings = np.cross(np.cross(starts, ends), starts)
    sines = np.linalg.norm(headings, axis=1)
    angles = shares * np.arctan2(sines, (starts * ends).sum(axis=1)).repeat(counts)
    headings /= np.maximum(sines, 1e-300)[:, None]
    points = starts.T.repeat(counts, axis=1) * np.cos(angles)
    points += headings.T.repeat(counts, axis=1) * np.sin(angles)
    return lonlat_above(points.T, 0.0)


def round_steps(shapes: Shapes, space: Space) -> Floats:
    """Points whose hull on the map holds traced shapes, however each step bends."""
    lonlat = space.ground.to_lonlat(shapes.vertices)
    across, up = np.abs(wrapped(shapes.steps(lonlat))).T
    length = np.hypot(across * np.cos(np.radians(lonlat[:, 1])), up)
    pads = np.column_stack([across, length])
    limits = np.maximum(np.abs(lonlat).max(axis=0), (180, 90))
    corners = [lonlat + pads * signs for signs in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
    points = space.ground.from_lonlat(np.clip(np.vstack(corners), -limits, limits))
    return np.vstack([shapes.vertices, points[np.isfinite(points).all(axis=1)]])
