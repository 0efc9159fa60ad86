"""Decide, inside a kernel, whether two dense cells of a grid have a pair of neighbours.

Boxes fit a slanting edge badly, so two dense sets just over eps apart defeat them. Here the two
sets are measured along the line between their means instead, and halved while that decides nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from pgdense.compute.kernels import Ints, helper, inline
from pgdense.geometry.edges import Vector, dot, minus, moved, vector_at
from pgdense.neighbours.grid.cells import Grid
from pgdense.neighbours.grid.search import is_neighbour, query_at
from pgdense.neighbours.radius import Radius

_FEW_PAIRS = 64


class Scratch(NamedTuple):
    order: Ints  # a place for each point; threads that work on different cells may share it
    stack: Ints


def new_scratch(order: Ints) -> Scratch:
    return Scratch(order, np.empty((256, 4), np.int64))


@helper
def cells_touch(
    grid: Grid, cell: int, other: int, radius: Radius, scratch: Scratch
) -> tuple[bool, int]:
    """Return the answer, and the number of pairs tested."""
    starts, order, stack = grid.starts, scratch.order, scratch.stack
    for own in (cell, other):
        for point in range(starts[own], starts[own + 1]):
            order[point] = point
    _put(stack, 0, (starts[cell], starts[cell + 1]), (starts[other], starts[other + 1]))
    reach, top, tested = math.sqrt(radius.beyond) * (1 + 1e-13), 1, 0
    while top:
        top -= 1
        a, b = (stack[top, 0], stack[top, 1]), (stack[top, 2], stack[top, 3])
        origin = vector_at(grid.points, order[a[0]])
        heading = minus(_mean(grid, order, b, origin), _mean(grid, order, a, origin))
        gap = _span(grid, order, b, origin, heading)[0] - _span(grid, order, a, origin, heading)[1]
        if gap > reach * math.sqrt(dot(heading, heading)):
            continue
        along_a, along_b = _widest(grid, order, a), _widest(grid, order, b)
        # Of many copies, one will do.
        a, b = (a[0], a[1] if along_a[0] else a[0] + 1), (b[0], b[1] if along_b[0] else b[0] + 1)
        if (a[1] - a[0]) * (b[1] - b[0]) > _FEW_PAIRS and top + 2 <= len(stack):
            a, b, (_, axis, cut) = (a, b, along_a) if along_a[0] > along_b[0] else (b, a, along_b)
            middle = _partition(grid, order, a, axis, cut)
            _put(stack, top, (a[0], middle), b)
            _put(stack, top + 1, (middle, a[1]), b)
            top += 2
            continue
        for point in order[a[0] : a[1]]:
            for rival in order[b[0] : b[1]]:
                tested += 1
                if is_neighbour(query_at(grid, point), grid, rival, radius):
                    return True, tested
    return False, tested


@inline
def _put(stack: Ints, top: int, a: tuple[int, int], b: tuple[int, int]) -> None:
    stack[top, 0], stack[top, 1], stack[top, 2], stack[top, 3] = a[0], a[1], b[0], b[1]


@inline
def _mean(grid: Grid, order: Ints, part: tuple[int, int], origin: Vector) -> Vector:
    total, share = (0.0, 0.0, 0.0), 1 / (part[1] - part[0])
    for point in order[part[0] : part[1]]:
        total = moved(total, share, minus(vector_at(grid.points, point), origin))
    return total


@inline
def _span(
    grid: Grid, order: Ints, part: tuple[int, int], origin: Vector, heading: Vector
) -> tuple[float, float]:
    low, high = math.inf, -math.inf
    for point in order[part[0] : part[1]]:
        along = dot(minus(vector_at(grid.points, point), origin), heading)
        low, high = min(low, along), max(high, along)
    return low, high


@inline
def _widest(grid: Grid, order: Ints, part: tuple[int, int]) -> tuple[float, int, float]:
    """Return the greatest width along an axis, that axis, and a cut with points on both sides."""
    widest = (0.0, 0, 0.0)
    for axis in range(grid.points.shape[1]):
        low, high = math.inf, -math.inf
        for point in order[part[0] : part[1]]:
            low, high = min(low, grid.points[point, axis]), max(high, grid.points[point, axis])
        if high - low > widest[0]:
            cut = low + (high - low) / 2
            widest = (high - low, axis, cut if cut < high else low)
    return widest


@inline
def _partition(grid: Grid, order: Ints, part: tuple[int, int], axis: int, cut: float) -> int:
    """Move the points up to the cut to the front, and return where the others start."""
    middle = part[0]
    for place in range(part[0], part[1]):
        if grid.points[order[place], axis] <= cut:
            order[place], order[middle] = order[middle], order[place]
            middle += 1
    return middle
