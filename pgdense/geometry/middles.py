"""This module finds the middle of a shape, and a hemisphere that holds a ring."""

import math

import numpy as np

from pgdense.compute.kernels import Floats, Ints, inline, kernel
from pgdense.compute.pool import Pool, chunks
from pgdense.errors import SourceError
from pgdense.geometry.edges import (
    Vector,
    dot,
    minus,
    moved,
    normalised,
    squared_distance,
    vector_at,
)
from pgdense.geometry.shapes import Shapes
from pgdense.geometry.spheroid import lonlat_above

_MOST_STEPS = 3000  # enough for any ring within 88 degrees of some place


def middles(shapes: Shapes, pool: Pool) -> Floats:
    """Return the mean position of each shape's chords, or else of its vertices; NaN if empty.

    A result's fingerprint holds these, so they must stay the same to the last bit.
    """
    result = np.empty((len(shapes.first_paths) - 1, 3))
    pool.map(_middles, [(*chunk, shapes, result) for chunk in chunks(len(result), 4096)])
    return np.ascontiguousarray(result[:, : shapes.vertices.shape[1]])


@kernel
def _middles(start: int, stop: int, shapes: Shapes, result: Floats) -> None:
    for shape in range(start, stop):
        total, weight = (0.0, 0.0, 0.0), 0.0
        first, last = shapes.first_paths[shape], shapes.first_paths[shape + 1]
        for path in range(first, last):
            moment, length = _moment(shapes, path)
            total, weight = moved(total, 1.0, moment), weight + length
        if weight == 0:
            for vertex in range(shapes.first_vertices[first], shapes.first_vertices[last]):
                total, weight = moved(total, 1.0, vector_at(shapes.vertices, vertex)), weight + 1
        middle = moved((0.0, 0.0, 0.0), 1 / weight, total)
        result[shape, 0], result[shape, 1], result[shape, 2] = middle


@inline
def _moment(shapes: Shapes, path: int) -> tuple[Vector, float]:
    """Return the sum of the middles of a path's chords, each times its length, and the length."""
    total, length = (0.0, 0.0, 0.0), 0.0
    for vertex in range(shapes.first_vertices[path], shapes.first_vertices[path + 1] - 1):
        a, b = vector_at(shapes.vertices, vertex), vector_at(shapes.vertices, vertex + 1)
        chord = math.sqrt(squared_distance(a, b))
        total, length = moved(moved(total, chord / 2, a), chord / 2, b), length + chord
    return total, length


def hemispheres(shapes: Shapes, rings: Ints) -> Floats:
    """Return for each path the pole of a hemisphere that holds it, or zero if not in `rings`."""
    poles = np.zeros((len(shapes.kinds), 3))
    failed = _find_poles(shapes, rings, poles)
    if failed >= 0:
        [(x, y)] = lonlat_above(shapes.vertices[shapes.first_vertices[failed], None], 0.0)
        raise SourceError(
            f"the polygon that starts at ({x:g} {y:g}) does not fit in a hemisphere, so great"
            " circles do not say which side is its inside",
            "Cast it to geometry, where it is as a map draws it, or cut it up with ST_Subdivide.",
        )
    return poles


@kernel
def _find_poles(shapes: Shapes, rings: Ints, poles: Floats) -> int:
    """Find poles by Gilbert's algorithm, and return a ring that has none, or -1."""
    for ring in rings:
        moment, length = _moment(shapes, ring)
        if length == 0:
            continue
        pole, fits = normalised(moment), False
        for _ in range(_MOST_STEPS):
            farthest = vector_at(shapes.vertices, shapes.first_vertices[ring])
            for vertex in range(shapes.first_vertices[ring], shapes.first_vertices[ring + 1]):
                if dot(vector_at(shapes.vertices, vertex), pole) < dot(farthest, pole):
                    farthest = vector_at(shapes.vertices, vertex)
            fits = dot(farthest, pole) > 1e-12
            if fits:
                break
            step = minus(farthest, pole)
            pole = moved(pole, -dot(pole, step) / dot(step, step), step)
        if not fits:
            return ring
        poles[ring, 0], poles[ring, 1], poles[ring, 2] = pole
    return -1
