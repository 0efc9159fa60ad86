"""This module makes the Delaunay triangulations of many point sets at once.

Each point splits the triangle that holds it, and Lawson's flips restore the empty circles. The
points lie on a lattice, so the side of a line is exact. An edge is flipped only if rounding cannot
have misled, so the triangles always tile the hull.
"""

from concurrent.futures import CancelledError
from typing import NamedTuple

import numpy as np

from pgdense.compute.kernels import Flags, Floats, Ints, helper, inline, kernel
from pgdense.compute.ragged import grouped
from pgdense.geometry.outlines.hulls import PointSets

# The steps across a set. An area fits an integer even for points two such widths outside it.
LATTICE = 2**29
GHOST = -1  # the vertex at infinity, with which each edge of a hull makes a triangle

_ROUNDING = 2e-15  # of the in-circle determinant, relative to the sizes of its terms
_SPREADS = [(shift, 2**64 // (2**shift + 1)) for shift in (16, 8, 4, 2, 1)]


class Triangulation(NamedTuple):
    """Triangle t has the half-edges 3t to 3t + 2, anticlockwise. Each vertex has room for two."""

    vertices: Ints  # on the lattice
    starts: Ints  # the first vertex of each set, and then their number
    origins: Ints  # the vertex that each half-edge leaves; GHOST throughout a collinear set
    twins: Ints  # the half-edge that runs the other way


class Lattice(NamedTuple):
    """Each set of points is rounded to distinct vertices, which follow a Z curve."""

    vertices: Ints
    starts: Ints  # the first vertex of each set, and then their number
    firsts: Ints  # the first point at each vertex
    nearest: Ints  # the vertex of each point


def on_a_lattice(sets: PointSets, low: Floats, steps: Floats) -> Lattice:
    """Round each set to its own lattice, which starts at its `low` corner."""
    owners = sets.owners()
    nodes = np.rint((sets.points - low[owners]) / steps[owners]).astype(np.int64)
    bits = nodes
    for shift, mask in _SPREADS:
        bits = (bits | bits << shift) & mask
    keys = bits[:, 0] << 1 | bits[:, 1]
    order, starts = grouped(owners, len(low), np.argsort(keys))
    is_new = np.diff(keys[order], prepend=-1) != 0
    is_new[starts[:-1]] = True
    firsts = np.flatnonzero(is_new)
    kept, nearest = np.minimum.reduceat(order, firsts), np.empty_like(order)
    nearest[order] = is_new.cumsum() - 1
    return Lattice(nodes[kept], np.searchsorted(firsts, starts), kept, nearest)


def triangulate(vertices: Ints, starts: Ints, abandoned: Flags) -> Triangulation:
    """Triangulate sets of distinct vertices. It is quick if each is near the one before it."""
    count = 6 * len(vertices)
    mesh = Triangulation(vertices, starts, np.full(count, GHOST), np.zeros(count, np.int64))
    _triangulate(mesh, abandoned)
    if abandoned[0]:
        raise CancelledError
    return mesh


@inline
def following(edge: int) -> int:
    return edge - 2 if edge % 3 == 2 else edge + 1


@inline
def twice_the_area(vertices: Ints, a: int, b: int, c: int) -> int:
    """The area is positive if the vertices turn left."""
    x, y = vertices[a, 0], vertices[a, 1]
    return (vertices[b, 0] - x) * (vertices[c, 1] - y) - (vertices[b, 1] - y) * (vertices[c, 0] - x)


@kernel
def _triangulate(mesh: Triangulation, abandoned: Flags) -> None:
    for index in range(len(mesh.starts) - 1):
        first, stop = mesh.starts[index], mesh.starts[index + 1]
        third = first + 2
        while third < stop and not twice_the_area(mesh.vertices, first, first + 1, third):
            third += 1
        if third >= stop:
            continue
        # The first two vertices are a hull of two edges, which lie back to back.
        edge = 6 * first
        for side in range(2):
            mesh.origins[edge + 3 * side] = first + side
            mesh.origins[edge + 3 * side + 1] = first + 1 - side
        for side in range(3):
            _link(mesh, edge + side, edge + 3 + -side % 3)
        free = edge + 6
        edge = _insert(mesh, third, edge, free)
        # Rounds of ever closer samples keep the flips few on any input, as a random order would.
        stride = 8
        while stride < stop - first:
            stride *= 8
        while stride > 1:
            coarser, stride = stride, stride // 8
            for vertex in range(first + stride, stop, stride):
                if (vertex - first) % coarser and vertex != first + 1 and vertex != third:
                    free += 6
                    edge = _insert(mesh, vertex, edge, free)
                if abandoned[0]:
                    return


@helper
def _insert(mesh: Triangulation, vertex: int, near: int, free: int) -> int:
    """Add a vertex, and two triangles at `free`. Each triangle is known by its first half-edge."""
    origins, twins = mesh.origins, mesh.twins
    edge = _locate(mesh, vertex, near)
    a, b, c = origins[edge], origins[edge + 1], origins[edge + 2]
    _fill(mesh, free, b, c, vertex, twins[edge + 1])
    _fill(mesh, free + 3, c, a, vertex, twins[edge + 2])
    origins[edge + 2] = vertex
    _link(mesh, edge + 1, free + 2)
    _link(mesh, free + 1, free + 5)
    _link(mesh, free + 4, edge + 2)
    # The vertex is the last corner of each triangle round it, so their first edges are in doubt.
    last = a
    while True:
        twin = twins[edge]
        onward = following(twin)
        back = following(onward)
        a, b, c = origins[edge], origins[edge + 1], origins[back]
        if _must_flip(mesh.vertices, a, b, vertex, c):
            other, outer, spoke = twin - twin % 3, twins[onward], twins[edge + 1]
            _fill(mesh, other, c, b, vertex, twins[back])
            origins[edge + 1] = c
            _link(mesh, edge, outer)
            _link(mesh, edge + 1, other + 2)
            _link(mesh, other + 1, spoke)
        elif b == last:
            return edge
        else:
            edge = twins[edge + 1] - 2


@inline
def _locate(mesh: Triangulation, vertex: int, triangle: int) -> int:
    """Walk to the triangle that holds a vertex, or to a ghost's whose edge it is beyond."""
    chance = 1
    while True:
        # Trying the sides in a varying order keeps the walk from going round in circles.
        chance = chance * 75 % 65537
        edge, leaves = triangle + chance % 3, False
        for _ in range(3):
            edge = following(edge)
            a, b = mesh.origins[edge], mesh.origins[following(edge)]
            if a != GHOST and b != GHOST:
                area = twice_the_area(mesh.vertices, a, b, vertex)
                leaves = area < (mesh.origins[following(following(edge))] == GHOST)
                if leaves:
                    break
        if not leaves:
            return triangle
        triangle = mesh.twins[edge] - mesh.twins[edge] % 3


@inline
def _must_flip(vertices: Ints, a: int, b: int, new: int, opposite: int) -> bool:
    """Tell whether a new vertex lies in the circle of the triangle beyond the edge from a to b."""
    if a == GHOST:
        return twice_the_area(vertices, opposite, b, new) > 0
    if b == GHOST:
        return twice_the_area(vertices, a, opposite, new) > 0
    if not twice_the_area(vertices, a, b, new):
        return True
    if opposite == GHOST:
        return False
    determinant = size = 0.0
    for _ in range(3):
        x, y = vertices[a, 0] - vertices[opposite, 0], vertices[a, 1] - vertices[opposite, 1]
        term = float(x * x + y * y) * twice_the_area(vertices, opposite, b, new)
        determinant, size = determinant + term, size + abs(term)
        a, b, new = b, new, a
    return determinant > _ROUNDING * size


@inline
def _fill(mesh: Triangulation, edge: int, a: int, b: int, c: int, twin: int) -> None:
    """Give a triangle its corners, and its first edge a twin."""
    mesh.origins[edge], mesh.origins[edge + 1], mesh.origins[edge + 2] = a, b, c
    _link(mesh, edge, twin)


@inline
def _link(mesh: Triangulation, edge: int, twin: int) -> None:
    mesh.twins[edge], mesh.twins[twin] = twin, edge
