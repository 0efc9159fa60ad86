"""Boxes in a tree of points, which has two or three axes, so that no loop over them is needed."""

import math

import numpy as np

from pgdense.compute.kernels import inline
from pgdense.geometry.edges import Vector, squared_distance
from pgdense.neighbours.tree.boxes import Tree

Box = tuple[Vector, Vector]  # a low and a high corner

EMPTY = (math.inf, math.inf, math.inf), (-math.inf, -math.inf, -math.inf)


@inline
def corner(tree: Tree, box: int, side: int) -> Vector:
    """Return the low (0) or the high (1) corner of a box."""
    boxes, own = tree.boxes, np.uint64(box)  # spares numba's check for a negative index
    height = boxes[own, side, 2] if boxes.shape[2] == 3 else 0.0
    return boxes[own, side, 0], boxes[own, side, 1], height


@inline
def point_at(tree: Tree, slot: int) -> Vector:
    return corner(tree, 2 * tree.leaves + slot, 0)


@inline
def squared_gap(tree: Tree, box: int, point: Vector) -> float:
    """Return the squared distance to a box, which is never above that to a point in it."""
    nearest = _least(_greatest(point, corner(tree, box, 0)), corner(tree, box, 1))
    return squared_distance(nearest, point)


@inline
def squared_box_gap(tree: Tree, box: int, other: Box) -> float:
    return squared_gap(tree, box, _greatest(other[0], _least(corner(tree, box, 0), other[1])))


@inline
def widened(box: Box, point: Vector) -> Box:
    return _least(box[0], point), _greatest(box[1], point)


@inline
def _least(a: Vector, b: Vector) -> Vector:
    return min(a[0], b[0]), min(a[1], b[1]), min(a[2], b[2])


@inline
def _greatest(a: Vector, b: Vector) -> Vector:
    return max(a[0], b[0]), max(a[1], b[1]), max(a[2], b[2])


@inline
def square_above(distance: float) -> float:
    """Return a number above every square whose root is at most this distance."""
    return distance * distance * (1 + 1e-12) + 1e-300
