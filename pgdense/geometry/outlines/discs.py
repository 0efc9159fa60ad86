"""The union of equal discs is read from the Delaunay triangulation of their centres.

After Edelsbrunner (1995), the union has the form of the alpha complex: the edges and triangles
whose discs meet within their own Voronoi cells. A walk round that complex passes the arcs of the
union in order. Each arc lies in its own cell, so the chords that stand for the arcs never cross.
"""

from typing import NamedTuple

import numpy as np

from pgdense.compute.kernels import Flags, Floats, Ints, inline, kernel
from pgdense.compute.ragged import owners_of, ranges, starts_of
from pgdense.compute.union_find import flatten, unite
from pgdense.geometry.outlines.hulls import PointSets
from pgdense.geometry.outlines.triangulation import (
    GHOST,
    LATTICE,
    Triangulation,
    following,
    on_a_lattice,
    triangulate,
    twice_the_area,
)
from pgdense.geometry.outlines.unions import QUARTER_SEGMENTS

_SMALLEST_HOLE = 1e-4  # in squared radii
# Two vertices that no disc reaches keep a set from being collinear.
_FAR = np.array([[-2, 1], [1, -2]]) * LATTICE


class Polygons(NamedTuple):
    """These are multipolygons, as shapely's ragged arrays have them."""

    rings: PointSets
    shells: Ints  # the first ring of each polygon, and then the number of rings
    firsts: Ints  # the first polygon of each multipolygon, and then the number of polygons

    def owners(self) -> Ints:
        """Return the multipolygon that each vertex is in."""
        return PointSets(self.rings.points, self.rings.starts[self.shells[self.firsts]]).owners()


class _Complex(NamedTuple):
    filled: Flags  # by triangle
    joined: Flags  # by half-edge
    components: Ints  # by vertex


class _Arcs(NamedTuple):
    """An arc runs clockwise round a vertex, from the disc before it to the disc after it."""

    before: Ints
    centres: Ints
    after: Ints
    rings: Ints


def disc_unions(sets: PointSets, radii: Floats, abandoned: Flags) -> Polygons:
    """Return the union of the discs round the points of each set."""
    low, high = sets.bounds()
    steps = np.maximum((high - low).max(axis=1), 4 * radii)[:, None] / LATTICE
    vertices, starts, *_ = on_a_lattice(sets, low, steps)
    vertices = np.insert(vertices, starts[:-1].repeat(2), np.tile(_FAR, (len(low), 1)), axis=0)
    starts = starts + 2 * np.arange(len(starts))
    # Discs that touch must still do so on the lattice, and at more than one point.
    radii = radii / steps[:, 0] * (1 + 1e-6) + 2
    arcs, components = _boundary(triangulate(vertices, starts, abandoned), radii)
    owners = owners_of(starts, arcs.centres)
    points, on_arc = _chords(vertices, arcs, radii[owners])
    first_arcs = np.flatnonzero(np.diff(arcs.rings, prepend=-1))
    ring_starts = np.append(np.searchsorted(on_arc, first_arcs), len(points))
    rings, parts = PointSets(points, ring_starts), components[arcs.centres[first_arcs]]
    polygons = _assemble(rings, parts, _SMALLEST_HOLE * radii[owners[first_arcs]] ** 2, starts)
    points, owners = polygons.rings.points, polygons.owners()
    points *= steps[owners]
    points += low[owners]
    return polygons


def _boundary(mesh: Triangulation, radii: Floats) -> tuple[_Arcs, Ints]:
    """Return the arcs ring by ring, and for each vertex the lowest one that it is joined to."""
    count = len(mesh.vertices)
    found = _Complex(np.zeros(2 * count, np.bool_), np.zeros(6 * count, np.bool_), np.arange(count))
    _find_complex(mesh, radii, found)
    flatten(found.components)
    is_open = found.joined & ~found.filled.repeat(3)
    is_alone = np.bincount(found.components, minlength=count) == 1
    is_alone[mesh.starts[:-1]] = is_alone[mesh.starts[:-1] + 1] = False
    alone, edges = np.flatnonzero(is_alone), np.count_nonzero(is_open)
    arcs = _Arcs(*np.empty((4, edges + len(alone)), np.int64))
    _walk(mesh, found.joined, is_open, arcs)
    arcs.before[edges:] = arcs.centres[edges:] = arcs.after[edges:] = alone
    arcs.rings[edges:] = len(is_open) + alone
    return arcs, found.components


def _chords(vertices: Ints, arcs: _Arcs, radii: Floats) -> tuple[Floats, Ints]:
    """Return the start of each chord, and the arc that it is on."""
    centres = vertices[arcs.centres]
    (x, y), (u, v) = (vertices[arcs.before] - centres).T, (vertices[arcs.after] - centres).T
    wedges = np.arctan2(u * y - v * x, u * x + v * y)
    wedges[wedges <= 0] += 2 * np.pi
    # A disc hides this much of the circle on either side of the line to its centre.
    hidden = np.arccos(np.minimum(np.hypot([x, u], [y, v]) / (2 * radii), 1))
    hidden[:, arcs.before == arcs.centres] = 0
    angles = wedges - hidden[0] - hidden[1]
    counts = np.ceil(angles * (2 * QUARTER_SEGMENTS / np.pi) - 1e-6).clip(0).astype(np.int64)
    on_arc = np.repeat(np.arange(len(counts)), counts)
    turns = np.arange(len(on_arc)) - starts_of(counts)[on_arc]
    headings = (np.arctan2(y, x) - hidden[0])[on_arc] - turns * (angles / counts.clip(1))[on_arc]
    points = np.column_stack([np.cos(headings), np.sin(headings)])
    points *= radii[on_arc, None]
    points += centres[on_arc]
    return points, on_arc


def _assemble(rings: PointSets, parts: Ints, least_areas: Floats, starts: Ints) -> Polygons:
    """Close the rings, and put each shell before its holes. `parts` has a vertex of each's part."""
    owners, counts = rings.owners(), np.diff(rings.starts)
    x, y = (rings.points - rings.points[rings.starts[owners]]).T
    # Shells run clockwise, so theirs are the negative areas.
    areas = np.bincount(owners, x * np.roll(y, -1) - y * np.roll(x, -1), len(parts)) / 2
    order = np.lexsort((areas, parts))
    is_shell = np.diff(parts[order], prepend=-1) != 0
    keep = is_shell | (areas > least_areas)[order]
    order, shells = order[keep], np.flatnonzero(is_shell[keep])
    entries, firsts = ranges(rings.starts, order)
    closed = np.insert(entries, firsts[1:], entries[firsts[:-1]])
    return Polygons(
        PointSets(rings.points[closed], starts_of(counts[order] + 1)),
        np.append(shells, len(order)),
        np.searchsorted(parts[order[shells]], starts),
    )


@kernel
def _find_complex(mesh: Triangulation, radii: Floats, found: _Complex) -> None:
    vertices, origins = mesh.vertices, mesh.origins
    for index, radius in enumerate(radii):
        limit = 4 * radius * radius
        for triangle in range(2 * mesh.starts[index], 2 * mesh.starts[index + 1]):
            a, b, c = origins[3 * triangle], origins[3 * triangle + 1], origins[3 * triangle + 2]
            if min(a, b, c) != GHOST:
                sides = _dot(vertices, a, b, b) * _dot(vertices, b, c, c) * _dot(vertices, c, a, a)
                found.filled[triangle] = (
                    sides <= limit * float(twice_the_area(vertices, a, b, c)) ** 2
                )
        for edge in range(6 * mesh.starts[index], 6 * mesh.starts[index + 1]):
            twin, a, b = mesh.twins[edge], origins[edge], origins[following(edge)]
            if GHOST < a < b and (
                found.filled[edge // 3]
                or found.filled[twin // 3]
                or (
                    _dot(vertices, a, b, b) <= limit
                    and _is_acute(mesh, edge)
                    and _is_acute(mesh, twin)
                )
            ):
                found.joined[edge] = found.joined[twin] = True
                unite(found.components, a, b)


@inline
def _dot(vertices: Ints, origin: int, a: int, b: int) -> float:
    x, y = vertices[origin, 0], vertices[origin, 1]
    return float(
        (vertices[a, 0] - x) * (vertices[b, 0] - x) + (vertices[a, 1] - y) * (vertices[b, 1] - y)
    )


@inline
def _is_acute(mesh: Triangulation, edge: int) -> bool:
    """Tell whether the angle opposite a half-edge is at most a right angle."""
    onward = following(edge)
    apex = mesh.origins[following(onward)]
    return apex == GHOST or _dot(mesh.vertices, apex, mesh.origins[edge], mesh.origins[onward]) >= 0


@kernel
def _walk(mesh: Triangulation, joined: Flags, is_open: Flags, arcs: _Arcs) -> None:
    """Follow the half-edges that have the outside on their left. A ring is known by its first."""
    arc = 0
    for ring in range(len(is_open)):
        edge = ring
        while is_open[edge]:
            is_open[edge] = False
            arcs.before[arc], arcs.rings[arc] = mesh.origins[edge], ring
            edge = following(edge)
            while not joined[edge]:
                edge = following(mesh.twins[edge])
            arcs.centres[arc], arcs.after[arc] = mesh.origins[edge], mesh.origins[following(edge)]
            arc += 1
