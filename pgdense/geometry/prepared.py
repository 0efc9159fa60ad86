"""A prepared shape has bounding boxes, and a tree of boxes over its edges.

On the spheroid this follows PostGIS's geography: the nearest points of two shapes are found on the
sphere, and the distance between those is measured on the spheroid.
"""

import math
from typing import NamedTuple

import numpy as np
from pyproj import Geod

from pgdense.compute.kernels import Bytes, Flags, Floats, Ints, inline, kernel
from pgdense.compute.pool import Pool, chunks
from pgdense.compute.ragged import starts_of
from pgdense.compute.store import Store
from pgdense.geometry.edges import (
    Vector,
    clear_box,
    cover_box,
    cover_point,
    dot,
    minus,
    moved,
    squared_distance,
    vector_at,
)
from pgdense.geometry.parabolas import SAG_FACTOR, TOLERANCE, Parabola
from pgdense.geometry.shapes import SHELL, Shapes
from pgdense.geometry.spheroid import arc, chord

EDGES_PER_LEAF = 8

_arc, _chord = inline(arc), inline(chord)


class Globe(NamedTuple):
    """Shapes on a spheroid need this, besides unit vectors for their vertices."""

    geod: Geod
    poles: Floats  # for each ring, of a hemisphere that holds it; zero if it is to hold nothing
    sags: Floats  # of the edge from each vertex; empty if all are great circles
    added: Flags  # the vertices that are not the user's; empty if there are none


class PreparedShapes(NamedTuple):
    vertices: Floats  # x and y, or unit vectors
    continues: Flags  # whether an edge runs from a vertex to the next; else it is its own edge
    starts: Ints  # each shape's first vertex
    first_paths: Ints
    first_vertices: Ints
    kinds: Bytes
    path_boxes: Floats  # round all of a path, and all that it encloses
    boxes: Floats  # round all of a shape
    vertex_boxes: Floats  # round its own vertices alone, which on the sphere is less
    trees: Ints  # where each shape's heap of boxes starts in `nodes`
    nodes: Floats
    poles: Floats  # these three are as in `Globe`
    sags: Floats
    added: Flags
    major_axis: float  # 0 on the plane
    eccentricity2: float


def prepare_shapes(shapes: Shapes, globe: Globe | None, store: Store, pool: Pool) -> PreparedShapes:
    vertices = shapes.vertices
    geod, poles, sags, added = globe or (None, np.empty((0, 3)), np.empty(0), np.empty(0, np.bool_))
    starts, dimensions, paths = shapes.starts, vertices.shape[1], len(shapes.kinds)
    continues = np.ones(len(vertices), np.bool_)
    continues[shapes.first_vertices[1:] - 1] = False
    leaves = 2 ** np.ceil(np.log2(np.maximum(np.diff(starts) / EDGES_PER_LEAF, 1)))
    trees = starts_of(2 * leaves.astype(np.int64))
    prepared = PreparedShapes(
        **shapes._asdict(),
        continues=continues,
        starts=starts,
        path_boxes=store.empty(paths, 2, dimensions),
        boxes=np.empty((len(leaves), 2, dimensions)),
        vertex_boxes=np.empty((len(leaves), 2, dimensions)),
        trees=trees,
        nodes=store.empty(trees[-1], 2, dimensions),
        poles=poles,
        sags=sags,
        added=added,
        major_axis=geod.a if geod else 0.0,
        eccentricity2=geod.es if geod else 0.0,
    )
    pool.map(_index, [(*chunk, prepared) for chunk in chunks(len(leaves), 4096)])
    return prepared


@inline
def is_added(prepared: PreparedShapes, vertex: int) -> bool:
    return len(prepared.added) > 0 and prepared.added[vertex]


@inline
def edge_at(prepared: PreparedShapes, vertex: int) -> tuple[Vector, Vector]:
    end = vertex + prepared.continues[vertex]
    return vector_at(prepared.vertices, vertex), vector_at(prepared.vertices, end)


@inline
def parabola_at(prepared: PreparedShapes, vertex: int) -> Parabola:
    start, end = edge_at(prepared, vertex)
    return Parabola(start, end, prepared.sags[vertex] if len(prepared.sags) else 0.0)


@inline
def leaf_count(prepared: PreparedShapes, shape: int) -> int:
    return (prepared.trees[shape + 1] - prepared.trees[shape]) // 2


@inline
def leaf_edges(prepared: PreparedShapes, shape: int, node: int) -> range:
    first = prepared.starts[shape] + (node - leaf_count(prepared, shape)) * EDGES_PER_LEAF
    return range(first, min(first + EDGES_PER_LEAF, prepared.starts[shape + 1]))


@kernel
def _index(start: int, stop: int, prepared: PreparedShapes) -> None:
    for shape in range(start, stop):
        tree, leaves = prepared.trees[shape], leaf_count(prepared, shape)
        for node in range(tree, tree + 2 * leaves):
            clear_box(prepared.nodes, node)
        clear_box(prepared.boxes, shape)
        clear_box(prepared.vertex_boxes, shape)
        for path in range(prepared.first_paths[shape], prepared.first_paths[shape + 1]):
            _index_path(prepared, shape, path)
            cover_box(prepared.boxes, shape, prepared.path_boxes, path)
        for node in range(2 * leaves - 1, 1, -1):
            cover_box(prepared.nodes, tree + node // 2, prepared.nodes, tree + node)


@inline
def _index_path(prepared: PreparedShapes, shape: int, path: int) -> None:
    boxes, curved = prepared.path_boxes, prepared.major_axis > 0
    first_leaf = prepared.trees[shape] + leaf_count(prepared, shape)
    clear_box(boxes, path)
    for vertex in range(prepared.first_vertices[path], prepared.first_vertices[path + 1]):
        bulge = 0.0
        if curved:
            a, b = edge_at(prepared, vertex)
            bulge = 1 - math.sqrt(max(1 - squared_distance(a, b) / 4, 0.0)) + 1e-15
        if len(prepared.sags):
            bulge += SAG_FACTOR * abs(prepared.sags[vertex]) + TOLERANCE
        leaf = first_leaf + (vertex - prepared.starts[shape]) // EDGES_PER_LEAF
        for end in (vertex, vertex + prepared.continues[vertex]):
            cover_point(prepared.nodes, leaf, prepared.vertices, end, bulge)
            cover_point(boxes, path, prepared.vertices, end, bulge)
        if not is_added(prepared, vertex):
            cover_point(prepared.vertex_boxes, shape, prepared.vertices, vertex, 0.0)
    if curved and prepared.kinds[path] == SHELL:
        # The inside of a ring leaves the box of its edges only where it holds the end of an axis.
        for axis in range(3):
            u, v = (axis + 1) % 3, (axis + 2) % 3
            if (
                prepared.poles[path, axis] != 0
                and boxes[path, 0, u] * boxes[path, 1, u] <= 0
                and boxes[path, 0, v] * boxes[path, 1, v] <= 0
            ):
                upper = prepared.poles[path, axis] > 0
                boxes[path, int(upper), axis] = 1.0 if upper else -1.0


@inline
def squared_limits(prepared: PreparedShapes, within: float, beyond: float) -> tuple[float, float]:
    """Return squared chords up to which a distance is surely within, and above which beyond."""
    if prepared.major_axis > 0:
        flattest = prepared.major_axis / math.sqrt(1 - prepared.eccentricity2)
        within = _chord(within / flattest, 1.0)
        beyond = _chord(beyond / least_scale(prepared), 1.0)
    return within * within * (1 - 1e-12), beyond * beyond * (1 + 1e-12)


@inline
def least_scale(prepared: PreparedShapes) -> float:
    """Return the shortest distance that a chord of 1 can stand for."""
    return prepared.major_axis * (1 - prepared.eccentricity2) if prepared.major_axis > 0 else 1.0


@inline
def distance_between(prepared: PreparedShapes, a: Vector, b: Vector) -> float:
    if prepared.major_axis == 0:
        return math.sqrt(squared_distance(a, b))
    a, b = on_spheroid(prepared, a), on_spheroid(prepared, b)
    return arc_length(prepared, math.sqrt(squared_distance(a, b)), a, b)


@inline
def on_spheroid(prepared: PreparedShapes, normal: Vector) -> Vector:
    size = prepared.major_axis / math.sqrt(1 - prepared.eccentricity2 * normal[2] * normal[2])
    return size * normal[0], size * normal[1], size * (1 - prepared.eccentricity2) * normal[2]


@inline
def arc_length(prepared: PreparedShapes, chord: float, a: Vector, b: Vector) -> float:
    """Return the geodesic over a chord, as a circle that curves like the spheroid from a to b."""
    step, middle = minus(b, a), moved(a, 0.5, minus(b, a))
    second_eccentricity2 = prepared.eccentricity2 / (1 - prepared.eccentricity2)
    # Euler's formula, from the latitude of the middle and the northward share of the step.
    height2 = (middle[2] * (1 + second_eccentricity2)) ** 2
    sine2 = height2 / max(height2 + middle[0] ** 2 + middle[1] ** 2, 1e-300)
    radius = prepared.major_axis / math.sqrt(1 - prepared.eccentricity2 * sine2)
    radius /= 1 + second_eccentricity2 * step[2] ** 2 / max(dot(step, step), 1e-300)
    return _arc(chord, radius)
