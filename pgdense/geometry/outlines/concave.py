"""A concave hull is a triangulation less the outer triangles with long edges, longest first.

A triangle stays if the rest would pinch without it, so the hull is one simple ring. This is the
characteristic shape of Duckham, Kulik, Worboys and Galton (2008).
"""

from typing import NamedTuple

import numpy as np

from pgdense.compute.kernels import Flags, Floats, Ints, kernel
from pgdense.compute.rows import NONE
from pgdense.geometry.outlines.hulls import PointSets
from pgdense.geometry.outlines.triangulation import (
    GHOST,
    LATTICE,
    Triangulation,
    following,
    on_a_lattice,
    triangulate,
)


class Bays(NamedTuple):
    """These say which edges of a triangulation may be taken away."""

    ground: Floats  # a row for each point, between which edges are measured
    longest: float  # of the edges that always stay
    aspects: Floats  # for each set, the length of a unit of x in units of y
    segments: Ints  # the points from which a member runs to the next, and so closes a bay


def concave_rings(sets: PointSets, bays: Bays, abandoned: Flags) -> tuple[PointSets, Floats]:
    """Return a closed ring of each set's points, and by how much it may miss any of the others.

    The ring of a collinear set is empty.
    """
    low, high = sets.bounds()
    scales = np.column_stack([bays.aspects, np.ones(len(low))])
    steps = np.maximum(((high - low) * scales).max(axis=1), 1e-150)[:, None] / LATTICE / scales
    vertices, starts, kept, nearest = on_a_lattice(sets, low, steps)
    mesh = triangulate(vertices, starts, abandoned)
    squares, successors = np.zeros(len(mesh.origins)), np.full(len(kept), NONE)
    _measure(mesh, bays.ground[kept], squares, successors)
    long = np.flatnonzero(squares > bays.longest**2)
    if len(bays.segments):
        a, b = nearest[bays.segments], nearest[bays.segments + 1]
        pairs = mesh.origins[long] * len(kept) + mesh.origins[mesh.twins[long]]
        is_fixed = np.isin(pairs, [a * len(kept) + b, b * len(kept) + a])
        squares[long[is_fixed]], long = 0, long[~is_fixed]
    long = long[np.argsort(-squares[long], kind="stable")]
    _erode(mesh, long, squares, successors, np.empty(len(long), np.int64))
    corners, ring_starts = np.empty(len(kept) + len(low), np.int64), np.zeros_like(starts)
    _trace(starts, successors, corners, ring_starts)
    rings = PointSets(sets.points[kept[corners[: ring_starts[-1]]]], ring_starts)
    return rings, 2 * steps.max(axis=1)


@kernel
def _measure(mesh: Triangulation, ground: Floats, squares: Floats, successors: Ints) -> None:
    """Find each half-edge's squared length, and the next vertex along each convex hull."""
    for edge in range(len(squares)):
        a, b = mesh.origins[edge], mesh.origins[following(edge)]
        if a != GHOST and b != GHOST:
            for axis in range(ground.shape[1]):
                squares[edge] += (ground[a, axis] - ground[b, axis]) ** 2
            if mesh.origins[following(following(edge))] == GHOST:
                successors[b] = a


@kernel
def _erode(mesh: Triangulation, long: Ints, squares: Floats, successors: Ints, stack: Ints) -> None:
    """Take the `long` half-edges in turn. One that is laid bare after its turn is taken at once."""
    for turn in long:
        stack[0], height = turn, 1
        while height:
            height -= 1
            edge = stack[height]
            onward = following(edge)
            back = following(onward)
            a, b, apex = mesh.origins[edge], mesh.origins[onward], mesh.origins[back]
            if successors[a] == b and successors[apex] == NONE:
                successors[a], successors[apex] = apex, b
                for side in (onward, back) if squares[onward] < squares[back] else (back, onward):
                    if squares[side] >= squares[turn]:
                        stack[height] = mesh.twins[side]
                        height += 1


@kernel
def _trace(starts: Ints, successors: Ints, corners: Ints, ring_starts: Ints) -> None:
    end = 0
    for index in range(len(starts) - 1):
        for first in range(starts[index], starts[index + 1]):
            if successors[first] != NONE:
                corners[end], corners[end + 1] = first, successors[first]
                end += 2
                while corners[end - 1] != first:
                    corners[end] = successors[corners[end - 1]]
                    end += 1
                break
        ring_starts[index + 1] = end
