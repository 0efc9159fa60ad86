"""Shapes made ready for measuring: boxes round them, and a tree of boxes over each one's edges.

On the spheroid this follows PostGIS's geography: the nearest points of two shapes are found on the
sphere, and the distance between those is measured on the spheroid.
"""

import math
from typing import NamedTuple

import numpy as np
from pyproj import Geod

from pgdense.kernels import Bytes, Flags, Floats, Ints, Pool, chunks, inline, kernel
from pgdense.neighbours.bows import TOLERANCE
from pgdense.neighbours.edges import (
    Vector,
    clear_box,
    cover_box,
    cover_point,
    dot,
    minus,
    moved,
    squared_gap,
    vector_at,
)
from pgdense.neighbours.shapes import SHELL, Shapes
from pgdense.store import Store

EDGES_PER_LEAF = 8


class Globe(NamedTuple):
    """What shapes need, besides unit vectors for their vertices, to lie on a spheroid."""

    geod: Geod
    poles: Floats  # for each ring, of a hemisphere that holds it; zero if it is to hold nothing
    sags: Floats  # of the edge from each vertex; empty if all are great circles
    added: Flags  # the vertices that are not the user's; empty if there are none


class Figures(NamedTuple):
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


def build_figures(shapes: Shapes, globe: Globe | None, store: Store, pool: Pool) -> Figures:
    vertices = shapes.vertices
    geod, poles, sags, added = globe or (None, np.empty((0, 3)), np.empty(0), np.empty(0, np.bool_))
    starts, dimensions, paths = shapes.starts, vertices.shape[1], len(shapes.kinds)
    continues = np.ones(len(vertices), np.bool_)
    continues[shapes.first_vertices[1:] - 1] = False
    leaves = 2 ** np.ceil(np.log2(np.maximum(np.diff(starts) / EDGES_PER_LEAF, 1)))
    trees = np.concatenate(([0], np.cumsum(2 * leaves))).astype(np.int64)
    figures = Figures(
        vertices,
        continues,
        starts,
        shapes.first_paths,
        shapes.first_vertices,
        shapes.kinds,
        store.empty(paths, 2, dimensions),
        np.empty((len(leaves), 2, dimensions)),
        np.empty((len(leaves), 2, dimensions)),
        trees,
        store.empty(trees[-1], 2, dimensions),
        poles,
        sags,
        added,
        geod.a if geod else 0.0,
        geod.es if geod else 0.0,
    )
    pool.map(_index, [(*chunk, figures) for chunk in chunks(len(leaves), 4096)])
    return figures


@inline
def sag_at(figures: Figures, vertex: int) -> float:
    return figures.sags[vertex] if len(figures.sags) else 0.0


@inline
def is_added(figures: Figures, vertex: int) -> bool:
    return len(figures.added) > 0 and figures.added[vertex]


@inline
def edge_at(figures: Figures, vertex: int) -> tuple[Vector, Vector]:
    end = vertex + figures.continues[vertex]
    return vector_at(figures.vertices, vertex), vector_at(figures.vertices, end)


@inline
def leaf_count(figures: Figures, shape: int) -> int:
    return (figures.trees[shape + 1] - figures.trees[shape]) // 2


@inline
def leaf_edges(figures: Figures, shape: int, node: int) -> range:
    first = figures.starts[shape] + (node - leaf_count(figures, shape)) * EDGES_PER_LEAF
    return range(first, min(first + EDGES_PER_LEAF, figures.starts[shape + 1]))


@kernel
def _index(start: int, stop: int, figures: Figures) -> None:
    for shape in range(start, stop):
        tree, leaves = figures.trees[shape], leaf_count(figures, shape)
        for node in range(tree, tree + 2 * leaves):
            clear_box(figures.nodes, node)
        clear_box(figures.boxes, shape)
        clear_box(figures.vertex_boxes, shape)
        for path in range(figures.first_paths[shape], figures.first_paths[shape + 1]):
            _index_path(figures, shape, path)
            cover_box(figures.boxes, shape, figures.path_boxes, path)
        for node in range(2 * leaves - 1, 1, -1):
            cover_box(figures.nodes, tree + node // 2, figures.nodes, tree + node)


@inline
def _index_path(figures: Figures, shape: int, path: int) -> None:
    boxes, curved = figures.path_boxes, figures.major_axis > 0
    first_leaf = figures.trees[shape] + leaf_count(figures, shape)
    clear_box(boxes, path)
    for vertex in range(figures.first_vertices[path], figures.first_vertices[path + 1]):
        bulge = 0.0
        if curved:
            a, b = edge_at(figures, vertex)
            bulge = 1 - math.sqrt(max(1 - squared_gap(a, b) / 4, 0.0)) + 1e-15
        if len(figures.sags):
            bulge += 1.01 * abs(figures.sags[vertex]) + TOLERANCE
        leaf = first_leaf + (vertex - figures.starts[shape]) // EDGES_PER_LEAF
        for end in (vertex, vertex + figures.continues[vertex]):
            cover_point(figures.nodes, leaf, figures.vertices, end, bulge)
            cover_point(boxes, path, figures.vertices, end, bulge)
        if not is_added(figures, vertex):
            cover_point(figures.vertex_boxes, shape, figures.vertices, vertex, 0.0)
    if curved and figures.kinds[path] == SHELL:
        # The inside of a ring leaves the box of its edges only where it holds the end of an axis.
        for axis in range(3):
            u, v = (axis + 1) % 3, (axis + 2) % 3
            if (
                figures.poles[path, axis] != 0
                and boxes[path, 0, u] * boxes[path, 1, u] <= 0
                and boxes[path, 0, v] * boxes[path, 1, v] <= 0
            ):
                upper = figures.poles[path, axis] > 0
                boxes[path, int(upper), axis] = 1.0 if upper else -1.0


@inline
def squared_limits(figures: Figures, within: float, beyond: float) -> tuple[float, float]:
    """Squared gaps up to which a distance is surely `within`, and above which surely `beyond`."""
    if figures.major_axis > 0:
        flattest = figures.major_axis / math.sqrt(1 - figures.eccentricity2)
        within = 2 * math.sin(min(within / flattest, math.pi) / 2)
        beyond = 2 * math.sin(min(beyond / least_scale(figures), math.pi) / 2)
    return within * within * (1 - 1e-12), beyond * beyond * (1 + 1e-12)


@inline
def least_scale(figures: Figures) -> float:
    """The shortest distance that a gap of 1 can stand for."""
    return figures.major_axis * (1 - figures.eccentricity2) if figures.major_axis > 0 else 1.0


@inline
def distance_between(figures: Figures, a: Vector, b: Vector) -> float:
    if figures.major_axis == 0:
        return math.sqrt(squared_gap(a, b))
    a, b = on_spheroid(figures, a), on_spheroid(figures, b)
    return arc_length(figures, math.sqrt(squared_gap(a, b)), a, b)


@inline
def on_spheroid(figures: Figures, normal: Vector) -> Vector:
    size = figures.major_axis / math.sqrt(1 - figures.eccentricity2 * normal[2] * normal[2])
    return size * normal[0], size * normal[1], size * (1 - figures.eccentricity2) * normal[2]


@inline
def arc_length(figures: Figures, chord: float, a: Vector, b: Vector) -> float:
    """The geodesic over a chord, taken as a circle that curves as the spheroid does from a to b."""
    step, middle = minus(b, a), moved(a, 0.5, minus(b, a))
    stretch = figures.eccentricity2 / (1 - figures.eccentricity2)
    # Euler's formula, from the latitude of the middle and the northward share of the step.
    height2 = (middle[2] * (1 + stretch)) ** 2
    sine2 = height2 / max(height2 + middle[0] ** 2 + middle[1] ** 2, 1e-300)
    radius = figures.major_axis / math.sqrt(1 - figures.eccentricity2 * sine2)
    radius /= 1 + stretch * step[2] ** 2 / max(dot(step, step), 1e-300)
    return 2 * radius * math.asin(min(chord / (2 * radius), 1.0))
