"""Long edges are cut into short steps, so that their vertices show where they run on any map."""

from collections.abc import Iterator

import numpy as np

from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.ragged import ranges, starts_of
from pgdense.geometry.edge_paths import great_circles, wrapped
from pgdense.geometry.outlines.areas import EDGE_DEGREES
from pgdense.geometry.outlines.hulls import batches, split_edges
from pgdense.geometry.shapes import Shapes, take_shapes
from pgdense.geometry.space import Space
from pgdense.geometry.spheroid import lonlat_above, unit_vectors

_POINTS_AT_ONCE = 32_768


class Tracer:
    """A tracer densifies the edges of shapes on the spheroid. On the plane it changes nothing."""

    def __init__(self, shapes: Shapes, space: Space) -> None:
        self._shapes, self._starts, self._space = shapes, shapes.starts, space
        self._arcs = np.zeros(len(shapes.vertices), np.bool_)
        if space.on_spheroid:
            self._arcs = great_circles(shapes, space.ground, space.geography)

    def have_arcs(self, rows: Ints) -> Flags:
        """Tell which of these shapes have an edge that is a great circle."""
        if not self._arcs.any():
            return np.zeros(len(rows), np.bool_)
        vertices, starts = ranges(self._starts, rows)
        return np.logical_or.reduceat(self._arcs[vertices], starts[:-1])

    def added_vertices(self, rows: Ints) -> Ints:
        """Return how many vertices `trace` would add to each of these shapes."""
        shapes, _, pieces = self._plan(rows, np.inf)
        return np.diff(starts_of(pieces - 1)[shapes.starts])

    def batches(self, rows: Ints, most: float = np.inf) -> Iterator[tuple[slice, Shapes]]:
        """Yield slices of the rows, each with its traced shapes."""
        shapes, _, pieces = self._plan(rows, most)
        for first, stop in batches(np.diff(starts_of(pieces)[shapes.starts]), _POINTS_AT_ONCE):
            yield slice(first, stop), self.trace(rows[first:stop], most)

    def trace(self, rows: Ints, most: float = np.inf) -> Shapes:
        """Return these shapes with each edge cut into steps, but no more than `most`."""
        shapes, arcs, pieces = self._plan(rows, most)
        if (pieces == 1).all():
            return shapes
        points, shares, firsts = split_edges(shapes.vertices, shapes.steps(shapes.vertices), pieces)
        if len(edges := np.flatnonzero(arcs & (pieces > 1))):
            on_arcs = ranges(firsts, edges)[0]
            a, b = (self._space.ground.to_lonlat(shapes.vertices[e]) for e in (edges, edges + 1))
            lonlat = _along_arcs(a, b, pieces[edges], shares[on_arcs])
            starts = shapes.vertices[edges].repeat(pieces[edges], axis=0)
            points[on_arcs] = self._space.from_lonlat(lonlat, like=starts)
            points[firsts[edges]] = shapes.vertices[edges]
        return shapes._replace(vertices=points, first_vertices=firsts[shapes.first_vertices])

    def _plan(self, rows: Ints, most: float) -> tuple[Shapes, Flags, Ints]:
        """Return the shapes, whether the edge from each vertex is an arc, and its steps."""
        shapes = take_shapes(self._shapes, rows)
        arcs = self._arcs[ranges(self._starts, rows)[0]]
        if not self._space.on_spheroid:
            return shapes, arcs, np.ones(len(arcs), np.int64)
        steps = shapes.steps(self._space.ground.to_lonlat(shapes.vertices))
        steps[arcs] = wrapped(steps[arcs])
        pieces = np.minimum(np.maximum(*np.abs(steps).T) // EDGE_DEGREES + 1, most)
        return shapes, arcs, pieces.astype(np.int64)


def _along_arcs(starts: Floats, ends: Floats, counts: Ints, shares: Floats) -> Floats:
    """Return longitudes and latitudes at shares of great circles, `counts` for each."""
    starts, ends = unit_vectors(starts), unit_vectors(ends)
    headings = np.cross(np.cross(starts, ends), starts)
    sines = np.linalg.norm(headings, axis=1)
    angles = shares * np.arctan2(sines, (starts * ends).sum(axis=1)).repeat(counts)
    headings /= np.maximum(sines, 1e-300)[:, None]
    points = starts.T.repeat(counts, axis=1) * np.cos(angles)
    points += headings.T.repeat(counts, axis=1) * np.sin(angles)
    return lonlat_above(points.T, 0.0)


def bounding_points(shapes: Shapes, space: Space) -> Floats:
    """Return points whose hull on the map holds traced shapes, however each step bends."""
    lonlat = space.ground.to_lonlat(shapes.vertices)
    across, up = np.abs(wrapped(shapes.steps(lonlat))).T
    length = np.hypot(across * np.cos(np.radians(lonlat[:, 1])), up)
    pads = np.column_stack([across, length])
    limits = np.maximum(np.abs(lonlat).max(axis=0), (180, 90))
    corners = [lonlat + pads * signs for signs in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
    points = space.ground.from_lonlat(np.clip(np.vstack(corners), -limits, limits))
    return np.vstack([shapes.vertices, points[np.isfinite(points).all(axis=1)]])
